//! A few processes that play one scenario.

use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Arc;
use std::time::Duration;

use transom_linux::{Config, Endpoint, Error, Filter, Message, OpId, PeerId, Protocol, Segment};
use transom_tests::gpu::Buffer;
use transom_tests::payload::{assert_same, pattern};

/// A rank that has waited so long hangs.
pub const PATIENCE: Duration = Duration::from_secs(120);

/// A length that goes by handle.
pub const LARGE: usize = 300_000;

/// The tag of the ranks' own words to each other.
const TALK: u64 = u64::MAX;

pub struct Scenario {
    pub name: &'static str,
    pub ranks: usize,
    pub needs_stand_in: bool,
    /// The signal that must end rank 0.
    pub signal: Option<i32>,
    pub play: fn(Seat),
}

/// A scenario of two ranks, unless the fields that follow say otherwise.
macro_rules! scenario {
    ($play:ident $(, $field:ident: $value:expr)*) => {
        Scenario {
            $($field: $value,)*
            ..Scenario {
                name: stringify!($play), ranks: 2, needs_stand_in: false, signal: None, play: $play,
            }
        }
    };
}
pub(crate) use scenario;

impl Scenario {
    pub fn run(&self) {
        let (folder, program) = (tempfile::tempdir().unwrap(), std::env::current_exe().unwrap());
        let spawn = |rank: usize| {
            let mut command = Command::new(&program);
            command.arg(folder.path()).arg(self.name).arg(rank.to_string()).spawn().unwrap()
        };
        let ranks: Vec<_> = (0..self.ranks).map(spawn).collect();
        let ends: Vec<_> = ranks.into_iter().map(|mut it| it.wait().unwrap()).collect();
        for (rank, end) in ends.into_iter().enumerate() {
            let expected = self.signal.filter(|_| rank == 0);
            let is_good = if expected.is_some() { end.signal() == expected } else { end.success() };
            assert!(is_good, "rank {rank} of {} ended with {end}", self.name);
        }
    }

    pub fn run_rank(&self, folder: &Path, rank: usize) {
        (self.play)(Seat { folder: folder.into(), rank });
    }
}

/// A rank that has no endpoint yet.
pub struct Seat {
    folder: PathBuf,
    pub rank: usize,
}

impl Seat {
    pub fn name(&self, rank: usize) -> String {
        self.folder.join(rank.to_string()).to_str().unwrap().into()
    }

    /// The same rank with other names, for a second meeting.
    pub fn beside(&self, name: &str) -> Self {
        let folder = self.folder.join(name);
        std::fs::create_dir_all(&folder).unwrap();
        Self { folder, ..*self }
    }

    /// Joins the other of ranks 0 and 1, with GPU memory on.
    pub fn join(&self) -> Rank {
        self.join_with(Config::new().gpu(true), 1 - self.rank)
    }

    pub fn join_with(&self, config: Config, other: usize) -> Rank {
        let mut endpoint = config.connect_timeout(PATIENCE).bind(&self.name(self.rank)).unwrap();
        let peer = endpoint.connect(&self.name(other)).unwrap();
        let mut rank = Rank { endpoint, peer, sends: self.rank != 1 };
        rank.settle();
        rank
    }
}

pub struct Rank {
    pub endpoint: Endpoint,
    pub peer: PeerId,
    /// Rank 1 receives, and the others send.
    pub sends: bool,
}

impl Rank {
    /// A link reads no handle until its endpoint has served its socket once, and stages meanwhile.
    /// A segment's notice gives that socket something to read.
    pub fn settle(&mut self) {
        let segment = Arc::new(Segment::new(1).unwrap());
        let key = self.endpoint.register_segment(&segment, self.peer).unwrap();
        self.meet();
        // Each of these serves the sockets, unless it has other news.
        (0..8).for_each(|_| _ = self.endpoint.arm());
        self.endpoint.withdraw(key).unwrap();
    }

    pub fn say(&mut self, words: &[u8]) {
        self.endpoint.within(PATIENCE).send(self.peer.tag(TALK), words).unwrap();
    }

    pub fn hear(&mut self) -> Vec<u8> {
        let (mut words, filter) = (vec![0; 16], Filter::tag(TALK).peer(self.peer));
        let len = self.endpoint.within(PATIENCE).recv_from(filter, &mut words).unwrap().len;
        words[..len].to_vec()
    }

    pub fn meet(&mut self) {
        self.say(&[]);
        self.hear();
    }

    /// Posts a send of a buffer or a receive into it, which the caller keeps until the completion.
    pub fn post(&mut self, buffer: &Buffer, tag: u64) -> Result<OpId, Error> {
        // SAFETY: each scenario waits for its operations before it drops their buffers.
        let spans = unsafe { buffer.spans() };
        match self.sends {
            true => self.endpoint.post_send_raw(self.peer.tag(tag), spans),
            false => self.endpoint.post_recv_raw(Filter::tag(tag).peer(self.peer), spans),
        }
    }

    pub fn wait(&mut self, op: OpId) -> Result<Message, Error> {
        self.endpoint.within(PATIENCE).wait(op).unwrap().result
    }

    /// Moves a pattern from the sender's buffer to the receiver's, and checks it.
    pub fn transfer(&mut self, buffer: &Buffer, seed: u64) {
        let bytes = pattern(seed, buffer.as_ptr().len());
        if self.sends {
            buffer.write(&bytes);
        }
        let op = self.post(buffer, seed).unwrap();
        assert_eq!(self.wait(op).unwrap().len, bytes.len());
        assert_same(&buffer.read(), &bytes);
    }

    /// Makes progress until something holds.
    pub fn until(&mut self, mut holds: impl FnMut() -> bool) {
        let start = std::time::Instant::now();
        while !holds() {
            assert!(start.elapsed() < PATIENCE, "it never came to hold");
            self.endpoint.progress();
            std::thread::sleep(Duration::from_micros(200));
        }
    }

    /// How many messages have gone by handle, in this rank's direction.
    pub fn by_handle(&mut self) -> u64 {
        let counters = self.endpoint.peer_info(self.peer).unwrap().counters;
        if self.sends { counters.sent } else { counters.received }.by(Protocol::Segment).messages
    }
}

pub fn zeros(len: usize) -> Buffer {
    Buffer::new(&vec![0; len])
}
