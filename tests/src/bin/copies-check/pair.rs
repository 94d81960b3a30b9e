//! Two endpoints that one thread drives.

use std::time::{Duration, Instant};

use transom_linux::inspect::{self, Peer};
use transom_linux::{Completion, Config, Endpoint, Filter, OpId, PeerId};
use transom_tests::payload::{assert_same, pattern};

pub const PATIENCE: Duration = Duration::from_secs(60);
pub const LONG: usize = 1 << 20;

macro_rules! scenarios {
    ($($name:ident)*) => {
        pub const SCENARIOS: &[(&str, fn())] = &[$((stringify!($name), $name)),*];
    };
}
pub(crate) use scenarios;

pub fn completion(endpoint: &mut Endpoint, op: OpId) -> Option<Completion> {
    endpoint.within(Duration::ZERO).wait(op).ok()
}

pub struct Pair {
    pub sender: Endpoint,
    /// The receiver, as the sender knows it.
    pub to: PeerId,
    pub receiver: Endpoint,
}

impl Pair {
    pub fn new(sender: Config, receiver: Config) -> Self {
        let name = format!("copies-{}-{}", std::process::id(), fastrand::u32(..));
        let mut receiver = receiver.label("receiver").bind(&name).unwrap();
        let mut sender = sender.label("sender").bind(&format!("{name}-sender")).unwrap();
        let caller = std::thread::spawn(move || (sender.connect(&name).unwrap(), sender));
        while !caller.is_finished() {
            receiver.progress();
            std::thread::yield_now();
        }
        let (to, sender) = caller.join().unwrap();
        Self { sender, to, receiver }
    }

    /// Makes progress on both until something holds.
    pub fn until(&mut self, mut holds: impl FnMut(&mut Self) -> bool) {
        let start = Instant::now();
        while !holds(self) {
            assert!(start.elapsed() < PATIENCE, "it never came to hold");
            self.sender.progress();
            self.receiver.progress();
            std::thread::yield_now();
        }
    }

    /// Posts a receive into pages that have never been touched, or else into ones that have.
    pub fn post_recv(&mut self, len: usize, is_fresh: bool) -> OpId {
        self.receiver.post_recv(Filter::UNTAGGED, vec![u8::from(!is_fresh); len]).unwrap()
    }

    pub fn finish(&mut self, send: OpId, recv: OpId) -> (Completion, Completion) {
        let (mut sent, mut received) = (None, None);
        self.until(|pair| {
            sent = sent.take().or_else(|| completion(&mut pair.sender, send));
            received = received.take().or_else(|| completion(&mut pair.receiver, recv));
            sent.is_some() && received.is_some()
        });
        sent.zip(received).unwrap()
    }

    /// Moves a message and checks it.
    pub fn transfer(&mut self, len: usize) {
        let seed = fastrand::u64(..);
        let (send, recv) = (
            self.sender.post_send(self.to, pattern(seed, len)).unwrap(),
            self.post_recv(len, false),
        );
        let (sent, received) = self.finish(send, recv);
        assert_eq!((sent.result.unwrap().len, received.result.unwrap().len), (len, len));
        assert_same(&received.buffer, &pattern(seed, len));
    }

    /// Waits until an inspector finds these words in a part of the status of the endpoint with this label.
    pub fn expect(&mut self, label: &str, part: fn(Peer) -> Option<String>, words: &str) {
        let start = Instant::now();
        self.until(|_| {
            let all = inspect::process(std::process::id()).unwrap().into_iter();
            let found = all.filter(|it| it.label == label).find_map(|mut it| part(it.peers.pop()?));
            assert!(start.elapsed() < PATIENCE / 6, "{found:?} lacks {words:?}");
            found.is_some_and(|it| it.contains(words))
        });
    }
}
