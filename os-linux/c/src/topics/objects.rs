//! What the ids of members and samples stand for.
//!
//! An id is a place in a table and a generation. Places never move, and each
//! has a lock of its own, so threads that share no object share nothing on the data path.

use std::cell::RefCell;
use std::sync::atomic::{AtomicU32, AtomicU64, Ordering::Relaxed};
use std::sync::{Mutex, MutexGuard, OnceLock, PoisonError, TryLockError};

use transom_c_core::{Failure, status};
use transom_topics::{Client, Error, Publisher, Request, Sample, Server, Subscriber};

use crate::failure::{record, status_of};

pub type Member = u64;
pub type SampleId = u64;

pub enum Object {
    Publisher(Box<Publisher>),
    Subscriber(Box<Subscriber>),
    Client(Box<Client>),
    Server(Box<Server>),
    Sample(Sample),
    Request(Request),
}

#[derive(Default)]
#[repr(align(128))]
struct Place {
    /// The object's id, or 0. It changes under the lock but is read before it, so that a stale id
    /// does not lock the place against its successor's calls.
    id: AtomicU64,
    contents: Mutex<Contents>,
}

#[derive(Default)]
struct Contents {
    generation: u32,
    /// The value of `FORKS` in the process that made the object.
    forks: u32,
    object: Option<Object>,
}

const PAGE: usize = 64;
const PAGES: usize = 16 << 10;

static TABLE: [OnceLock<Box<[Place]>>; PAGES] = [const { OnceLock::new() }; PAGES];
/// The free places that no thread keeps, and how many places have ever been used.
static FREE: Mutex<(Vec<u32>, u32)> = Mutex::new((Vec::new(), 0));
static FORKS: AtomicU32 = AtomicU32::new(0);

/// Up to a page of free places that a thread keeps for itself.
struct Spares(Vec<u32>);

impl Drop for Spares {
    fn drop(&mut self) {
        free().0.append(&mut self.0);
    }
}

thread_local! {
    static SPARES: RefCell<Spares> = const { RefCell::new(Spares(Vec::new())) };
}

fn free() -> MutexGuard<'static, (Vec<u32>, u32)> {
    FREE.lock().unwrap_or_else(PoisonError::into_inner)
}

extern "C" fn count_fork() {
    FORKS.fetch_add(1, Relaxed);
}

fn new_index() -> Option<u32> {
    let (spares, used) = &mut *free();
    if *used == 0 {
        // SAFETY: the hook only changes an atomic, as a forked child may.
        unsafe { libc::pthread_atfork(None, None, Some(count_fork)) };
    }
    spares.pop().or_else(|| {
        let page = TABLE.get(*used as usize / PAGE)?;
        page.get_or_init(|| (0..PAGE).map(|_| Place::default()).collect());
        Some(std::mem::replace(used, *used + 1))
    })
}

fn place(index: u32) -> Option<&'static Place> {
    TABLE.get(index as usize / PAGE)?.get()?.get(index as usize % PAGE)
}

/// Keeps an object, and shows it to `then` where it now lies, with its id.
pub fn keep(object: Object, then: impl FnOnce(&Object, u64)) -> Result<(), Failure> {
    let spare = SPARES.try_with(|spares| spares.borrow_mut().0.pop()).ok().flatten();
    let found = spare.or_else(new_index).and_then(|index| Some((index, place(index)?)));
    let why = "1048576 members and samples are open";
    let (index, place) = found.ok_or(Failure::because(status::TOO_MANY_ENDPOINTS, why))?;
    let mut contents = place.contents.lock().unwrap_or_else(PoisonError::into_inner);
    contents.generation = contents.generation.wrapping_add(1).max(1);
    contents.forks = FORKS.load(Relaxed);
    let id = u64::from(contents.generation) << 32 | u64::from(index);
    place.id.store(id, Relaxed);
    then(contents.object.insert(object), id);
    Ok(())
}

pub const UNKNOWN: Failure =
    Failure::because(status::UNKNOWN_ENDPOINT, "the id names nothing of this kind");

/// An object, which no other call can use meanwhile.
pub struct Found {
    place: &'static Place,
    contents: MutexGuard<'static, Contents>,
}

impl Found {
    /// An object that a call has panicked on, or that is the parent process's, is found too.
    pub fn to_end(id: u64) -> Result<Self, Failure> {
        let is_it = |place: &&Place| id != 0 && place.id.load(Relaxed) == id;
        let place = place(id as u32).filter(is_it).ok_or(UNKNOWN)?;
        let contents = match place.contents.try_lock() {
            Ok(contents) => contents,
            Err(TryLockError::Poisoned(contents)) => contents.into_inner(),
            Err(TryLockError::WouldBlock) => return Err(status::IN_USE.into()),
        };
        // Another thread may have ended it in between.
        is_it(&place).then_some(Self { place, contents }).ok_or(UNKNOWN)
    }

    pub fn new(id: u64) -> Result<Self, Failure> {
        let found = Self::to_end(id)?;
        if found.is_inherited() {
            Err(Failure::because(status::UNKNOWN_ENDPOINT, "the id is the parent process's"))
        } else if found.place.contents.is_poisoned() {
            Err(Failure::because(status::PANICKED, "an earlier call on this id panicked"))
        } else {
            Ok(found)
        }
    }

    pub fn is_inherited(&self) -> bool {
        self.contents.forks != FORKS.load(Relaxed)
    }

    pub fn get(&mut self) -> &mut Object {
        self.contents.object.as_mut().expect("it was found")
    }

    /// Ends the id.
    pub fn take(mut self) -> Object {
        let object = self.contents.object.take().expect("it was found");
        let index = self.place.id.load(Relaxed) as u32;
        self.place.id.store(0, Relaxed);
        self.place.contents.clear_poison();
        drop(self);
        let kept = SPARES.try_with(|spares| {
            let Spares(spares) = &mut *spares.borrow_mut();
            (spares.len() < PAGE).then(|| spares.push(index))
        });
        if kept != Ok(Some(())) {
            free().0.push(index);
        }
        object
    }
}

pub fn failure(error: Error) -> Failure {
    let status = match &error {
        Error::WouldBlock => return status::WOULD_BLOCK.into(),
        Error::TimedOut => return status::TIMED_OUT.into(),
        Error::Mismatch { .. } => status::MISMATCH,
        Error::TooLong(_) => status::OVER_LIMIT,
        Error::WrongLength { .. } => status::BAD_ARGUMENT,
        Error::Absent(_) => status::ABSENT,
        Error::ServerGone => status::PEER_GONE,
        Error::Unanswered => status::ABORTED,
        Error::TooManyCalls(_) => status::TOO_MANY_OPERATIONS,
        Error::UnknownCall => status::UNKNOWN_OPERATION,
        Error::Full { .. } => status::TOO_MANY_PEERS,
        Error::Setup(error) => status_of(error),
        _ => status::FAILED,
    };
    let failure = record(status, &error);
    if let Error::Setup(error) = &error {
        crate::failure::set_errno(error);
    }
    failure
}
