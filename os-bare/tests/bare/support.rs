//! A window, doorbells, and sides that live as long as the test.

use std::ptr::from_mut;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering::SeqCst};

use fastrand::Rng;
use transom_bare::copy::Engine;
use transom_bare::lock::Lock;
use transom_bare::memory::{Device, Kind};
use transom_bare::{
    Area, Builder, Config, Doorbell, Error, Filter, Geometry, Half, Message, OpId, PeerId,
    Placement, PlainError, Port, Spans, Status, Step, Storage,
};

pub const SMALL: Geometry =
    Geometry { line: 32, slot_size: 64, slot_count: 2, buffer_size: 128, buffer_count: 2 };
pub const LARGE: Geometry =
    Geometry { line: 64, slot_size: 128, slot_count: 8, buffer_size: 512, buffer_count: 4 };
pub const NO_POOL: Geometry =
    Geometry { line: 8, slot_size: 72, slot_count: 1, buffer_size: 0, buffer_count: 0 };
pub const CONFIG: Config = Config::new().eager_limit(600).share(1024);
/// More turns than anything here takes.
pub const TURNS: usize = 100_000;
pub const REGION: usize = 4096;

pub type Plain<K = Device> = transom_bare::Plain<4, K, Bell>;
pub type Endpoint<K = Device, E = transom_bare::copy::NoEngine> =
    transom_bare::Endpoint<'static, Port<4, K, Bell, E>>;

pub fn leak<T>(value: T) -> &'static mut T {
    Box::leak(Box::new(value))
}

pub fn pattern(seed: u64, len: usize) -> Vec<u8> {
    let mut bytes = vec![0; len];
    Rng::with_seed(seed).fill(&mut bytes);
    bytes
}

#[repr(align(64))]
pub struct Window {
    pub words: [AtomicU32; 2 * REGION / 4],
    rung: [AtomicBool; 2],
}

impl Window {
    /// A window full of garbage.
    pub fn new(seed: u64) -> &'static Self {
        let mut rng = Rng::with_seed(seed);
        leak(Self { words: std::array::from_fn(|_| rng.u32(..).into()), rung: Default::default() })
    }

    pub fn area(&self) -> Area {
        Area { start: self.words.as_ptr().expose_provenance() as u64, size: 2 * REGION as u64 }
    }

    pub fn bell(&'static self, side: usize) -> Bell {
        Bell { own: &self.rung[side], peer: &self.rung[1 - side] }
    }

    pub fn builder(&'static self, side: usize, geometry: Geometry) -> Builder<4, Device, Bell> {
        let placement = Placement::split(self.area(), [Half::First, Half::Second][side]);
        // SAFETY: the window is leaked, and each test has one live side for each half.
        unsafe { Builder::new(placement, geometry) }.doorbell(self.bell(side))
    }

    pub fn plain(&'static self, side: usize, geometry: Geometry) -> Plain {
        self.builder(side, geometry).plain().unwrap()
    }

    pub fn endpoint(&'static self, side: usize, geometry: Geometry) -> Endpoint {
        endpoint(self.builder(side, geometry))
    }

    /// The word at an offset in a side's region.
    pub fn word(&self, side: usize, at: usize) -> &AtomicU32 {
        &self.words[(side * REGION + at) / 4]
    }

    pub fn snapshot(&self) -> Vec<u32> {
        self.words.iter().map(|word| word.load(SeqCst)).collect()
    }
}

pub fn endpoint<K: Kind, D: Doorbell, E: Engine, L: Lock>(
    link: Builder<4, K, D, E>,
) -> transom_bare::Endpoint<'static, Port<4, K, D, E>, L> {
    let storage = leak(Storage::<_, 8, { CONFIG.store_entries(1, 0) }>::UNUSED);
    transom_bare::Endpoint::new([link], storage, CONFIG).unwrap()
}

#[derive(Clone, Copy)]
pub struct Bell {
    own: &'static AtomicBool,
    peer: &'static AtomicBool,
}

impl Bell {
    pub fn take(&self) -> bool {
        self.own.swap(false, SeqCst)
    }
}

impl Doorbell for Bell {
    fn ring(&self) {
        self.peer.store(true, SeqCst);
    }

    fn wait(&self) {
        std::thread::yield_now();
    }

    fn wake(&self) {
        self.own.store(true, SeqCst);
    }
}

/// Repeats `turn` until it gives something.
#[track_caller]
pub fn until<T>(turn: impl FnMut() -> Option<T>) -> T {
    std::iter::repeat_with(turn).take(TURNS).flatten().next().expect("nothing came of it")
}

pub fn done<T>(step: Step<T>) -> Option<Result<T, PlainError>> {
    match step {
        Step::Done(result) => Some(result),
        Step::Again | Step::Wait => None,
    }
}

/// Brings two endpoints up, and returns each one's name for the other.
pub fn join<E: Engine>(sides: &[Endpoint<Device, E>; 2]) -> [PeerId; 2] {
    until(|| match sides.each_ref().map(|side| (side.progress(), side.status(0))) {
        [(_, Some(Status::Up(a))), (_, Some(Status::Up(b)))] => Some([a, b]),
        _ => None,
    })
}

/// A posted operation with its buffer, which is never freed.
pub struct Posted {
    pub op: OpId,
    buffer: *mut [u8],
}

impl Posted {
    pub fn new(
        buffer: &'static mut [u8],
        post: impl FnOnce(Spans) -> Result<OpId, Error>,
    ) -> Result<Self, Error> {
        let buffer = from_mut(buffer);
        // SAFETY: the buffer lives for ever, and `bytes` is called once the operation is over.
        Ok(Self { op: post(unsafe { Spans::one(buffer) })?, buffer })
    }

    pub fn recv<K: Kind, E: Engine>(side: &Endpoint<K, E>, filter: Filter, len: usize) -> Self {
        Self::new(vec![0; len].leak(), |spans| side.post_recv(filter, spans)).unwrap()
    }

    /// The buffer of an operation that is over.
    pub fn bytes(self) -> &'static mut [u8] {
        // SAFETY: this was the only pointer but the operation's.
        unsafe { &mut *self.buffer }
    }

    /// Runs both sides until the operation, which is the first one's, is over.
    pub fn finish<E: Engine>(&self, sides: [&Endpoint<Device, E>; 2]) -> Result<Message, Error> {
        until(|| {
            sides.iter().for_each(|side| _ = side.progress());
            sides[0].take_result(self.op)
        })
    }
}
