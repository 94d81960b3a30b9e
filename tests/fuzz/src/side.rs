//! An endpoint that makes the calls of a script, and keeps account of its operations.

#![allow(unsafe_code)]

use std::collections::BTreeMap;

use transom_core::endpoint::{
    Atomic, Endpoint, Error, Filter, Key, OpId, Options, PeerId, Rights, To, View,
};
use transom_core::layout::SegmentRef;
use transom_core::link::{self, Addresses, PoolEntry};
use transom_core::transfer::atomic::{NumberType, Operation};
use transom_core::transfer::{CopyEngine, Copying, Job, Limits, Spans};
use zerocopy::TryFromBytes;

use crate::memory::Region;
use crate::script::Script;

/// The most operations that a script may have open.
pub const OPEN: usize = 12;
const SEGMENT: u64 = 1;

/// The kinds of platform: Linux, firmware with every service, and firmware with none.
pub const HOST: u8 = 0;
pub const FULL: u8 = 1;
pub const LEAST: u8 = 2;

/// The peer has one segment, and its private memory is all sevens.
pub struct Port<const KIND: u8>(Region, Addresses);

impl<const KIND: u8> Port<KIND> {
    pub fn new() -> Self {
        // SAFETY: a port stays with its link.
        Self(Region::new(512), unsafe { Addresses::none() })
    }
}

impl<const KIND: u8> link::Port for Port<KIND> {
    type Memory = Region;
    type Pool = [PoolEntry; 4];
    const PROFILE: link::Profile = match link::Profile::host(&std::alloc::System) {
        host if KIND == HOST => host,
        host if KIND == FULL => link::Profile { compact: true, heap: None, ..host },
        _ => link::Profile::FIRMWARE,
    };

    fn ring(&mut self) {}

    fn addresses(&self) -> Option<&Addresses> {
        (KIND == HOST).then_some(&self.1)
    }

    fn addresses_mut(&mut self) -> Option<&mut Addresses> {
        (KIND == HOST).then_some(&mut self.1)
    }

    /// Not the address, so that a script always takes the same course.
    fn expose(&self, bytes: *const [u8]) -> Option<u64> {
        Some(bytes.len() as u64)
    }

    fn segment(&mut self, name: u64, _: bool) -> Option<&Region> {
        (name == SEGMENT).then_some(&self.0)
    }
}

// SAFETY: it writes only within its job, and has ended when `start` returns.
unsafe impl<const KIND: u8> CopyEngine for Port<KIND> {
    fn limits(&self, job: &Job) -> Option<Limits> {
        matches!(job, Job::Pull { .. }).then_some(Limits { align: 1, min: 1, max: 300 })
    }

    unsafe fn start(&mut self, job: Job, len: usize) -> Copying {
        let Job::Pull { from, to } = job else { unreachable!("it takes only pulls") };
        // SAFETY: the caller vouches for the buffer.
        unsafe { to.write_bytes(7, len) };
        match from {
            0..1200 => Copying::Done,
            1200..0x1_0000 => Copying::Declined,
            _ => Copying::BadAddress,
        }
    }
}

/// Each buffer is freed as soon as it may be, so that AddressSanitizer sees any later use.
pub struct Side<'s, const KIND: u8> {
    // Dropped before the buffers.
    pub endpoint: Endpoint<'s, Port<KIND>>,
    pub peer: PeerId,
    open: BTreeMap<usize, (OpId, Vec<u8>)>,
    views: Vec<View>,
    registered: Option<(Key, Vec<u8>)>,
}

/// # Safety
/// The buffer is kept, and left alone, for as long as the endpoint may use it.
pub unsafe fn spans(buffer: &mut [u8]) -> Spans {
    // SAFETY: the caller keeps it.
    unsafe { Spans::one(&raw mut *buffer) }
}

impl<'s, const KIND: u8> Side<'s, KIND> {
    pub fn new(endpoint: Endpoint<'s, Port<KIND>>, peer: PeerId) -> Self {
        let (open, views) = Default::default();
        let mut side = Self { endpoint, peer, open, views, registered: None };
        side.register(Rights::all());
        side
    }

    pub fn key(&self) -> Key {
        self.registered.as_ref().map_or(Key::from_alias(0), |it| it.0)
    }

    fn register(&mut self, rights: Rights) {
        if KIND == LEAST {
            return;
        }
        self.registered.take().inspect(|(key, _)| self.endpoint.withdraw(*key).unwrap());
        let mut memory = vec![0; 700];
        // SAFETY: it is kept until its key has been withdrawn.
        let key = self.endpoint.register(unsafe { spans(&mut memory) }, rights, None).unwrap();
        self.registered = Some((key, memory));
    }

    fn to(&self, script: &mut Script) -> To {
        let to = match script.below(3) {
            0 => self.peer.into(),
            1 => self.peer.tag(script.below(2) as u64),
            _ => self.peer.active(script.below(3) as u32, script.below(2) as u64),
        };
        match script.below(4) {
            0 => to.options(Options::DELIVERED),
            1 => to.data(1),
            _ => to,
        }
    }

    fn filter(&self, script: &mut Script) -> Filter {
        let any = Filter::ANY_TAG;
        script.pick(&[self.peer.into(), any, any.view(), Filter::tag(0), Filter::tag(1)])
    }

    fn post(
        &mut self,
        len: usize,
        post: impl FnOnce(&mut Endpoint<'s, Port<KIND>>, Spans) -> Result<OpId, Error>,
    ) {
        let mut buffer = vec![1; len];
        if self.open.len() + self.views.len() < OPEN
            // SAFETY: it is kept until its completion.
            && let Ok(op) = post(&mut self.endpoint, unsafe { spans(&mut buffer) })
        {
            assert!(self.open.insert(op.index(), (op, buffer)).is_none());
        }
    }

    /// Makes one call. `key` is the other side's.
    pub fn act(&mut self, script: &mut Script, key: Key) {
        let (peer, len) = (self.peer, script.length());
        let at = |script: &mut Script| {
            peer.at(key.with_segment(script.pick(&[0, 0, 0, SEGMENT])), script.length() as u64 / 4)
        };
        match script.below(18) {
            0..3 => {
                let to = self.to(script);
                self.post(len, |it, spans| it.post_send(to, spans));
            }
            3..6 => {
                let filter = self.filter(script);
                self.post(len, |it, spans| it.post_recv(filter, spans));
            }
            6 => self.post(len, |it, spans| it.post_multi_recv(Filter::ANY_TAG, spans, 16)),
            7 => self.post(len, |it, spans| it.post_write(at(script).data(1), spans)),
            8 => self.post(len, |it, spans| it.post_read(at(script), spans)),
            9 => {
                let operation = Operation::try_read_from_bytes(&[script.below(19) as u8]).unwrap();
                let number = script.pick(&[NumberType::U8, NumberType::I64, NumberType::F32]);
                let atomic = Atomic { operation, number, fetch: script.flag() };
                self.post(len / 48 * 48, |it, spans| it.post_atomic(at(script), atomic, spans));
            }
            10 => {
                let to = self.to(script);
                self.post(0, |it, _| {
                    it.lend(peer, len / 4).and_then(|loan| it.post_loan(to, loan))
                });
            }
            11 => {
                let (to, place) = (self.to(script), SegmentRef { segment: SEGMENT, offset: 8 });
                self.post(len, |it, spans| {
                    it.post_from_segment(to, spans, |_| Some(place), script.flag())
                });
            }
            12 => self.post(0, |it, _| it.post_flush(peer)),
            13 if script.flag() => {
                _ = self.endpoint.send_at_once(self.to(script), &*vec![1; len / 8])
            }
            13 => _ = self.endpoint.try_send(self.to(script), &*vec![1; len]),
            14 => {
                let (filter, buffer) = (self.filter(script), &mut vec![0; len]);
                match script.below(4) {
                    0 => _ = self.endpoint.try_recv(filter, buffer),
                    1 => _ = self.endpoint.discard(filter),
                    2 => _ = self.endpoint.recv_at_once(Filter::ANY_TAG, buffer),
                    _ if self.open.len() + self.views.len() < OPEN => {
                        let got =
                            self.endpoint.recv_next(Filter::ANY_TAG.peer(peer).view(), buffer);
                        self.views.extend(got.and_then(|got| got.ok()?.view));
                    }
                    _ => {}
                }
            }
            15 => match (self.open.values().nth(script.below(OPEN / 2)), script.flag()) {
                (Some(&(op, _)), true) => self.endpoint.cancel(op),
                (Some(&(op, _)), false) => self.endpoint.abort(op, Error::TimedOut),
                (None, true) => _ = self.endpoint.arm(0),
                (None, false) => _ = self.endpoint.sweep(0, |_| true),
            },
            16 => _ = self.views.pop().map(|view| self.release(view)),
            _ => self.register(Rights::from_bits_truncate(script.byte())),
        }
        self.collect();
    }

    fn release(&mut self, view: View) {
        if let Ok(bytes) = self.endpoint.view(view) {
            assert!(bytes.copy_to(0, &mut vec![0; bytes.len()]));
        }
        let _ = self.endpoint.release(view);
    }

    pub fn progress(&mut self) {
        let _ = self.endpoint.await_frame(1) && self.endpoint.step() && self.endpoint.step_on()
            || self.endpoint.progress();
        self.collect();
    }

    /// Takes what has completed.
    fn collect(&mut self) {
        while self.endpoint.take_written().is_some() {}
        while let Some(done) = self.endpoint.next_completion() {
            let (op, _) = self.open.get(&done.op.index()).expect("it has completed before");
            assert_eq!(*op, done.op);
            self.views.extend(done.result.ok().and_then(|message| message.view));
            if !done.more {
                self.open.remove(&done.op.index());
            }
        }
    }

    /// Once every session has ended: each operation has completed, and nothing has leaked.
    pub fn check_nothing_is_left(&mut self) {
        self.endpoint.cancel_receives();
        self.collect();
        std::mem::take(&mut self.views).into_iter().for_each(|view| self.release(view));
        while let Some(ended) = self.endpoint.take_ended() {
            self.endpoint.discard_all(ended.peer);
        }
        self.endpoint.progress();
        assert!(self.open.is_empty(), "{} operations never completed", self.open.len());
        assert!(self.endpoint.is_empty(), "something has leaked");
    }
}
