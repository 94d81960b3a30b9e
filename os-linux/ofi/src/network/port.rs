//! Endpoints of the network provider, with a fabric, a domain, a vector and a queue of their own.
//!
//! A receive that has begun cannot be cancelled: only closing its endpoint takes the buffer back. So
//! receives into the program's buffers have an endpoint apart, the *bulk endpoint*, which is replaced
//! when a peer stops in the middle of one.

use std::ffi::{CStr, c_int, c_void};
use std::mem::{MaybeUninit, zeroed};
use std::os::fd::BorrowedFd;
use std::ptr::{NonNull, null, null_mut};

use libc::iovec;
use slab::Slab;

use super::packet::{MAX_PACKET, WINDOW};
use crate::abi::*;
use crate::error::{Code, Result, require};
use crate::library::{NAME, describe, library, log, new_info};
use crate::settings::settings;

/// Has `fi_getinfo` look at the providers that `FI_PROVIDER` rules out, as libfabric's own layered
/// providers do. `FI_PROVIDER=transom` would otherwise hide the network.
const HIDDEN: u64 = 1 << 60;
/// The records that are passed here are those of this version.
const API: u32 = version(1, 17);

/// Calls an entry of an object's table, which every provider fills.
macro_rules! call {
    ($object:expr, $($table:ident).+ => $entry:ident($($argument:expr),*)) => {
        (*(*$object).$($table).+).$entry.expect("a table is complete")($object.cast(), $($argument),*)
    };
}

fn status(code: isize) -> Result {
    if code < 0 { Err(Code(-code as c_int)) } else { Ok(()) }
}

fn step(doing: &str, code: c_int) -> Result<(), String> {
    match code {
        0 => Ok(()),
        _ => Err(format!("the network provider cannot {doing}: {}", describe(-code))),
    }
}

struct Info(*mut fi_info);

impl Drop for Info {
    fn drop(&mut self) {
        // SAFETY: libfabric has made it, and its strings come from `malloc`.
        unsafe { (library().freeinfo)(self.0) }
    }
}

impl Info {
    /// The offer of the provider itself, if there is one, and not that of a layer on top of it.
    fn best(&self) -> *mut fi_info {
        // SAFETY: libfabric has made this list, and has named the provider of each offer.
        unsafe {
            let mut offers = std::iter::successors(self.0.as_ref(), |it| it.next.as_ref());
            let plain = offers.find(|it| {
                Some(CStr::from_ptr((*it.fabric_attr).prov_name)) == settings().network.as_deref()
            });
            plain.map_or(self.0, |it| std::ptr::from_ref(it).cast_mut())
        }
    }
    fn ask(provider: &CStr, caps: u64) -> Option<Self> {
        let (hints, mut found) = (Self(new_info()), null_mut());
        // SAFETY: the hints have all their records.
        unsafe {
            let it = hints.0.as_mut()?;
            (it.caps, it.mode) = (caps, FI_CONTEXT | FI_CONTEXT2);
            ((*it.tx_attr).msg_order, (*it.rx_attr).msg_order) = (FI_ORDER_SAS, FI_ORDER_SAS);
            ((*it.ep_attr).type_, (*it.ep_attr).max_msg_size) = (FI_EP_RDM, MAX_PACKET);
            (*it.fabric_attr).prov_name = libc::strdup(provider.as_ptr());
            let domain = &mut *it.domain_attr;
            (domain.threading, domain.resource_mgmt) = (FI_THREAD_DOMAIN, FI_RM_ENABLED);
            domain.mr_mode = FI_MR_VIRT_ADDR | FI_MR_ALLOCATED | FI_MR_PROV_KEY;
            domain.name =
                settings().interface.as_ref().map_or(null_mut(), |it| libc::strdup(it.as_ptr()));
            let code = (library().getinfo)(API, null(), null(), HIDDEN, hints.0, &mut found);
            (code == 0).then(|| Self(found))
        }
    }

    fn find() -> Result<Self, String> {
        let provider = settings().network.as_deref().unwrap_or_default();
        let ask = |caps| (provider != NAME).then(|| Self::ask(provider, caps)).flatten();
        ask(FI_MSG | FI_TAGGED).or_else(|| ask(FI_MSG)).ok_or_else(|| {
            let place = settings().interface.as_ref().map(|it| format!(" on FI_TRANSOM_INTERFACE {it:?}"));
            format!("FI_TRANSOM_NETWORK is {provider:?}, but no other provider of that name has RDM endpoints{}", place.unwrap_or_default())
        })
    }
}

/// Fails unless the network provider is there.
pub fn check() -> Result<(), String> {
    Info::find().map(drop)
}

/// An operation that the provider has. It starts with the room that `FI_CONTEXT2` promises.
#[repr(C)]
struct Post<T> {
    room: [usize; 8],
    index: usize,
    endpoint: *mut fid_ep,
    purpose: T,
}

struct Bulk {
    endpoint: *mut fid_ep,
    name: Vec<u8>,
    stage: Stage,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Stage {
    Open,
    /// It gets no new receives.
    Retired,
    /// Nor has it any that is still wanted. The last senders have a moment to hear of their success.
    Drained,
}

/// Each operation keeps a `T`, which comes back with its completion.
pub struct Port<T> {
    /// All its objects, in the order of opening.
    objects: Vec<*mut fid>,
    fabric: *mut fid_fabric,
    domain: *mut fid_domain,
    vector: *mut fid_av,
    queue: *mut fid_cq,
    endpoint: *mut fid_ep,
    /// Only the last can be open.
    bulk: Vec<Bulk>,
    /// The queue's descriptor, if anybody may sleep on it.
    wait: Option<c_int>,
    posts: Slab<NonNull<Post<T>>>,
    /// The boxes of some that have ended.
    #[allow(clippy::vec_box)] // Their memory is what is kept.
    spare: Vec<Box<MaybeUninit<Post<T>>>>,
    pub inject_size: usize,
    /// The longest tagged transfer: 0 if there are none.
    pub bulk_limit: usize,
    /// Whether one send can have two buffers.
    pub gathers: bool,
    info: Info,
}

/// What is handed to the provider.
pub enum Transfer {
    Send(fi_addr_t, [*const [u8]; 2]),
    Receive(*mut [u8]),
    TaggedSend(fi_addr_t, u64, *const [u8]),
    TaggedReceive(u64, *mut [u8]),
}

impl<T> Port<T> {
    pub fn open(sleeps: bool) -> Result<Self, String> {
        let info = Info::find()?;
        // SAFETY: libfabric has filled all the records.
        let (caps, tx, ep) = unsafe {
            let best = &*info.best();
            (best.caps, &*best.tx_attr, &*best.ep_attr)
        };
        let mut port = Self {
            objects: Vec::new(),
            fabric: null_mut(),
            domain: null_mut(),
            vector: null_mut(),
            queue: null_mut(),
            endpoint: null_mut(),
            bulk: Vec::new(),
            wait: None,
            posts: Slab::new(),
            spare: Vec::new(),
            inject_size: tx.inject_size,
            bulk_limit: if caps & FI_TAGGED == 0 {
                0
            } else {
                ep.max_msg_size.min(settings().bulk_limit)
            },
            gathers: tx.iov_limit >= 2,
            info,
        };
        port.open_objects(sleeps).map(|()| port)
    }

    fn open_objects(&mut self, sleeps: bool) -> Result<(), String> {
        let (info, none) = (self.info.best(), null_mut());
        // SAFETY: each call is as its manual says, and zeros make an attribute record.
        unsafe {
            let mut domain: *mut fid_domain = null_mut();
            // A layered provider looks for its lower half anew, and without `HIDDEN`.
            let code = (library().fabric)((*info).fabric_attr, &mut self.fabric, none);
            step("open its fabric (is it missing from FI_PROVIDER?)", code)?;
            self.objects.push(self.fabric.cast());
            step("open its domain", call!(self.fabric, ops => domain(info, &mut domain, none)))?;
            self.objects.push(domain.cast());
            self.domain = domain;
            let mut attr = fi_av_attr { type_: FI_AV_TABLE, ..zeroed() };
            step(
                "open a vector",
                call!(domain, ops => av_open(&mut attr, &mut self.vector, none)),
            )?;
            self.objects.push(self.vector.cast());
            let wait_obj = if sleeps { FI_WAIT_FD } else { FI_WAIT_NONE };
            let mut attr = fi_cq_attr { format: FI_CQ_FORMAT_MSG, wait_obj, ..zeroed() };
            step("open a queue", call!(domain, ops => cq_open(&mut attr, &mut self.queue, none)))?;
            self.objects.push(self.queue.cast());
            self.endpoint = self.open_endpoint()?;
            self.objects.push(self.endpoint.cast());
            if sleeps {
                let fd = std::ptr::from_mut(self.wait.insert(-1)).cast();
                step("give a descriptor", call!(self.queue, fid.ops => control(FI_GETWAIT, fd)))?;
            }
        }
        Ok(())
    }

    fn open_endpoint(&self) -> Result<*mut fid_ep, String> {
        let (info, none, mut ep) = (self.info.best(), null_mut(), null_mut::<fid_ep>());
        // SAFETY: the domain, the vector and the queue are open, and each call is as its manual says.
        unsafe {
            step("open an endpoint", call!(self.domain, ops => endpoint(info, &mut ep, none)))?;
            let prepare = || {
                step("bind the vector", call!(ep, fid.ops => bind(self.vector.cast(), 0)))?;
                let both = FI_TRANSMIT | FI_RECV;
                step("bind the queue", call!(ep, fid.ops => bind(self.queue.cast(), both)))?;
                step("enable the endpoint", call!(ep, fid.ops => control(FI_ENABLE, none)))
            };
            prepare().map(|()| ep).inspect_err(|_| _ = call!(ep, fid.ops => close()))
        }
    }

    fn name_of(&self, endpoint: *mut fid_ep) -> Result<Vec<u8>> {
        let (mut name, mut len) = ([0u8; 256], 256);
        // SAFETY: it is one of this port's, and the room is as stated.
        let code = unsafe { call!(endpoint, cm => getname(name.as_mut_ptr().cast(), &mut len)) };
        status(code as isize)?;
        Ok(name[..len].into())
    }

    pub fn name(&self) -> Result<Vec<u8>> {
        self.name_of(self.endpoint)
    }

    /// The name of the endpoint that gets the next tagged receive. It opens one if it must.
    pub fn bulk_name(&mut self) -> Option<Vec<u8>> {
        if self.bulk.last().is_none_or(|it| it.stage != Stage::Open) {
            let endpoint = self.open_endpoint().map_err(|why| log(FI_LOG_WARN, why)).ok()?;
            let name = self.name_of(endpoint).unwrap_or_default();
            let stage = if name.is_empty() { Stage::Drained } else { Stage::Open };
            self.bulk.push(Bulk { endpoint, name, stage });
        }
        self.bulk.last().filter(|it| it.stage == Stage::Open).map(|it| it.name.clone())
    }

    pub fn insert(&mut self, name: &[u8]) -> Result<fi_addr_t> {
        // After a socket address of another family, libfabric's vector would refuse all good ones.
        // SAFETY: libfabric has filled the record.
        let format = unsafe { (*self.info.best()).addr_format } as c_int;
        let is_socket = (FI_SOCKADDR..=FI_SOCKADDR_IB).contains(&format);
        require(!is_socket || name.get(..2) == self.name()?.get(..2), FI_EHOSTUNREACH)?;
        // The provider reads as many bytes as its own names have, whatever this one has.
        let (mut padded, mut addr) = ([0u64; 32], FI_ADDR_NOTAVAIL);
        let room = zerocopy::IntoBytes::as_mut_bytes(&mut padded).get_mut(..name.len());
        room.ok_or(Code(FI_EINVAL))?.copy_from_slice(name);
        // SAFETY: the vector is open, and both arrays have one element.
        let count = unsafe {
            call!(self.vector, ops => insert(padded.as_ptr().cast(), 1, &mut addr, 0, null_mut()))
        };
        if count == 1 { Ok(addr) } else { Err(Code(FI_EHOSTUNREACH)) }
    }

    #[inline(always)]
    pub fn inject(&mut self, to: fi_addr_t, bytes: &[u8]) -> Result {
        // SAFETY: the endpoint is open, and has done with the bytes when this returns.
        status(unsafe {
            call!(self.endpoint, msg => inject(bytes.as_ptr().cast(), bytes.len(), to))
        })
    }

    /// A tagged receive needs a [`bulk_name`](Self::bulk_name) first.
    ///
    /// # Safety
    /// The buffers last until `purpose` comes back, or the port is dropped.
    pub unsafe fn post(&mut self, transfer: Transfer, purpose: T) -> Result<(), (Code, T)> {
        let ep = match (&transfer, self.bulk.last()) {
            (Transfer::TaggedReceive(..), Some(bulk)) => bulk.endpoint,
            _ => self.endpoint,
        };
        let post = Post { room: [0; _], index: self.posts.vacant_key(), endpoint: ep, purpose };
        let post = NonNull::from(Box::leak(Box::write(
            self.spare.pop().unwrap_or_else(Box::new_uninit),
            post,
        )));
        let (context, any) = (post.as_ptr().cast::<c_void>(), FI_ADDR_UNSPEC);
        // SAFETY: the endpoint is open, and the caller vouches for the buffers.
        let code = unsafe {
            match transfer {
                Transfer::Send(to, parts) => {
                    let list =
                        parts.map(|it| iovec { iov_base: it.cast_mut().cast(), iov_len: it.len() });
                    let count = if parts[1].is_empty() { 1 } else { 2 };
                    call!(ep, msg => sendv(list.as_ptr(), null_mut(), count, to, context))
                }
                Transfer::Receive(room) => {
                    call!(ep, msg => recv(room.cast(), room.len(), null_mut(), any, context))
                }
                Transfer::TaggedSend(to, tag, bytes) => {
                    call!(ep, tagged => send(bytes.cast(), bytes.len(), null_mut(), to, tag, context))
                }
                Transfer::TaggedReceive(tag, room) => {
                    call!(ep, tagged => recv(room.cast(), room.len(), null_mut(), any, tag, 0, context))
                }
            }
        };
        match status(code) {
            Ok(()) => {
                self.posts.insert(post);
                Ok(())
            }
            // SAFETY: it came from a box, and the provider has not kept it.
            Err(code) => Err((code, unsafe { Box::from_raw(post.as_ptr()) }.purpose)),
        }
    }

    /// Asks for operations to end early. They complete either way. They are found by their purpose, since
    /// one that `poll` has returned may not have been handled yet.
    pub fn cancel(&mut self, is_it: impl Fn(&T) -> bool) {
        for (_, post) in &self.posts {
            // SAFETY: the endpoint is open and has this context, of which the provider uses only the room.
            unsafe {
                if is_it(&(*post.as_ptr()).purpose) {
                    call!((*post.as_ptr()).endpoint, ops => cancel(post.as_ptr().cast()));
                }
            }
        }
    }

    /// Takes one step towards ending the tagged receives that are `lost`, without harm to any other.
    /// Call it at intervals. What has ended is added to `done`.
    pub fn reclaim(&mut self, lost: impl Fn(&T) -> bool, done: &mut Vec<(T, Result<usize>)>) {
        // libfabric 1's layered tcp crashes if an endpoint closes in the middle of a receive.
        if library().version < version(2, 0) {
            return;
        }
        for mut bulk in std::mem::take(&mut self.bulk) {
            let has = |is_lost| self.posts_of(bulk.endpoint).any(|(_, it)| lost(it) == is_lost);
            bulk.stage = match bulk.stage {
                Stage::Open if has(true) => Stage::Retired,
                Stage::Retired if !has(false) => Stage::Drained,
                Stage::Drained if self.close_bulk(&bulk, done) => continue,
                stage => stage,
            };
            self.bulk.push(bulk);
        }
    }

    /// The operations that an endpoint has, each with its index.
    fn posts_of(&self, endpoint: *mut fid_ep) -> impl Iterator<Item = (usize, &T)> {
        // SAFETY: each lasts while it is in the table, and the provider uses only its room.
        self.posts.iter().filter_map(move |(index, post)| unsafe {
            ((*post.as_ptr()).endpoint == endpoint).then(|| (index, &(*post.as_ptr()).purpose))
        })
    }

    fn close_bulk(&mut self, bulk: &Bulk, done: &mut Vec<(T, Result<usize>)>) -> bool {
        // SAFETY: it is open, and is forgotten after a success.
        if unsafe { call!(bulk.endpoint, fid.ops => close()) } != 0 {
            return false;
        }
        // A provider may report what it has dropped, but need not.
        while self.poll(done) {}
        let dropped: Vec<_> = self.posts_of(bulk.endpoint).map(|(index, _)| index).collect();
        for index in dropped {
            // SAFETY: it came from a box, and neither an endpoint nor the queue has it.
            let post = unsafe { Box::from_raw(self.posts.remove(index).as_ptr()) };
            done.push((post.purpose, Err(Code(FI_ECANCELED))));
        }
        true
    }

    /// Makes progress, and adds the operations that have ended to `done`, each with its length.
    /// Returns whether the queue has had any entry.
    #[inline(always)]
    pub fn poll(&mut self, done: &mut Vec<(T, Result<usize>)>) -> bool {
        const BATCH: usize = 16;
        let mut entries = [const { MaybeUninit::<fi_cq_msg_entry>::uninit() }; BATCH];
        // SAFETY: the queue is open, and writes as many entries as it says. Zeros make an error's.
        unsafe {
            let count = call!(self.queue, ops => read(entries.as_mut_ptr().cast(), BATCH));
            for entry in entries[..count.max(0) as usize].iter().map(|it| it.assume_init_ref()) {
                done.extend(self.take_back(entry.op_context).zip(Some(Ok(entry.len))));
            }
            if count == -FI_EAVAIL as isize {
                let fi_cq_err_entry_2 { entry, .. } = &mut zeroed();
                if call!(self.queue, ops => readerr(entry, 0)) == 1 {
                    let result = Err(Code(entry.err.abs()));
                    done.extend(self.take_back(entry.op_context).zip(Some(result)));
                    return true;
                }
            }
            count > 0
        }
    }

    /// # Safety
    /// The provider has just returned this context. Only an inject has none.
    unsafe fn take_back(&mut self, context: *mut c_void) -> Option<T> {
        // SAFETY: each is a post of ours, which came from a box and returns once.
        let (post, room) = unsafe {
            let room =
                Box::<MaybeUninit<Post<T>>>::from_raw(NonNull::new(context)?.cast().as_ptr());
            (room.assume_init_read(), room)
        };
        self.posts.remove(post.index);
        self.spare.extend((self.spare.len() < WINDOW as usize).then_some(room));
        Some(post.purpose)
    }

    pub fn descriptor(&self) -> Option<BorrowedFd<'_>> {
        // SAFETY: it lasts as long as the queue.
        self.wait.map(|fd| unsafe { BorrowedFd::borrow_raw(fd) })
    }

    /// Whether the descriptor will become readable with any news.
    pub fn arm(&mut self) -> bool {
        let mut queue = self.queue.cast();
        // SAFETY: both objects are open.
        self.wait.is_some() && unsafe { call!(self.fabric, ops => trywait(&mut queue, 1)) } == 0
    }
}

impl<T> Drop for Port<T> {
    fn drop(&mut self) {
        // SAFETY: each object is closed after those that use it, and the posts are ours again then.
        unsafe {
            self.bulk.iter().for_each(|it| _ = call!(it.endpoint, fid.ops => close()));
            self.objects.iter().rev().for_each(|&object| _ = call!(object, ops => close()));
            self.posts.drain().for_each(|post| drop(Box::from_raw(post.as_ptr())));
        }
    }
}
