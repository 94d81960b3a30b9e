//! Runs a case with a real process for each rank.

use std::any::Any;
use std::collections::VecDeque;
use std::fs::File;
use std::io::IoSlice;
use std::os::unix::fs::FileExt;
use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::ptr::NonNull;
use std::task::{Context, Waker};
use std::time::{Duration, Instant};

use rustix::process::{Signal, getpid, kill_process};
use transom_linux::{
    Atomic, Claim, Completion, Config, Endpoint, Error, Event, Filter, Key, Loan, Message, OpId,
    PeerCopy, PeerId, Rights, Segment, Spans, To, View, Waiting,
};

use crate::cases::{CASES, Case, Store};
use crate::node::{GONE, Node};
use crate::payload::{copy_of, pack};
use crate::side::{Call, Handler, Limits, News, Patience, Reach, Side};

/// A rank that has not finished by now hangs.
const PATIENCE: Duration = Duration::from_secs(120);
const SMALL_RESERVE: usize = 64 << 10;
const ACTIVE_LIMIT: usize = 2 << 20;

/// Runs `case` in processes of `program`, which must call [`rank_main`].
pub fn run(program: &str, case: &Case, seed: u64, peer_copy: bool) {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("stages"), vec![0; 4 * case.ranks]).unwrap();
    let spawn = |rank: usize| {
        let arguments = [rank.to_string(), seed.to_string(), peer_copy.to_string()];
        crate::command(program).arg(folder.path()).arg(case.name).args(arguments).spawn().unwrap()
    };
    let mut ranks: Vec<_> = (0..case.ranks).map(spawn).collect();
    let (start, mut failure) = (Instant::now(), None);
    while !ranks.is_empty() && failure.is_none() {
        std::thread::sleep(Duration::from_millis(2));
        failure = (start.elapsed() > PATIENCE).then(|| "a hang".to_string());
        ranks.retain_mut(|rank| match rank.try_wait().unwrap() {
            Some(status) => {
                let died = status.signal() == Some(Signal::KILL.as_raw());
                failure =
                    failure.take().or((!status.success() && !died).then(|| status.to_string()));
                false
            }
            None => true,
        });
    }
    for mut rank in ranks {
        let _ = (rank.kill(), rank.wait());
    }
    assert_eq!(failure, None, "{} failed with seed {seed}, peer copy {peer_copy}", case.name);
    let stages = std::fs::read(folder.path().join("stages")).unwrap();
    assert!(stages.iter().all(|&byte| byte == 0xFF), "a rank of {} was killed", case.name);
}

/// The `main` of one rank.
pub fn rank_main() {
    rank_main_with(|config| config);
}

/// As `rank_main`, with more settings.
pub fn rank_main_with(configure: fn(Config) -> Config) {
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    let [folder, case, rank, seed, peer_copy] = &arguments[..] else { panic!("bad arguments") };
    let (folder, case) = (Path::new(folder), CASES.iter().find(|c| c.name == case).unwrap());
    let (rank, seed, peer_copy) =
        (rank.parse().unwrap(), seed.parse().unwrap(), peer_copy == "true");
    let name = |rank: usize| folder.join(rank.to_string()).to_str().unwrap().to_owned();
    let small = case.store == Store::Small || (case.store == Store::Any && seed % 2 == 1);
    let reserve = if small { SMALL_RESERVE } else { 64 << 20 };
    let mut config = Config::new().peer_copy(peer_copy).reserve(reserve).connect_timeout(PATIENCE);
    config = config.active_limit(ACTIVE_LIMIT);
    if seed % 2 == 1 {
        config = config.waiting(Waiting::Sleep);
    }
    #[cfg(feature = "gpu")]
    let config = crate::gpu::configure(config);
    let mut endpoint = configure(config).bind(&name(rank)).unwrap();
    // All connect to all at once.
    let connect = |other| (other != rank).then(|| endpoint.connect(&name(other)).unwrap());
    let peers: Vec<_> = (0..case.ranks).map(connect).collect();
    assert_eq!(endpoint.peers().count(), case.ranks - 1);
    let info = endpoint.peer_info(peers[usize::from(rank == 0)].unwrap()).unwrap();
    // A machine with a GPU may forbid it, which handles do not mind.
    let is_denied = cfg!(feature = "gpu") && matches!(info.peer_copy, PeerCopy::Denied(_));
    assert!(is_denied || info.peer_copy == if peer_copy { PeerCopy::On } else { PeerCopy::Off });
    let (inline, inject, eager) = (info.inline_limit, info.inject_limit, info.eager_limit);
    let limits = Limits {
        inline,
        inject,
        eager,
        large: 1 << 20,
        many: 140,
        share: 16640,
        reserve,
        buffer: inject,
        loans: 32,
        active: ACTIVE_LIMIT,
        reach: Reach::Write,
    };

    let stages = File::options().read(true).write(true).open(folder.join("stages")).unwrap();
    let (segments, events) = Default::default();
    let side = Process { endpoint, segments, events, stages, rank, ranks: case.ranks };
    let mut node = Node::new(Box::new(side), peers, vec![limits; case.ranks], seed);
    let mut running = std::pin::pin!(async {
        node.meet().await;
        case.run(&mut node).await;
    });
    while running.as_mut().poll(&mut Context::from_waker(Waker::noop())).is_pending() {}
}

struct Process {
    endpoint: Endpoint,
    segments: Vec<Box<dyn Any>>,
    events: VecDeque<Event>,
    stages: File,
    rank: usize,
    ranks: usize,
}

impl Side for Process {
    fn post(&mut self, call: Call, buffers: Spans) -> Result<OpId, Error> {
        let endpoint = &mut self.endpoint;
        #[cfg(feature = "gpu")]
        let buffers = crate::gpu::as_list(endpoint, call, buffers);
        match call {
            Call::Send(to) => endpoint.post_send_raw(to, buffers),
            Call::Recv(filter) => endpoint.post_recv_raw(filter, buffers),
            Call::MultiRecv { filter, min_free } => {
                endpoint.post_multi_recv_raw(filter, buffers, min_free)
            }
            Call::Write(at) => endpoint.post_write_raw(at, buffers),
            Call::Read(at) => endpoint.post_read_raw(at, buffers),
            Call::Atomic(at, atomic) => endpoint.post_atomic_raw(at, atomic, buffers),
            Call::Flush(peer) => endpoint.post_flush(peer),
        }
    }

    fn try_send(&mut self, to: To, pieces: &[&[u8]]) -> Result<(), Error> {
        if let [message] = pieces {
            return self.endpoint.try_send(to, message);
        }
        let pieces: Vec<_> = pieces.iter().map(|piece| IoSlice::new(piece)).collect();
        self.endpoint.try_send_vectored(to, &pieces)
    }

    fn try_pack(&mut self, to: To, most: usize, pieces: &[&[u8]]) -> Result<usize, Error> {
        self.endpoint.try_send_with(to, most, |packer| pack(packer, pieces))
    }

    fn try_recv(&mut self, filter: Filter, buffer: &mut [u8]) -> Result<Message, Error> {
        self.endpoint.try_recv(filter, buffer)
    }

    fn cancel(&mut self, op: OpId) {
        self.endpoint.cancel(op);
    }

    fn abort(&mut self, op: OpId) {
        self.endpoint.abort(op);
    }

    fn peek(&mut self, filter: Filter) -> Option<Message> {
        self.endpoint.peek(filter)
    }

    fn claim(&mut self, filter: Filter) -> Option<Claim> {
        self.endpoint.claim(filter)
    }

    fn discard(&mut self, filter: Filter) -> Result<Message, Error> {
        self.endpoint.discard(filter)
    }

    fn purge(&mut self, peer: PeerId) {
        self.endpoint.purge(peer);
    }

    fn set_handler(&mut self, id: u32, handler: Option<Handler>) {
        match handler {
            Some(handler) => self.endpoint.set_handler(id, handler).unwrap(),
            None => self.endpoint.clear_handler(id).unwrap(),
        }
    }

    fn register(
        &mut self,
        memory: Spans,
        rights: Rights,
        peer: Option<PeerId>,
    ) -> Result<Key, Error> {
        self.endpoint.register_raw(memory, rights, peer)
    }

    fn withdraw(&mut self, key: Key) -> Result<(), Error> {
        self.endpoint.withdraw(key).map(drop)
    }

    fn atomic_limit(&mut self, peer: PeerId, atomic: Atomic) -> usize {
        self.endpoint.atomic_limit(peer, atomic).unwrap()
    }

    fn lend(&mut self, peer: PeerId, pieces: &[&[u8]]) -> Result<Loan, Error> {
        let loan = self.endpoint.lend(peer, pieces.iter().map(|piece| piece.len()).sum())?;
        self.endpoint.fill(&loan, |packer| pack(packer, pieces)).map(|()| loan)
    }

    fn post_loan(&mut self, to: To, loan: Loan) -> Result<OpId, Error> {
        self.endpoint.post_loan(to, loan)
    }

    fn give_back(&mut self, loan: Loan) {
        self.endpoint.give_back(loan);
    }

    fn segment(&mut self, len: usize, writable: bool) -> NonNull<[u8]> {
        fn keep<A: 'static>(segment: Segment<A>) -> (NonNull<[u8]>, Box<dyn Any>) {
            (segment.as_non_null(), Box::new(segment))
        }
        let (memory, segment) = match writable {
            true => keep(Segment::writable(len).unwrap()),
            false => keep(Segment::new(len).unwrap()),
        };
        self.segments.push(segment);
        memory
    }

    fn view(&mut self, view: View) -> Result<Vec<u8>, Error> {
        self.endpoint.view(view).map(copy_of)
    }

    fn release(&mut self, view: View) -> Result<(), Error> {
        self.endpoint.release(view)
    }

    fn step(&mut self, patience: Patience) {
        let timeout = match patience {
            Patience::None => return self.events.extend(self.endpoint.try_event()),
            Patience::UntilSignal => Duration::from_micros(500),
            // So that a lost wake-up shows as a hang.
            Patience::UntilNews => 2 * PATIENCE,
        };
        self.events.extend(self.endpoint.within(timeout).next_event());
    }

    fn doze(&mut self) {
        std::thread::sleep(Duration::from_micros(200));
    }

    fn news(&mut self) -> Option<News> {
        loop {
            match self.events.pop_front().or_else(|| self.endpoint.try_event())? {
                Event::Completed(Completion { op, result, offset, more, .. }) => {
                    return Some(News::Completed { op, result, offset, more });
                }
                Event::Written(written) => return Some(News::Written(written)),
                Event::UnknownId(unknown) => return Some(News::UnknownId(unknown)),
                Event::Left(peer, end) => return Some(News::Left(peer, end)),
                Event::Room(peer) => return Some(News::Room(peer)),
                Event::Joined(_) => {}
                event => panic!("{event:?}"),
            }
        }
    }

    fn close(&mut self) {
        self.endpoint.within(PATIENCE).close().unwrap();
    }

    fn die(&mut self) {
        self.signal(GONE);
        kill_process(getpid(), Signal::KILL).unwrap();
    }

    fn signal(&mut self, stage: u32) {
        self.stages.write_all_at(&stage.to_le_bytes(), 4 * self.rank as u64).unwrap();
    }

    fn slowest(&self) -> u32 {
        let mut stages = vec![0; 4 * self.ranks];
        self.stages.read_exact_at(&mut stages, 0).unwrap();
        stages.as_chunks().0.iter().map(|&stage| u32::from_le_bytes(stage)).min().unwrap_or(GONE)
    }
}
