//! The calls about fixed windows.

use super::{Endpoint, Timed};
use crate::sys::clock::NEVER;
use crate::transport::address::Address;
use crate::transport::carrier::Role;
use crate::transport::window::{self, Extras};
use crate::{Attachment, PeerId, SetupError, WindowError};

impl Endpoint {
    /// Attaches a fixed window, as binding its address does, beside any other windows and peers.
    /// Each of its sessions is a new peer, with an [`Event::Joined`](crate::Event::Joined) and an
    /// [`Event::Left`](crate::Event::Left).
    ///
    /// The address is `window:PATH` for a file, a UIO device or a PCI resource, and then any options:
    ///
    /// | Option | Meaning |
    /// |---|---|
    /// | `offset=`, `size=`, `map=` | Where the window lies in the file or in that UIO map. By default it is all of it |
    /// | `half=second` | This side writes the second half, and not the first |
    /// | `peer=PATH` | A second window, which the peer writes |
    /// | `memory=device` | Only aligned words are accessed |
    /// | `line=` | The larger cache line of the two sides: 64 by default |
    /// | `wait=`, `ring=`, `bell=` | A descriptor that wakes this side, one that rings the peer, or one for both. Without any, it polls |
    ///
    /// The manual has further options, for mailboxes, heartbeats and a fallback.
    ///
    /// ```no_run
    /// let mut endpoint = transom_linux::Endpoint::bind("motor")?;
    /// endpoint.attach("window:/dev/uio0,wait=/dev/uio0,ring=/dev/ttyRPMSG0")?;
    /// # Ok::<(), transom_linux::SetupError>(())
    /// ```
    pub fn attach(&mut self, window: impl Into<Attachment>) -> Result<(), SetupError> {
        let Attachment { address, extras } = window.into();
        let parsed = Address::parse(&address)?;
        if let Address::Either(window, line) = parsed {
            let role = if self.driver.attach(*window, extras).is_ok() {
                Role::Standby
            } else {
                Role::Bind
            };
            return self.driver.open_line(None, line, role).map(drop);
        }
        let Address::Window(parsed) = parsed else {
            let why = "it does not start with \"window:\"".into();
            return Err(SetupError::BadAddress { address, why });
        };
        self.driver.attach(*parsed, extras)
    }

    /// The address of the window in which this peer's session goes on.
    pub fn window_of(&self, peer: PeerId) -> Option<&str> {
        self.driver.windows.address_of(peer)
    }

    /// Ends a window's session, asks the peer to let go of the memory, and waits for its answer for
    /// up to [`linger`](crate::Config::linger). Sends that have completed are still delivered.
    ///
    /// After `Ok`, neither side touches the memory. After [`WindowError::CloseUnanswered`], only this
    /// side has let go.
    pub fn close_window(&mut self, address: &str) -> Result<(), WindowError> {
        self.within(self.driver.config.linger).close_window(address)
    }
}

impl Timed<'_> {
    /// See [`Endpoint::close_window`].
    pub fn close_window(&mut self, address: &str) -> Result<(), WindowError> {
        let Self { driver, deadline } = self;
        driver.with_windows(|windows, cx| windows.close(cx, address, *deadline))?;
        driver.serve();
        // No wake may leave the handshake half done.
        let waker = driver.spinner.waker.take();
        let closed = driver.watch(NEVER, |driver| {
            driver.with_windows(|windows, cx| windows.take_closed(cx, address))
        });
        driver.spinner.waker = waker;
        closed.expect("the handshake ends at its own deadline")
    }

    pub(super) fn connect_window(
        &mut self,
        address: window::Address,
    ) -> Result<PeerId, SetupError> {
        let text = address.text.clone();
        self.driver.attach(address, Extras::default())?;
        let answer =
            self.driver.watch(self.deadline, |driver| match driver.windows.answer(&text) {
                Err(SetupError::Window(WindowError::NoAnswer(_))) => None,
                answer => Some(answer),
            });
        answer.unwrap_or(Err(WindowError::NoAnswer(text).into()))
    }
}
