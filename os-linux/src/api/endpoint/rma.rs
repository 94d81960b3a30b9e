//! Registered memory, and writes, reads and atomics on a peer's.

#![allow(unsafe_code)]

use std::sync::Arc;

use zerocopy::IntoBytes;

use super::{Endpoint, Timed};
use crate::driver::held::Hold;
use crate::sys::clock::NEVER;
use crate::{
    At, Atomic, Error, Key, Number, OpId, Operation, PeerId, PostError, Rights, Segment, Spans,
};

impl Endpoint {
    /// Lets `peer`, or every peer, access `memory` until its key is withdrawn. Progress runs their
    /// requests, and checks key, rights and bounds for each.
    ///
    /// ```
    /// # use transom_linux::*;
    /// # let mut endpoint = Endpoint::new()?;
    /// # let peer = endpoint.loopback()?;
    /// let key = endpoint.register(vec![0; 4096], Rights::all(), None)?;
    /// // A peer would get `key.to_bytes()` in a message.
    /// endpoint.write(peer.at(key, 100), b"hello")?;
    /// let mut back = [0; 5];
    /// endpoint.read(peer.at(key, 100), &mut back)?;
    /// assert_eq!(&back, b"hello");
    /// assert_eq!(endpoint.read(peer.at(key, 4092), &mut back), Err(Error::OutOfBounds));
    ///
    /// assert_eq!(&endpoint.withdraw(key)?[100..105], b"hello");
    /// assert_eq!(endpoint.write(peer.at(key, 0), b"late"), Err(Error::BadKey));
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    #[doc(alias("memory region", "RMA"))]
    pub fn register(
        &mut self,
        mut memory: Vec<u8>,
        rights: Rights,
        peer: Option<PeerId>,
    ) -> Result<Key, PostError> {
        let bytes = std::ptr::slice_from_raw_parts_mut(memory.as_mut_ptr(), memory.len());
        // SAFETY: the vector's bytes do not move with it, and `held` keeps it until the key is
        // withdrawn. `registered` lends them only between the calls that write them.
        match self.register_raw(unsafe { Spans::one(bytes) }, rights, peer) {
            Ok(key) => {
                self.driver.held.keys[key.index()].buffer = memory;
                Ok(key)
            }
            Err(error) => Err(PostError { error, buffer: memory }),
        }
    }

    /// [`register`](Self::register), for one buffer that the caller keeps until the key is
    /// withdrawn. The caller may use it between the endpoint's calls.
    ///
    /// If it is all of a [`Segment`] and for one peer, that peer gets the segment, and then reads it
    /// without any progress here. It writes a writable one likewise, whatever the rights. A read-only
    /// import takes no right but to read.
    pub fn register_raw(
        &mut self,
        memory: Spans,
        rights: Rights,
        peer: Option<PeerId>,
    ) -> Result<Key, Error> {
        #[cfg(feature = "gpu")]
        let memory = self.locate(memory)?;
        let driver = &mut *self.driver;
        let segment = driver.segments.around(&memory);
        if segment.as_ref().is_some_and(|it| !it.mapped_writable && !Rights::READ.contains(rights))
        {
            return Err(Error::NotPermitted);
        }
        let segment = segment.filter(|segment| memory.parts()[0].len() == segment.mapping.len());
        let key = driver.engine.register(memory, rights, peer)?;
        let passed = peer.zip(segment).and_then(|(peer, it)| driver.pass(peer, &it));
        let keys = &mut driver.held.keys;
        keys.resize_with(keys.len().max(key.index() + 1), Hold::default);
        let name = passed.as_ref().map_or(0, |passed| passed.name);
        keys[key.index()].passed = passed;
        Ok(key.with_segment(name))
    }

    /// Grants `peer` all of a segment, to read, and to write if it is writable. Its reads, and its
    /// writes without [`At::data`], then need no progress here, and withdrawing the key cannot stop
    /// them. Where the segment cannot be passed, progress runs them as for any key.
    ///
    /// ```
    /// # use transom_linux::*;
    /// # let mut endpoint = Endpoint::new()?;
    /// # let peer = endpoint.loopback()?;
    /// let board = std::sync::Arc::new(Segment::writable(4096)?);
    /// let key = endpoint.register_segment(&board, peer)?;
    /// endpoint.write(peer.at(key, 8), b"direct")?;
    /// let mut seen = [0; 6];
    /// board.read(8, &mut seen);
    /// assert_eq!(&seen, b"direct");
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn register_segment<A: 'static>(
        &mut self,
        segment: &Arc<Segment<A>>,
        peer: PeerId,
    ) -> Result<Key, Error> {
        let rights = if segment.backing.writable { Rights::all() } else { Rights::READ };
        // SAFETY: `held` keeps the segment until the key is withdrawn, and so from being borrowed
        // mutably. It is written only if it is writable, and then nobody has a reference into it.
        let memory = unsafe { Spans::one(segment.as_non_null().as_ptr()) };
        let key = self.register_raw(memory, rights, Some(peer))?;
        self.driver.held.keys[key.index()].segment = Some(segment.clone());
        Ok(key)
    }

    /// The memory that [`register`](Self::register) took for this key. Empty for any other kind.
    pub fn registered(&mut self, key: Key) -> Result<&mut [u8], Error> {
        self.driver.engine.check_key(key)?;
        Ok(&mut self.driver.held.keys[key.index()].buffer)
    }

    /// Ends all access by a key, at once and for good, and returns any vector that it held. Requests
    /// in flight fail.
    pub fn withdraw(&mut self, key: Key) -> Result<Vec<u8>, Error> {
        self.driver.engine.withdraw(key)?;
        Ok(std::mem::take(&mut self.driver.held.keys[key.index()]).buffer)
    }

    /// Writes to a peer's registered memory, and waits until the bytes are there.
    ///
    /// ```
    /// # use transom_linux::*;
    /// # let mut endpoint = Endpoint::new()?;
    /// # let peer = endpoint.loopback()?;
    /// let key = endpoint.register(vec![0; 64], Rights::WRITE, Some(peer))?;
    /// endpoint.write(peer.at(key, 16).data(7), b"news")?;
    ///
    /// let Event::Joined(_) = endpoint.next_event() else { panic!() };
    /// let Event::Written(written) = endpoint.next_event() else { panic!() };
    /// assert_eq!((written.offset, written.len, written.data), (16, 4, 7));
    /// assert_eq!(&endpoint.registered(key)?[16..20], b"news");
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn write(&mut self, at: At, bytes: &[u8]) -> Result<(), Error> {
        self.timed(NEVER).write(at, bytes)
    }

    /// Fills `buffer` from a peer's registered memory.
    pub fn read(&mut self, at: At, buffer: &mut [u8]) -> Result<(), Error> {
        self.timed(NEVER).read(at, buffer)
    }

    /// Has the peer apply `operation` to numbers in its registered memory.
    ///
    /// `inputs` has an operand for each number, and after those any comparands. `former` gets their
    /// former values, unless it is empty.
    ///
    /// ```
    /// # use transom_linux::*;
    /// # let mut endpoint = Endpoint::new()?;
    /// # let peer = endpoint.loopback()?;
    /// let key = endpoint.register(vec![0; 8], Rights::all(), None)?;
    /// let (counter, mut former) = (peer.at(key, 0), [0u64]);
    /// endpoint.atomic(counter, Operation::Sum, &[5u64], &mut [])?;
    /// endpoint.atomic(counter, Operation::SwapEq, &[9, 5], &mut former)?;
    /// assert_eq!(former, [5]);
    /// endpoint.atomic(counter, Operation::Read, &[], &mut former)?;
    /// assert_eq!(former, [9]);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn atomic<N: Number>(
        &mut self,
        at: At,
        operation: Operation,
        inputs: &[N],
        former: &mut [N],
    ) -> Result<(), Error> {
        self.timed(NEVER).atomic(at, operation, inputs, former)
    }

    /// How many numbers one such atomic to this peer may have: 0 if the peer does none, or has not
    /// answered yet.
    ///
    /// ```
    /// # use transom_linux::*;
    /// # let mut endpoint = Endpoint::new()?;
    /// # let peer = endpoint.loopback()?;
    /// let sum = Atomic { operation: Operation::Sum, number: NumberType::F64, fetch: false };
    /// assert_eq!(endpoint.atomic_limit(peer, sum)?, 2048);
    /// assert_eq!(endpoint.atomic_limit(peer, Atomic { operation: Operation::Xor, ..sum })?, 0);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn atomic_limit(&mut self, peer: PeerId, atomic: Atomic) -> Result<usize, Error> {
        self.driver.engine.atomic_limit(peer, atomic)
    }

    /// Accepts a [`write`](Self::write). `bytes` comes back with its completion.
    #[doc(alias("put"))]
    pub fn post_write(&mut self, at: At, bytes: Vec<u8>) -> Result<OpId, PostError> {
        self.post(bytes, at.is_silent(), |core, bytes| core.post_write(at, bytes))
    }

    /// Accepts a [`read`](Self::read). `buffer` comes back with its completion.
    #[doc(alias("get"))]
    pub fn post_read(&mut self, at: At, buffer: Vec<u8>) -> Result<OpId, PostError> {
        self.post(buffer, at.is_silent(), |core, buffer| core.post_read(at, buffer))
    }

    /// Accepts an [`atomic`](Self::atomic). `numbers` is arrays of one length: any operands, then
    /// any comparands, then room for the former values if it fetches.
    pub fn post_atomic(
        &mut self,
        at: At,
        atomic: Atomic,
        numbers: Vec<u8>,
    ) -> Result<OpId, PostError> {
        self.post(numbers, at.is_silent(), |core, numbers| core.post_atomic(at, atomic, numbers))
    }

    /// [`post_write`](Self::post_write), from buffers that the caller keeps.
    pub fn post_write_raw(&mut self, at: At, bytes: Spans) -> Result<OpId, Error> {
        #[cfg(feature = "gpu")]
        let bytes = self.locate(bytes)?;
        self.driver.tick();
        self.driver.engine.post_write(at, bytes)
    }

    /// [`post_read`](Self::post_read), into buffers that the caller keeps.
    pub fn post_read_raw(&mut self, at: At, buffer: Spans) -> Result<OpId, Error> {
        #[cfg(feature = "gpu")]
        let buffer = self.locate(buffer)?;
        self.driver.tick();
        self.driver.engine.post_read(at, buffer)
    }

    /// [`post_atomic`](Self::post_atomic), on buffers that the caller keeps. Only the room for the
    /// former values is written.
    #[inline(always)]
    pub fn post_atomic_raw(
        &mut self,
        at: At,
        atomic: Atomic,
        numbers: Spans,
    ) -> Result<OpId, Error> {
        #[cfg(feature = "gpu")]
        let numbers = self.locate(numbers)?;
        self.driver.tick();
        self.driver.engine.post_atomic(at, atomic, numbers)
    }
}

/// A write or an atomic that runs out of time may still take effect.
impl Timed<'_> {
    /// See [`Endpoint::write`].
    pub fn write(&mut self, at: At, bytes: &[u8]) -> Result<(), Error> {
        self.driver.tick();
        // SAFETY: `finish_send` ends the operation before the borrow of `bytes` ends.
        let op = self.driver.engine.post_write(at, unsafe { Spans::one(bytes) })?;
        self.finish_send(op)
    }

    /// See [`Endpoint::read`].
    pub fn read(&mut self, at: At, buffer: &mut [u8]) -> Result<(), Error> {
        self.driver.tick();
        // SAFETY: `finish_send` ends the operation before the borrow of `buffer` ends.
        let op = self.driver.engine.post_read(at, unsafe { Spans::one(&raw mut *buffer) })?;
        self.finish_send(op)
    }

    /// See [`Endpoint::atomic`].
    pub fn atomic<N: Number>(
        &mut self,
        at: At,
        operation: Operation,
        inputs: &[N],
        former: &mut [N],
    ) -> Result<(), Error> {
        let atomic = Atomic { operation, number: N::TYPE, fetch: !former.is_empty() };
        if atomic.fetch && inputs.len() != former.len() * operation.inputs() {
            return Err(Error::bad_argument(Error::WRONG_ARRAYS));
        }
        self.driver.tick();
        let buffers = [&raw const *inputs.as_bytes(), &raw mut *former.as_mut_bytes()];
        // SAFETY: `finish_send` ends the operation before the borrows end. With these lengths, it
        // writes only `former`.
        let numbers = unsafe { Spans::list(buffers) }
            .ok_or_else(|| Error::bad_argument(Error::WRONG_ARRAYS))?;
        let op = self.driver.engine.post_atomic(at, atomic, numbers)?;
        self.finish_send(op)
    }
}
