//! Runs a case with a real process for each rank.

use std::collections::VecDeque;
use std::fs::File;
use std::os::unix::fs::FileExt;
use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::task::{Context, Waker};
use std::time::{Duration, Instant};

use rustix::process::{Signal, getpid, kill_process};
use transom_linux::{
    Config, Endpoint, Error, Event, Filter, Message, OpId, PeerCopy, Spans, To, Waiting,
};

use crate::cases::{CASES, Case, Store};
use crate::node::{GONE, Node};
use crate::side::{Limits, News, Patience, Side};

/// A rank that has not finished by now hangs.
const PATIENCE: Duration = Duration::from_secs(120);
const SMALL_RESERVE: usize = 64 << 10;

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
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    let [folder, case, rank, seed, peer_copy] = &arguments[..] else { panic!("bad arguments") };
    let (folder, case) = (Path::new(folder), CASES.iter().find(|c| c.name == case).unwrap());
    let (rank, seed, peer_copy) =
        (rank.parse().unwrap(), seed.parse().unwrap(), peer_copy == "true");
    let name = |rank: usize| folder.join(rank.to_string()).to_str().unwrap().to_owned();
    let small = case.store == Store::Small || (case.store == Store::Any && seed % 2 == 1);
    let reserve = if small { SMALL_RESERVE } else { 64 << 20 };
    let mut config = Config::new().peer_copy(peer_copy).reserve(reserve).connect_timeout(PATIENCE);
    if seed % 2 == 1 {
        config = config.waiting(Waiting::Sleep);
    }
    let mut endpoint = config.bind(&name(rank)).unwrap();
    // All connect to all at once.
    let connect = |other| (other != rank).then(|| endpoint.connect(&name(other)).unwrap());
    let peers: Vec<_> = (0..case.ranks).map(connect).collect();
    assert_eq!(endpoint.peers().count(), case.ranks - 1);
    let info = endpoint.peer_info(peers[usize::from(rank == 0)].unwrap()).unwrap();
    assert_eq!(info.peer_copy, if peer_copy { PeerCopy::On } else { PeerCopy::Off });
    let (inline, inject, eager) = (info.inline_limit, info.inject_limit, info.eager_limit);
    let limits = Limits { inline, inject, eager, large: 1 << 20, many: 140, share: 16640, reserve };

    let stages = File::options().read(true).write(true).open(folder.join("stages")).unwrap();
    let side = Process { endpoint, events: VecDeque::new(), stages, rank, ranks: case.ranks };
    let mut node = Node::new(Box::new(side), peers, vec![limits; case.ranks], seed);
    let mut running = std::pin::pin!(async {
        node.meet().await;
        case.run(&mut node).await;
    });
    while running.as_mut().poll(&mut Context::from_waker(Waker::noop())).is_pending() {}
}

struct Process {
    endpoint: Endpoint,
    events: VecDeque<Event>,
    stages: File,
    rank: usize,
    ranks: usize,
}

impl Side for Process {
    fn post_send(&mut self, to: To, message: Spans) -> Result<OpId, Error> {
        self.endpoint.post_send_raw(to, message)
    }

    fn post_recv(&mut self, filter: Filter, buffer: Spans) -> Result<OpId, Error> {
        self.endpoint.post_recv_raw(filter, buffer)
    }

    fn try_send(&mut self, to: To, message: &[u8]) -> Result<(), Error> {
        self.endpoint.try_send(to, message)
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
                Event::Completed(done) => return Some(News::Completed(done.op, done.result)),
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
