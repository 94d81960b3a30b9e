//! Beginning and ending links, where that takes more than one transport or a wait.

use std::os::fd::BorrowedFd;

use super::Driver;
use crate::sys::clock;
use crate::transport::address::Address;
use crate::transport::carrier::{self, Role};
use crate::transport::local::Passing;
use crate::transport::window::{self, Extras};
use crate::{End, Error, LinkError, PeerId, SetupError, WindowError};

/// A call over a carrier, perhaps beside a window.
pub(crate) struct Call {
    line: String,
    /// The window's address, or why this side cannot attach it.
    window: Option<Result<String, SetupError>>,
}

impl Call {
    pub fn answer(&self, driver: &mut Driver) -> Option<Result<PeerId, SetupError>> {
        let window = self.window.as_ref().and_then(|window| window.as_ref().ok());
        let joined = window.and_then(|window| driver.windows.answer(window).ok());
        joined.map(Ok).or_else(|| driver.carriers.answer(&self.line))
    }

    pub fn unanswered(self, driver: &Driver) -> SetupError {
        match self.window {
            None => SetupError::Absent(self.line),
            Some(Err(why)) => why,
            Some(Ok(text)) => {
                driver.windows.answer(&text).err().unwrap_or(WindowError::NoAnswer(text).into())
            }
        }
    }
}

impl Driver {
    /// Takes a name, or waits for peers at any other address.
    pub fn bind(&mut self, name: &str) -> Result<(), SetupError> {
        match Address::parse(name)? {
            Address::Local(name) => self.with_local(|local, cx| local.bind(cx, name, true))?,
            Address::Socket(name) => self.with_local(|local, cx| local.bind(cx, name, false))?,
            Address::Carrier(address) => _ = self.open_line(None, address, Role::Bind)?,
            Address::Either(window, line) => _ = self.open_line(Some(*window), line, Role::Bind)?,
            Address::Window(address) => self.attach(*address, Extras::default())?,
        }
        self.status_file.set_name(name, self.local.identity());
        Ok(())
    }

    /// Returns the link to a process, which it begins if there is none.
    pub fn start_local(&mut self, name: &str, shares: bool) -> Result<PeerId, SetupError> {
        let begun = self.with_local(|local, cx| local.connect(cx, name, shares));
        // The calls that wait here may be what keeps this one from going.
        if let Err(SetupError::Busy(_)) = begun {
            self.serve();
        }
        begun
    }

    /// Ends a link whose call has had no answer in time, unless another call has been given it too.
    pub fn give_up(&mut self, peer: PeerId) {
        if self.local.withdraw_call(peer) {
            self.engine.end(peer, End::Disconnected);
        }
    }

    /// Passes descriptors if the peer has room for them. It tells of that on its socket.
    pub fn pass_fds(&mut self, peer: PeerId, fds: &[BorrowedFd]) -> Result<u64, Error> {
        Passing::pass(&mut self.engine, peer, fds).or_else(|_| {
            self.serve();
            self.futex_waits.forgo();
            Passing::pass(&mut self.engine, peer, fds)
        })
    }

    /// What has become of an awaited link, once the other side has answered.
    pub fn answer(&mut self, peer: PeerId) -> Option<Result<PeerId, SetupError>> {
        match self.engine.link(peer) {
            Ok(link) => link.is_attached().then_some(Ok(peer)),
            // One that has come and gone meanwhile may have left messages.
            Err(Error::PeerGone(_, End::Closed | End::Died | End::Failed(LinkError::Reset))) => {
                Some(Ok(peer))
            }
            Err(_) => {
                let why = self.local.awaited.get_mut(&peer).and_then(Option::take);
                Some(Err(why.unwrap_or(SetupError::Refused)))
            }
        }
    }

    /// Whether a call that has found this name or address absent is to fail without waiting.
    pub fn gives_up_on(&self, name: &str) -> bool {
        self.config.fail_fast && !self.carriers.is_calling(name)
    }

    /// Gives up the name, and takes no new sessions on any carrier.
    pub fn unbind(&mut self) {
        self.local.unbind(&self.poller);
        self.status_file.set_name("", self.local.identity());
        self.carriers.stop();
    }

    /// Whether no accepted send would be lost if the links ended now.
    pub fn is_flushed(&self) -> bool {
        self.local.is_flushed() && self.engine.is_flushed()
    }

    #[cfg(feature = "tokio")]
    pub fn can_close_at_once(&self) -> bool {
        self.is_flushed() && self.windows.is_empty() && self.carriers.is_empty()
    }

    pub fn attach(&mut self, address: window::Address, extras: Extras) -> Result<(), SetupError> {
        // The peer may have closed it, or have been replaced, since the last look.
        self.serve();
        let extras = extras.catching(&self.panics);
        let result = self.with_windows(|windows, cx| windows.attach(cx, address, extras));
        self.reap();
        result
    }

    /// Leaves every window once the sessions have ended, and gives each peer until `deadline` to
    /// take the last messages.
    pub fn leave_windows(&mut self, deadline: u64) {
        self.with_windows(|windows, cx| windows.leave(cx));
        self.watch(deadline, |driver| driver.windows.is_empty().then_some(()));
        self.with_windows(|windows, cx| windows.detach_all(cx));
    }

    /// Opens a line. If the window beside it can be attached, the line only waits to be called.
    pub fn open_line(
        &mut self,
        window: Option<window::Address>,
        address: carrier::Address,
        role: Role,
    ) -> Result<Call, SetupError> {
        let window = window.map(|window| {
            let text = window.text.clone();
            self.attach(window, Default::default()).map(|()| text)
        });
        let role = if matches!(window, Some(Ok(_))) { Role::Standby } else { role };
        let line = address.text.clone();
        self.with_carriers(|carriers, cx| carriers.open(cx, address, role))?;
        Ok(Call { line, window })
    }

    pub fn start_call(
        &mut self,
        window: Option<window::Address>,
        address: carrier::Address,
    ) -> Result<PeerId, SetupError> {
        self.serve();
        // A refusal has ended its line, and must not begin the next.
        if let Some(answer) = self.carriers.answer(&address.text) {
            return answer;
        }
        let role = Role::Connect(clock::after(self.config.connect_timeout));
        let call = self.open_line(window, address, role)?;
        self.serve();
        call.answer(self).unwrap_or_else(|| Err(call.unanswered(self)))
    }

    /// Gives the links that have been closed until `deadline` to deliver what they have left, and
    /// returns whether they did.
    pub fn leave_carriers(&mut self, deadline: u64) -> bool {
        self.watch(deadline, |driver| driver.carriers.is_empty().then_some(()));
        self.carriers.close(&self.poller)
    }
}
