//! An endpoint's settings.

use std::sync::Arc;
use std::time::Duration;

use crate::access::Access;
use crate::{Credentials, Geometry};

/// What a blocking call does while it waits.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
#[doc(alias("busy poll", "spin"))]
pub enum Waiting {
    /// Spin for up to this long, then sleep. It spins less while spinning does not pay.
    SpinThenSleep(Duration),
    /// Never sleep. This takes a whole core, and spares the peers every fence and system call.
    BusyPoll,
    /// Sleep at once.
    Sleep,
}

/// The settings for an [`Endpoint`](crate::Endpoint).
///
/// ```
/// use transom_linux::{Config, Waiting};
///
/// let endpoint = Config::new().waiting(Waiting::BusyPoll).eager_limit(4096).open()?;
/// # Ok::<(), transom_linux::SetupError>(())
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Config {
    pub(crate) waiting: Waiting,
    pub(crate) eager_limit: usize,
    pub(crate) peer_copy: bool,
    #[cfg(feature = "gpu")]
    pub(crate) gpu: bool,
    #[cfg(feature = "gpu")]
    pub(crate) gpu_cache: usize,
    #[cfg(feature = "dsa")]
    pub(crate) dsa: bool,
    #[cfg(feature = "xpmem")]
    pub(crate) xpmem: bool,
    pub(crate) access: Access,
    pub(crate) accept_fds: bool,
    pub(crate) label: String,
    pub(crate) few_descriptors: bool,
    pub(crate) max_clients: Option<usize>,
    pub(crate) max_peers: usize,
    pub(crate) max_operations: usize,
    pub(crate) max_keys: usize,
    pub(crate) active_limit: usize,
    pub(crate) reserve: usize,
    pub(crate) reserve_per_peer: Option<usize>,
    pub(crate) preallocate: bool,
    pub(crate) geometry: Geometry,
    pub(crate) connect_timeout: Duration,
    pub(crate) fail_fast: bool,
    pub(crate) reopen_windows: bool,
    pub(crate) linger: Duration,
    pub(crate) folder: Option<String>,
}

impl Default for Config {
    fn default() -> Self {
        Self {
            waiting: Self::WAITING,
            eager_limit: 64 << 10,
            peer_copy: true,
            #[cfg(feature = "gpu")]
            gpu: false,
            #[cfg(feature = "gpu")]
            gpu_cache: 32,
            #[cfg(feature = "dsa")]
            dsa: false,
            #[cfg(feature = "xpmem")]
            xpmem: false,
            access: Access::default(),
            accept_fds: false,
            label: String::new(),
            few_descriptors: false,
            max_clients: None,
            max_peers: 1024,
            max_operations: 65536,
            max_keys: 65536,
            active_limit: 1 << 20,
            reserve: 64 << 20,
            reserve_per_peer: None,
            preallocate: false,
            geometry: Self::GEOMETRY,
            connect_timeout: Duration::from_secs(10),
            fail_fast: false,
            reopen_windows: false,
            linger: Duration::from_secs(1),
            folder: None,
        }
    }
}

impl Config {
    pub(crate) const WAITING: Waiting = Waiting::SpinThenSleep(Duration::from_micros(100));

    /// The default [`geometry`](Self::geometry). Its lines count as 128 bytes because x86 fetches
    /// them in pairs.
    pub const GEOMETRY: Geometry = Geometry {
        line: 128,
        slot_size: 128,
        slot_count: 128,
        buffer_size: 16 << 10,
        buffer_count: 64,
    };

    /// The defaults.
    pub fn new() -> Self {
        Self::default()
    }

    /// How blocking calls wait. By default they spin for up to 100 µs and then sleep.
    pub fn waiting(self, waiting: Waiting) -> Self {
        Self { waiting, ..self }
    }

    /// The size up to which a send completes without being matched: 64 KiB by default. A loan, and a
    /// posted or raw send from a [`Segment`](crate::Segment), wait for their receiver at any size.
    #[doc(alias("rendezvous"))]
    pub fn eager_limit(self, eager_limit: usize) -> Self {
        Self { eager_limit, ..self }
    }

    /// Whether large messages may go by `process_vm_readv`, in either direction. On by default.
    #[doc(alias("CMA", "process_vm_readv"))]
    pub fn peer_copy(self, peer_copy: bool) -> Self {
        Self { peer_copy, ..self }
    }

    /// Whether the calls that take [`Spans`](crate::Spans) take GPU memory too. Each then asks the
    /// driver where its buffers lie, so it is off by default.
    #[cfg(feature = "gpu")]
    pub fn gpu(self, gpu: bool) -> Self {
        Self { gpu, ..self }
    }

    /// How many of each peer's GPU allocations stay open between transfers: 32 by default. With 0, a
    /// handle is closed before its send completes, so its owner never frees one that is open.
    #[cfg(feature = "gpu")]
    pub fn gpu_cache(self, gpu_cache: usize) -> Self {
        Self { gpu_cache, ..self }
    }

    /// Whether a DSA work queue, if there is one, makes the long copies to and from memory that is shared
    /// with processes. Off by default: it has met only a model of the device.
    #[cfg(feature = "dsa")]
    pub fn dsa(self, dsa: bool) -> Self {
        Self { dsa, ..self }
    }

    /// Whether peer copy goes by XPMEM, with peers that turn it on too. Off by default: a sender that dies
    /// or unmaps its buffer during a copy then ends this process with `SIGBUS`, and every process of this
    /// user can attach all of this one's memory.
    #[cfg(feature = "xpmem")]
    pub fn xpmem(self, xpmem: bool) -> Self {
        Self { xpmem, ..self }
    }

    /// Accepts peers that run as this user too, and not only as this process's own.
    ///
    /// A link between two users needs each to allow the other. The exception is a caller that names a
    /// socket's path: it also accepts a listener that is root, or that owns the socket's folder while
    /// nobody else but root can change that folder or any above it.
    pub fn allow_user(mut self, uid: u32) -> Self {
        self.access.users.push(uid);
        self
    }

    /// Accepts peers that have this group too, as their effective or as a supplementary one.
    pub fn allow_group(mut self, gid: u32) -> Self {
        self.access.groups.push(gid);
        self
    }

    /// Accepts the peers that `test` approves too. It runs inside the endpoint's calls, once for each
    /// peer that nothing else allows, and must not wait. If it panics, that peer is refused.
    pub fn allow_if(mut self, test: impl Fn(&Credentials) -> bool + Send + Sync + 'static) -> Self {
        self.access.tests.push(Arc::new(test));
        self
    }

    /// Whether peers may [send descriptors](crate::Endpoint::send_fds) here, and a view gives
    /// [that of its segment](crate::Viewed::file). Each peer can then make this process hold up to 64
    /// of each kind. Off by default.
    pub fn accept_fds(self, accept_fds: bool) -> Self {
        Self { accept_fds, ..self }
    }

    /// Says what the endpoint is for, in up to 128 bytes that `transom list` and `inspect` show.
    pub fn label(self, label: impl Into<String>) -> Self {
        Self { label: label.into(), ..self }
    }

    /// Whether to save descriptors, for a process with a low `ulimit -n`. The endpoint then cannot be
    /// inspected, and makes its timer only when it is first [armed](crate::Endpoint::arm) or shared.
    /// While no descriptor is left for that, `arm` says `false`. Its links do without a pidfd, as on
    /// a kernel that has none, and so without peer copy.
    pub fn few_descriptors(self, few_descriptors: bool) -> Self {
        Self { few_descriptors, ..self }
    }

    /// The most peers at a time that have called this endpoint. The next is told that it is full.
    /// Unlike [`max_peers`](Self::max_peers), it counts neither windows, nor the peers that this side
    /// has called, nor those that have gone. By default there is no such limit.
    pub fn max_clients(self, max_clients: usize) -> Self {
        Self { max_clients: Some(max_clients), ..self }
    }

    /// Lets plain names reach other network namespaces that share this folder. The endpoint's own
    /// name gets a socket there too, and a name that this namespace lacks is looked for there.
    /// A crash leaves that socket behind, until the name is bound again.
    pub fn folder(self, path: &str) -> Self {
        Self { folder: Some(path.into()), ..self }
    }

    /// The most peers at a time: 1,024 by default. One that has gone counts until all its messages
    /// have been received.
    pub fn max_peers(self, max_peers: usize) -> Self {
        Self { max_peers, ..self }
    }

    /// The most outstanding operations: 65,536 by default.
    pub fn max_operations(self, max_operations: usize) -> Self {
        Self { max_operations, ..self }
    }

    /// The most registrations at a time: 65,536 by default.
    pub fn max_keys(self, max_keys: usize) -> Self {
        Self { max_keys, ..self }
    }

    /// The longest active message that peers may send here: 1 MiB by default, and at most 64 MiB.
    /// Each peer's long message takes a buffer of its length while it is fetched.
    pub fn active_limit(self, active_limit: usize) -> Self {
        Self { active_limit, ..self }
    }

    /// The room for unexpected messages that the peers have in common, beyond 16 KiB for each:
    /// 64 MiB by default. A message takes its length and 256 bytes. Room that is in use costs up to
    /// half more than that in memory, and unused room none.
    #[doc(alias("unexpected messages", "flow control"))]
    pub fn reserve(self, reserve: usize) -> Self {
        Self { reserve, ..self }
    }

    /// The most of the [`reserve`](Self::reserve) that one peer can fill before it has to wait. By
    /// default that is all of it, and 256 KiB for a byte stream.
    pub fn reserve_per_peer(self, bytes: usize) -> Self {
        Self { reserve_per_peer: Some(bytes), ..self }
    }

    /// Whether the tables get all the memory for these limits and for a full reserve at once, and
    /// keep it, as a real-time program wants. By default they grow on demand, and shrink a second
    /// after a burst.
    pub fn preallocate(self, preallocate: bool) -> Self {
        Self { preallocate, ..self }
    }

    /// The region that this side writes for each peer. By default it has 128 slots of 128 bytes,
    /// and 64 buffers of 16 KiB.
    pub fn geometry(self, geometry: Geometry) -> Self {
        Self { geometry, ..self }
    }

    /// How long [`Endpoint::connect`](crate::Endpoint::connect) waits for its peer: 10 s by default.
    pub fn connect_timeout(self, connect_timeout: Duration) -> Self {
        Self { connect_timeout, ..self }
    }

    /// Whether connecting fails at once, with [`Absent`](crate::SetupError::Absent), if nobody
    /// listens: the name is not bound, the UDP port is closed, or the serial device is not there.
    /// Off by default.
    ///
    /// A listener that is slow still gets [`connect_timeout`](Self::connect_timeout). So does a
    /// window, a line or a host that is only silent.
    pub fn fail_fast(self, fail_fast: bool) -> Self {
        Self { fail_fast, ..self }
    }

    /// Whether a window that its peer has closed is attached again when a peer calls there. Until
    /// then two of its words are read, and nothing is written. Off by default: it is then unmapped.
    pub fn reopen_windows(self, reopen_windows: bool) -> Self {
        Self { reopen_windows, ..self }
    }

    /// How long closing or dropping the endpoint goes on with accepted sends: 1 s by default.
    pub fn linger(self, linger: Duration) -> Self {
        Self { linger, ..self }
    }
}
