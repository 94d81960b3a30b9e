//! GPU memory for the tests, from NVIDIA's driver or its stand-in. It shares no code with Transom's
//! own use of the driver.

#![allow(unsafe_code)]

use std::ffi::{CStr, c_char, c_int, c_uint};
use std::ptr::{null, slice_from_raw_parts_mut, with_exposed_provenance_mut};
use std::sync::{LazyLock, OnceLock};

use libloading::Library;
use transom_linux::{Config, Endpoint, Spans};

use crate::side::Call;

static LIBRARY: LazyLock<Library> = LazyLock::new(|| {
    // SAFETY: this is the driver's library.
    unsafe { Library::new("libcuda.so.1") }.expect("NVIDIA's driver must be installed")
});

/// Calls a function of the library, with arguments of the types that it is declared with.
macro_rules! call {
    ($name:ident($($argument:expr => $type:ty),*) -> $result:ty) => {{
        let name = stringify!($name).as_bytes();
        LIBRARY.get::<unsafe extern "C" fn($($type),*) -> $result>(name).unwrap()($($argument),*)
    }};
    ($name:ident($($rest:tt)*)) => {
        assert_eq!(call!($name($($rest)*) -> c_int), 0, "{} failed", stringify!($name))
    };
}

/// Each GPU's primary context.
static CONTEXTS: LazyLock<Vec<usize>> = LazyLock::new(|| {
    // SAFETY: each result has its place.
    unsafe {
        let mut count = 0;
        call!(cuInit(0 => c_uint));
        call!(cuDeviceGetCount(&mut count => *mut c_int));
        let context = |ordinal| {
            let (mut device, mut context) = (0, 0);
            call!(cuDeviceGet(&mut device => *mut c_int, ordinal => c_int));
            call!(cuDevicePrimaryCtxRetain(&mut context => *mut usize, device => c_int));
            context
        };
        (0..count.min(2)).map(context).collect()
    }
});

/// Runs `work` with a GPU's context, and leaves the thread without one: Transom must need none.
fn on<T>(gpu: usize, work: impl FnOnce() -> T) -> T {
    // SAFETY: the context is never released, and 0 is none.
    let set = |context| unsafe { call!(cuCtxSetCurrent(context => usize)) };
    set(CONTEXTS[gpu % CONTEXTS.len()]);
    let result = work();
    set(0);
    result
}

/// Makes these copies of `(to, from, len)` between any kinds of memory, and then waits for all.
///
/// # Safety
/// Both ends of each are valid.
pub unsafe fn copy(copies: &[(*mut u8, *const u8, usize)]) {
    // SAFETY: the caller vouches for the ends.
    on(0, || unsafe {
        for &(to, from, len) in copies.iter().filter(|it| it.2 != 0) {
            call!(cuMemcpy(to => *mut u8, from => *const u8, len => usize));
        }
        call!(cuCtxSynchronize());
    });
}

/// A copy of bytes in any kind of memory.
///
/// # Safety
/// They are readable.
pub unsafe fn read(bytes: *const [u8]) -> Vec<u8> {
    let mut all = vec![0; bytes.len()];
    // SAFETY: the vector is that long, and the caller vouches for the rest.
    unsafe { copy(&[(all.as_mut_ptr(), bytes.cast(), bytes.len())]) };
    all
}

/// Where a buffer comes from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// An ordinary allocation on a GPU.
    Gpu,
    /// A GPU's memory pool, whose allocations have no handle.
    Pool,
    /// The heap.
    Host,
}

/// An allocation.
pub struct Buffer {
    kind: Kind,
    gpu: usize,
    bytes: *mut [u8],
}

impl Buffer {
    /// A copy of `bytes` on the first GPU.
    pub fn new(bytes: &[u8]) -> Self {
        Self::of(Kind::Gpu, bytes)
    }

    /// The same in this kind of memory.
    pub fn of(kind: Kind, bytes: &[u8]) -> Self {
        Self::on_gpu(kind, 0, bytes)
    }

    /// The same on this GPU, or on the only one.
    fn on_gpu(kind: Kind, gpu: usize, bytes: &[u8]) -> Self {
        if kind == Kind::Host {
            return Self { kind, gpu, bytes: Box::into_raw(bytes.into()) };
        }
        let (mut address, len) = (0, bytes.len());
        // SAFETY: the result has its place, and 0 is the default stream.
        on(gpu, || unsafe {
            match kind {
                Kind::Gpu => call!(cuMemAlloc_v2(&mut address => *mut usize, len => usize)),
                _ => call!(cuMemAllocAsync(&mut address => *mut usize, len => usize, 0 => usize)),
            }
        });
        let start = with_exposed_provenance_mut(address);
        let buffer = Self { kind, gpu, bytes: slice_from_raw_parts_mut(start, len) };
        buffer.write(bytes);
        buffer
    }

    /// Where it lies.
    pub fn as_ptr(&self) -> *mut [u8] {
        self.bytes
    }

    /// All of it as an operation's buffer.
    ///
    /// # Safety
    /// It is kept until the operation has completed.
    pub unsafe fn spans(&self) -> Spans {
        // SAFETY: the caller keeps it.
        unsafe { Spans::one(self.bytes) }
    }

    /// A copy of its bytes.
    pub fn read(&self) -> Vec<u8> {
        // SAFETY: it is allocated.
        unsafe { read(self.bytes) }
    }

    /// Replaces its bytes.
    pub fn write(&self, bytes: &[u8]) {
        assert_eq!(bytes.len(), self.bytes.len());
        // SAFETY: both are that long.
        unsafe { copy(&[(self.bytes.cast(), bytes.as_ptr(), bytes.len())]) };
    }
}

impl Drop for Buffer {
    fn drop(&mut self) {
        // After a failed assertion, an operation may still have it.
        if std::thread::panicking() {
            return;
        }
        // SAFETY: this is its last use, and it goes back to where it came from.
        unsafe {
            match self.kind {
                Kind::Host => drop(Box::from_raw(self.bytes)),
                _ => on(self.gpu, || call!(cuMemFree_v2(self.bytes.cast() => *mut u8))),
            }
        }
    }
}

/// Which of a rank's buffers are in GPU memory.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Placement {
    None,
    All,
    /// Each piece of a list is on one of two GPUs or on the host, at random.
    Mixed,
}

static PLACEMENT: OnceLock<Placement> = OnceLock::new();

/// What a conformance case's seed says of its buffers, by its remainder.
pub const PLACEMENTS: [&str; 4] =
    ["all on a GPU", "the even ranks' on a GPU", "the odd ranks' on a GPU", "mixed in each list"];

/// Has this process, a rank of a conformance case, place its buffers as the seed says.
pub fn place_buffers(rank: usize, seed: u64) {
    let placement = match (seed as usize % PLACEMENTS.len(), rank % 2) {
        (0, _) | (1, 0) | (2, 1) => Placement::All,
        (3, _) => Placement::Mixed,
        _ => Placement::None,
    };
    fastrand::seed(seed << 8 | rank as u64);
    PLACEMENT.get_or_init(|| placement);
}

/// Whether [`place_buffers`] has been called.
pub fn is_in_use() -> bool {
    PLACEMENT.get().is_some()
}

/// A rank's settings.
pub fn configure(config: Config) -> Config {
    config.gpu(is_in_use())
}

/// Makes a list of a send's one buffer in GPU memory: the cases expect no view of an ordinary send.
pub fn as_list(endpoint: &Endpoint, call: Call, buffers: Spans) -> Spans {
    match (call, buffers.parts()) {
        (Call::Send(_), &[only]) if endpoint.is_on_gpu(only).unwrap() => {
            let list = [only, slice_from_raw_parts_mut(only.cast(), 0)].map(<*mut _>::cast_const);
            // SAFETY: these are the bytes that `buffers` was promised.
            unsafe { Spans::list(list) }.unwrap()
        }
        _ => buffers,
    }
}

/// A copy of `bytes` in GPU memory, if that is where the next buffer belongs.
pub fn place(bytes: &[u8]) -> Option<Buffer> {
    match PLACEMENT.get()? {
        Placement::None => None,
        Placement::All => Some(Buffer::new(bytes)),
        Placement::Mixed => {
            fastrand::usize(..5).checked_sub(1).map(|it| Buffer::on_gpu(Kind::Gpu, it, bytes))
        }
    }
}

/// What the stand-in has counted in this process.
#[derive(Clone, Copy, Debug, Default)]
#[repr(C)]
pub struct Counts {
    /// The handles that have been opened.
    pub opened: u32,
    /// Those that are still open.
    pub open: u32,
    /// The copies in flight.
    pub in_flight: u32,
    /// The allocations that were freed while another process had them open.
    pub freed_early: u32,
    /// The asynchronous copies that have begun, which are all Transom's.
    pub copies: u32,
    /// The ranges of host memory that are pinned.
    pub pinned: u32,
}

/// The controls of the stand-in. `tests/gpu/standin.h` describes them.
#[derive(Clone, Copy)]
pub struct StandIn(());

#[allow(missing_docs)]
impl StandIn {
    /// `None` with a real driver.
    pub fn get() -> Option<Self> {
        // SAFETY: the symbol is not used.
        unsafe { LIBRARY.get::<*const ()>(b"standin_fail") }.ok().map(|_| Self(()))
    }

    pub fn fail(self, function: Option<&CStr>, skip: u32) -> bool {
        let name = function.map_or(null(), CStr::as_ptr);
        // SAFETY: the name is copied.
        unsafe { call!(standin_fail(name => *const c_char, skip => c_uint) -> c_int) != 0 }
    }

    pub fn hold(self, on: bool) {
        // SAFETY: it takes no pointer.
        unsafe { call!(standin_hold(on.into() => c_int) -> ()) }
    }

    pub fn overstate(self, bytes: usize) {
        // SAFETY: it takes no pointer.
        unsafe { call!(standin_overstate(bytes => usize) -> ()) }
    }

    pub fn counts(self) -> Counts {
        let mut counts = Counts::default();
        // SAFETY: it has room for six counts.
        unsafe { call!(standin_counts(&mut counts => *mut Counts) -> ()) };
        counts
    }
}
