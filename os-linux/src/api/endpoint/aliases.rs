//! Keys that their owner chooses, and counts of the accesses to its memory.

use super::Endpoint;
use crate::{Accesses, Error, Key};

impl Endpoint {
    /// Lets peers reach the memory of `key` by [`Key::from_alias`], with its first byte at the
    /// offset `base`. From an endpoint's first alias on, peers reach its memory by aliases only.
    /// Fails with [`Error::BadArgument`] if the alias is taken.
    ///
    /// ```
    /// # use transom_linux::*;
    /// # let mut endpoint = Endpoint::new()?;
    /// # let peer = endpoint.loopback()?;
    /// let key = endpoint.register(vec![0; 8], Rights::all(), None)?;
    /// endpoint.add_alias(7, key, 1000)?;
    /// assert_eq!(endpoint.add_alias(7, key, 0), Err(Error::BadArgument));
    ///
    /// let agreed = Key::from_alias(7);
    /// endpoint.write(peer.at(agreed, 1004), b"last")?;
    /// assert_eq!(endpoint.registered(key)?, b"\0\0\0\0last");
    /// assert_eq!(endpoint.write(peer.at(agreed, 999), b"x"), Err(Error::OutOfBounds));
    /// assert_eq!(endpoint.write(peer.at(key, 0), b"x"), Err(Error::BadKey));
    ///
    /// assert_eq!(endpoint.remove_alias(7), Ok(key));
    /// assert_eq!(endpoint.write(peer.at(agreed, 1000), b"x"), Err(Error::BadKey));
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn add_alias(&mut self, alias: u64, key: Key, base: u64) -> Result<(), Error> {
        self.driver.engine.add_alias(alias, key, base)
    }

    /// Frees an alias, and returns the key that it stood for.
    pub fn remove_alias(&mut self, alias: u64) -> Result<Key, Error> {
        self.driver.engine.remove_alias(alias)
    }

    /// The accesses to registered memory that progress has run since the first call of this. From
    /// then on peers no longer read by peer copy, because this side could not tell when they had finished.
    ///
    /// ```
    /// # use transom_linux::*;
    /// # let mut endpoint = Endpoint::new()?;
    /// # let peer = endpoint.loopback()?;
    /// let key = endpoint.register(vec![0; 8], Rights::all(), None)?;
    /// assert_eq!(endpoint.accesses().writes, 0);
    /// endpoint.write(peer.at(key, 0), b"counted")?;
    /// endpoint.write(peer.at(key, 4), b"refused").unwrap_err();
    /// assert_eq!((endpoint.accesses().writes, endpoint.accesses().reads), (1, 0));
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    #[inline]
    pub fn accesses(&mut self) -> Accesses {
        self.driver.engine.accesses()
    }

    /// How many of the writes among the [`accesses`](Self::accesses) have come by this alias. The
    /// count wraps.
    #[doc(hidden)]
    pub fn writes_by(&mut self, alias: u64) -> Result<u32, Error> {
        self.driver.engine.writes_by(alias)
    }
}
