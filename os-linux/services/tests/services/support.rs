use std::io::{BufRead, BufReader};
use std::process::{self, Child, Command, Stdio};
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::time::Duration;
use std::{env, thread};

use transom_linux::{Config, Endpoint, Event, PeerId, Waiting};

/// Longer than anything takes, even on a loaded machine.
pub const PATIENCE: Duration = Duration::from_secs(60);
/// One of each protocol, and those on either side of the eager limit.
pub const SIZES: [usize; 7] = [0, 8, 4000, 40_000, 65_536, 65_537, 1_500_000];

/// A name that no other test has.
pub fn name() -> String {
    static NEXT: AtomicU32 = AtomicU32::new(0);
    format!("transom-services-test-{}-{}", process::id(), NEXT.fetch_add(1, Relaxed))
}

pub fn noise(seed: usize, len: usize) -> Vec<u8> {
    let mut bytes = vec![0; len];
    fastrand::Rng::with_seed(seed as u64).fill(&mut bytes);
    bytes
}

/// The default, and the settings that leave the most to wake-ups and to SAR.
pub fn configs() -> [Config; 2] {
    [Config::new(), Config::new().waiting(Waiting::Sleep).peer_copy(false)]
}

/// Connects a new client to `server`. Returns it, its id of the server and the server's of it.
pub fn join(server: &mut Endpoint, name: &str, config: &Config) -> (Endpoint, PeerId, PeerId) {
    thread::scope(|scope| {
        let connecting = scope.spawn(|| {
            let mut client = config.clone().open().unwrap();
            let peer = client.within(PATIENCE).connect(name).unwrap();
            (client, peer)
        });
        let event = server.within(PATIENCE).next_event();
        let Ok(Event::Joined(joined)) = event else { panic!("{event:?}") };
        let (client, peer) = connecting.join().unwrap();
        (client, peer, joined)
    })
}

/// Two endpoints, each with its id of the other.
pub fn pair(config: &Config) -> [(Endpoint, PeerId); 2] {
    let name = name();
    let mut server = config.clone().bind(&name).unwrap();
    let (client, peer, joined) = join(&mut server, &name, config);
    [(server, joined), (client, peer)]
}

pub async fn in_time<T>(future: impl Future<Output = T>) -> T {
    tokio::time::timeout(PATIENCE, future).await.expect("it took too long")
}

/// The calling test once more, in a process that is killed when this is dropped.
pub struct Twin(pub Child);

impl Twin {
    const VARIABLE: &str = "TRANSOM_TEST_TWIN";

    /// In the twin, what it was started with.
    pub fn argument() -> Option<String> {
        env::var(Self::VARIABLE).ok()
    }

    pub fn start(argument: &str) -> Self {
        Self(Self::under(Command::new("env"), argument).spawn().unwrap())
    }

    /// The command that has a program such as `env` run the twin.
    pub fn under(mut command: Command, argument: &str) -> Command {
        command.arg(env::current_exe().unwrap());
        command.args([thread::current().name().unwrap(), "--exact", "--nocapture"]);
        command.env(Self::VARIABLE, argument).stdin(Stdio::piped()).stdout(Stdio::null());
        command.stderr(Stdio::piped());
        command
    }

    /// Waits for the first line on its standard error.
    pub fn says(&mut self) -> String {
        BufReader::new(self.0.stderr.as_mut().unwrap()).lines().next().unwrap().unwrap()
    }
}

impl Drop for Twin {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}
