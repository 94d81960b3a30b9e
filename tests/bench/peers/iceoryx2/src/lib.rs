//! Publish and subscribe, behind the functions of `../peer.h`, whose rules are their safety contract.

#![allow(clippy::missing_safety_doc)]

use std::cell::Cell;
use std::ffi::{CStr, c_char};
use std::ptr::copy_nonoverlapping;

use iceoryx2::port::publisher::Publisher;
use iceoryx2::port::subscriber::Subscriber;
use iceoryx2::prelude::*;
use iceoryx2::service::port_factory::{PortFactory as _, publish_subscribe::PortFactory};

thread_local! {
    /// All ports share a node. Beside it is how many there have been.
    static NODE: Cell<(Option<Node<ipc::Service>>, usize)> = const { Cell::new((None, 0)) };
}

#[repr(C)]
#[derive(Clone, Copy)]
pub struct Plan {
    size: usize,
    sends: usize,
    links: usize,
    backlog: usize,
    rank: usize,
}

/// It subscribes to a service of its own, and publishes to each linked port's.
pub struct Port {
    plan: Plan,
    subscriber: Subscriber<ipc::Service, [u8], ()>,
    publishers: Vec<Publisher<ipc::Service, [u8], ()>>,
}

/// The service with this name, or a new one.
fn service(name: Option<&str>, plan: Plan) -> PortFactory<ipc::Service, [u8], ()> {
    let (node, count) = NODE.take();
    let node = node.unwrap_or_else(|| {
        set_log_level(LogLevel::Error);
        NodeBuilder::new().signal_handling_mode(SignalHandlingMode::Disabled).create().unwrap()
    });
    let new = format!("transom-compare/{}/{count}", std::process::id());
    // All that can be under way fits, so a publisher never enters its wait, which sleeps.
    let service = node
        .service_builder(&name.unwrap_or(&new).try_into().unwrap())
        .publish_subscribe::<[u8]>()
        .payload_alignment(Alignment::new(if plan.size < 256 { 8 } else { 64 }).unwrap())
        .subscriber_max_buffer_size(plan.backlog)
        .subscriber_max_borrowed_samples(1)
        .enable_safe_overflow(false)
        .history_size(0)
        .max_nodes(plan.links + 1)
        .max_publishers(plan.links)
        .max_subscribers(1)
        .open_or_create();
    NODE.set((Some(node), count + 1));
    service.unwrap()
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn peer_open(plan: &Plan, address: *mut u8) -> Box<Port> {
    let service = service(None, *plan);
    let name = service.name().as_str();
    // SAFETY: an address has room for any service's name.
    unsafe { copy_nonoverlapping(name.as_ptr(), address, name.len()) };
    let subscriber = service.subscriber_builder().create().unwrap();
    Box::new(Port { plan: *plan, subscriber, publishers: Vec::new() })
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn peer_link(port: &mut Port, address: *const c_char) {
    // SAFETY: zeros follow the name.
    let service = service(unsafe { CStr::from_ptr(address) }.to_str().ok(), port.plan);
    let publisher = service.publisher_builder().initial_max_slice_len(port.plan.sends);
    port.publishers.push(publisher.max_loaned_samples(1).create().unwrap());
}

#[unsafe(no_mangle)]
pub extern "C" fn peer_close(_: Box<Port>) {}

#[unsafe(no_mangle)]
pub extern "C" fn peer_end() {
    NODE.take();
}

#[unsafe(no_mangle)]
pub extern "C" fn peer_progress(_: &Port) {}

impl Port {
    #[inline(always)]
    fn send(&self, link: usize, len: usize, fill: impl FnOnce(*mut u8)) {
        let mut sample = self.publishers[link].loan_slice_uninit(len).unwrap();
        fill(sample.payload_mut().as_mut_ptr().cast());
        // SAFETY: shared memory is never uninitialised, whatever `fill` left out.
        assert_eq!(unsafe { sample.assume_init() }.send().unwrap(), 1);
    }

    #[inline(always)]
    fn recv(&self, len: usize, read: impl FnOnce(*const u8)) {
        loop {
            if let Some(sample) = self.subscriber.receive().unwrap() {
                assert_eq!(sample.len(), len);
                return read(sample.as_ptr());
            }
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
pub unsafe extern "C" fn peer_send(port: &Port, link: usize, message: *const u8, len: usize) {
    // SAFETY: the sample and the message have `len` bytes.
    port.send(link, len, |sample| unsafe { copy_nonoverlapping(message, sample, len) });
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn peer_recv(port: &Port, buffer: *mut u8, len: usize) {
    // SAFETY: the sample and the buffer have `len` bytes.
    port.recv(len, |sample| unsafe { copy_nonoverlapping(sample, buffer, len) });
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn peer_send_view(port: &Port, link: usize, message: *const u8, len: usize) {
    // SAFETY: as in `peer_send`.
    port.send(link, len, |sample| unsafe { copy_ends(message, sample, len) });
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn peer_recv_view(port: &Port, buffer: *mut u8, len: usize) {
    // SAFETY: as in `peer_recv`.
    port.recv(len, |sample| unsafe { copy_ends(sample, buffer, len) });
}
