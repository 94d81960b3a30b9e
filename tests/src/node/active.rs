//! Handlers that tell a case what they were given.

use std::sync::{Arc, Mutex};

use transom_core::endpoint::{Active, PeerId};

use super::Node;
use crate::side::Patience;

/// An active message that a handler is done with.
#[derive(Clone, Debug)]
#[allow(missing_docs, reason = "the fields are the message's")]
pub struct Handled {
    pub peer: PeerId,
    pub header: u64,
    pub payload: Vec<u8>,
}

/// What one handler has been given, in order.
#[derive(Clone, Default)]
pub struct Log(Arc<Mutex<Vec<Handled>>>);

impl Log {
    /// Adds a message.
    pub fn note(&self, message: &Active<'_>) {
        let Active { peer, header, payload, .. } = *message;
        self.0.lock().unwrap().push(Handled { peer, header, payload: payload.to_vec() });
    }

    /// How many messages it holds.
    pub fn count(&self) -> usize {
        self.0.lock().unwrap().len()
    }

    /// Empties it.
    pub fn take(&self) -> Vec<Handled> {
        std::mem::take(&mut self.0.lock().unwrap())
    }
}

impl Node {
    /// Sets a handler, and logs each message for which it returns `true`.
    pub fn handle(
        &mut self,
        id: u32,
        mut handler: impl FnMut(&mut Active<'_>) -> bool + Send + 'static,
    ) -> Log {
        let log = Log::default();
        let copy = log.clone();
        let logged = move |message: &mut Active<'_>| {
            if handler(message) {
                copy.note(message);
            }
        };
        self.side.set_handler(id, Some(Box::new(logged)));
        log
    }

    /// Waits until a log has `count` messages, and takes them.
    pub async fn handled(&mut self, log: &Log, count: usize) -> Vec<Handled> {
        self.watch(Patience::UntilSignal, |_| (log.count() >= count).then_some(())).await;
        assert_eq!(log.count(), count, "a message was handled twice");
        log.take()
    }
}
