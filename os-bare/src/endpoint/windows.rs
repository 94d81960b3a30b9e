//! The windows of an endpoint, session after session. The C library drives them too.

use transom_core::endpoint::{Endpoint, Window, WindowEvent};
use transom_core::link::Port;

use crate::copy::CopyEngine;
use crate::{End, LinkError, PeerId, Unanswered};

/// How a link of an endpoint stands.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
pub enum Status {
    /// It waits for the peer.
    Waiting,
    /// A session is up, with this peer.
    Up(PeerId),
    /// The peer's header could not be used. The link waits for a session that is better.
    Refused(LinkError),
    /// One side has closed the window, and this side no longer touches it.
    Closed(Result<(), Unanswered>),
}

/// A window, with the reason why its last handshake failed.
pub type Slot<P> = (Window<P>, Option<LinkError>);

/// What has become of a window.
#[derive(Clone, Copy)]
pub enum Notice {
    /// With the window's index.
    Window(WindowEvent, usize),
    Left(PeerId, End),
}

pub fn status<P: Port + CopyEngine>((window, refused): &Slot<P>) -> Status {
    let status = window.closed().map(Status::Closed).or(window.peer().map(Status::Up));
    status.or(refused.map(Status::Refused)).unwrap_or(Status::Waiting)
}

/// Moves each window's session on, and has `tell` hear of it. Returns whether there is more to do at
/// once.
#[inline(always)]
pub fn mind<P: Port + CopyEngine>(
    core: &mut Endpoint<P>,
    windows: &mut [Slot<P>],
    mut tell: impl FnMut(Notice),
) -> bool {
    let mut stale = false;
    for (index, (window, refused)) in windows.iter_mut().enumerate() {
        if let Some(event) = window.join(core) {
            match event {
                WindowEvent::Joined(peer) => {
                    log!(info, "joined {}", peer);
                    *refused = None;
                }
                WindowEvent::Refused(error) => {
                    log!(error, "refused the peer: {}", error);
                    *refused = Some(error);
                }
                WindowEvent::Evicted(peer) => {
                    log!(warn, "dropped the unreceived messages of {}", peer);
                }
            }
            tell(Notice::Window(event, index));
        }
        stale |= window.is_stale();
    }
    let is_alone = windows.len() == 1;
    while let Some(ended) = core.take_ended() {
        log!(warn, "{} ended: {}", ended.peer, ended.end);
        tell(Notice::Left(ended.peer, ended.end));
        stale = true;
        let owns = |window: &Window<P>| is_alone || window.peer() == Some(ended.peer);
        if let Some((window, _)) = windows.iter_mut().find(|(window, _)| owns(window)) {
            window.take_back(core, ended);
        }
    }
    stale
}
