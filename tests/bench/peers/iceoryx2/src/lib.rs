//! Publish and subscribe, behind the functions of `../peer.h`, whose rules are their safety contract.

#![allow(clippy::missing_safety_doc)]

use std::cell::UnsafeCell;
use std::collections::HashMap;
use std::ffi::c_int;
use std::ptr::copy_nonoverlapping;

use iceoryx2::port::publisher::Publisher;
use iceoryx2::port::subscriber::Subscriber;
use iceoryx2::prelude::*;

const SWAP_SIZE: usize = 4096;

type Swap = unsafe extern "C" fn(*const u8, usize, *mut u8);

/// A service for each direction, with samples of one size.
struct Ports {
    size: usize,
    publisher: Publisher<ipc::Service, [u8], ()>,
    subscriber: Subscriber<ipc::Service, [u8], ()>,
}

struct Driver {
    current: Option<Ports>,
    others: HashMap<usize, Ports>,
    node: Node<ipc::Service>,
    /// This process's id and the other's, which name the services.
    ids: [u32; 2],
    swap: Swap,
}

struct Global(UnsafeCell<Option<Driver>>);

// SAFETY: only one thread calls the driver.
unsafe impl Sync for Global {}

static DRIVER: Global = Global(UnsafeCell::new(None));

fn global() -> &'static mut Option<Driver> {
    // SAFETY: each function takes this once, and none calls another.
    unsafe { &mut *DRIVER.0.get() }
}

fn ports() -> &'static Ports {
    global().as_ref().and_then(|driver| driver.current.as_ref()).expect("no size is prepared")
}

/// Meets the other process, and returns its id.
fn meet(swap: Swap) -> u32 {
    let (own, mut other) = (std::process::id().to_ne_bytes(), [0; SWAP_SIZE]);
    // SAFETY: both buffers are as long as they must be.
    unsafe { swap(own.as_ptr(), own.len(), other.as_mut_ptr()) };
    u32::from_ne_bytes(*other.first_chunk().unwrap())
}

impl Driver {
    fn create(&self, size: usize, window: usize) -> Ports {
        let [outbound, inbound] = self.ids.map(|id| {
            let name = format!("transom-compare/{id}/{size}");
            let service = self.node.service_builder(&name.as_str().try_into().unwrap());
            // A whole window fits, so a publisher never enters its wait, which sleeps.
            service
                .publish_subscribe::<[u8]>()
                .payload_alignment(Alignment::new(if size < 256 { 8 } else { 64 }).unwrap())
                .subscriber_max_buffer_size(window)
                .subscriber_max_borrowed_samples(1)
                .enable_safe_overflow(false)
                .history_size(0)
                .max_publishers(1)
                .max_subscribers(1)
                .open_or_create()
                .unwrap()
        });
        let subscriber = inbound.subscriber_builder().create().unwrap();
        meet(self.swap);
        let publisher =
            outbound.publisher_builder().initial_max_slice_len(size).max_loaned_samples(1);
        let ports = Ports { size, publisher: publisher.create().unwrap(), subscriber };
        meet(self.swap);
        ports
    }
}

#[unsafe(no_mangle)]
pub extern "C" fn peer_open(_side: c_int, swap: Swap) {
    set_log_level(LogLevel::Error);
    let node = NodeBuilder::new().signal_handling_mode(SignalHandlingMode::Disabled);
    let (node, ids) = (node.create().unwrap(), [std::process::id(), meet(swap)]);
    *global() = Some(Driver { current: None, others: HashMap::new(), node, ids, swap });
}

#[unsafe(no_mangle)]
pub extern "C" fn peer_close() {
    *global() = None;
}

#[unsafe(no_mangle)]
pub extern "C" fn peer_progress() {}

#[unsafe(no_mangle)]
pub extern "C" fn peer_prepare(size: usize, window: usize) {
    let driver = global().as_mut().expect("the driver is not open");
    driver.others.extend(driver.current.take().map(|ports| (ports.size, ports)));
    driver.current = driver.others.remove(&size).or_else(|| Some(driver.create(size, window)));
}

#[inline(always)]
fn send(len: usize, fill: impl FnOnce(*mut u8)) {
    let mut sample = ports().publisher.loan_slice_uninit(len).unwrap();
    fill(sample.payload_mut().as_mut_ptr().cast());
    // SAFETY: shared memory is never uninitialised, whatever `fill` left out.
    assert_eq!(unsafe { sample.assume_init() }.send().unwrap(), 1);
}

#[inline(always)]
fn recv(len: usize, read: impl FnOnce(*const u8)) {
    let subscriber = &ports().subscriber;
    loop {
        if let Some(sample) = subscriber.receive().unwrap() {
            assert_eq!(sample.len(), len);
            return read(sample.as_ptr());
        }
    }
}

#[inline(always)]
unsafe fn copy_ends(from: *const u8, to: *mut u8, len: usize) {
    for at in [0, len - 8] {
        // SAFETY: both have `len` bytes, which are at least 8.
        unsafe { copy_nonoverlapping(from.add(at), to.add(at), 8) };
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn peer_send(message: *const u8, len: usize) {
    // SAFETY: the sample and the message have `len` bytes.
    send(len, |sample| unsafe { copy_nonoverlapping(message, sample, len) });
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn peer_recv(buffer: *mut u8, len: usize) {
    // SAFETY: the sample and the buffer have `len` bytes.
    recv(len, |sample| unsafe { copy_nonoverlapping(sample, buffer, len) });
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn peer_send_view(message: *const u8, len: usize) {
    // SAFETY: as in `peer_send`.
    send(len, |sample| unsafe { copy_ends(message, sample, len) });
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn peer_recv_view(buffer: *mut u8, len: usize) {
    // SAFETY: as in `peer_recv`.
    recv(len, |sample| unsafe { copy_ends(sample, buffer, len) });
}
