//! All that one link keeps for GPU memory.

#![allow(unsafe_code)]

use std::collections::HashMap;
use std::os::fd::OwnedFd;
use std::ptr::{NonNull, slice_from_raw_parts_mut, with_exposed_provenance_mut};
use std::sync::Arc;

use transom_core::layout::{Capabilities, Span};
use transom_core::transfer::{Copying, Ticket};

use super::exports::Exports;
use super::imports::{Imports, Mapped};
use crate::sys::gpu::{self, Gpus, Pinnable};
use crate::sys::mapping::Mapping;
use crate::transport::gpu::Viewed;
use crate::transport::local::greeting::Notice;
use crate::{Config, GpuIpc};

pub(crate) struct Handles {
    gpus: &'static Gpus,
    exports: Exports,
    imports: Imports,
    /// Each copy is dropped, and so has ended, before its source is closed.
    copies: HashMap<u32, (gpu::Copying, Mapped)>,
    tickets: u32,
    views: HashMap<u64, Mapped>,
    regions: Option<[Pinnable; 2]>,
    /// The code with which the driver last declined anything.
    declined: Option<i32>,
}

impl Handles {
    /// Fails with the reason why a link has none. `exposes` says that it allows peer copy.
    pub fn new(config: &Config, exposes: bool) -> Result<Box<Self>, GpuIpc> {
        let gpus = if config.gpu { Gpus::get() } else { Err(GpuIpc::Off) }?;
        exposes.then_some(()).ok_or(GpuIpc::NoPeerCopy)?;
        Ok(Box::new(Self {
            gpus,
            exports: Exports::new(),
            imports: Imports::new(config.gpu_cache),
            copies: HashMap::new(),
            tickets: 0,
            views: HashMap::new(),
            regions: None,
            declined: None,
        }))
    }

    /// Lets the link's two regions be pinned. That happens only if much is staged through them.
    pub fn allow_pins(&mut self, own: &Arc<Mapping>, theirs: &Arc<Mapping>) {
        let regions = [(own, true), (theirs, false)];
        self.regions
            .get_or_insert_with(|| regions.map(|(it, own)| self.gpus.allow_pin(it.clone(), own)));
    }

    pub fn status(&self, peer: Capabilities) -> GpuIpc {
        match peer.contains(Capabilities::GPU) {
            true => self.declined.map_or(GpuIpc::On, GpuIpc::Declined),
            false => GpuIpc::PeerLacksIt,
        }
    }

    fn note<T>(&mut self, result: gpu::Result<T>) -> Option<T> {
        result.inspect_err(|&code| self.declined = Some(code)).ok()
    }

    pub fn on_notice(&mut self, notice: Notice, file: Option<OwnedFd>) {
        match notice.kind {
            Notice::GPU => self.imports.add(self.gpus, notice.name, file),
            _ => self.imports.forget(notice.name),
        }
    }

    pub fn awaits(&self, address: u64) -> bool {
        self.imports.awaits(address)
    }

    pub fn expose(&mut self, socket: &Arc<OwnedFd>, bytes: *const [u8]) -> Option<u64> {
        let exposed = self.exports.expose(self.gpus, socket, bytes);
        self.note(exposed)?
    }

    fn map(&mut self, span: Span, gpu: u32) -> Option<Mapped> {
        let mapped = self.imports.map((self.gpus, gpu), span);
        self.note(mapped)?
    }

    /// # Safety
    /// The buffer stays valid and unused until the copy has ended.
    pub unsafe fn start(&mut self, from: Span, to: *mut u8, gpu: Option<u32>) -> Option<Ticket> {
        let gpu = gpu.or(self.gpus.in_use())?;
        let (from, to) = (self.map(from, gpu)?, to.expose_provenance());
        // SAFETY: `copies` keeps the source mapped, and the caller vouches for the target.
        let started = unsafe { gpu::Copying::start((self.gpus, gpu), to, from.address, from.len) };
        let copy = self.note(started)?;
        // Those with the top bit are DSA's.
        self.tickets = (1..)
            .map(|step| self.tickets.wrapping_add(step) & u32::MAX >> 1)
            .find(|it| !self.copies.contains_key(it))?;
        self.copies.insert(self.tickets, (copy, from));
        Some(Ticket(self.tickets))
    }

    pub fn poll(&mut self, ticket: Ticket) -> Copying {
        let Some((copy, _)) = self.copies.get_mut(&ticket.0) else { return Copying::Declined };
        let Some(result) = copy.poll() else { return Copying::Running(ticket) };
        self.finish(ticket);
        self.note(result).map_or(Copying::Declined, |()| Copying::Done)
    }

    pub fn finish(&mut self, ticket: Ticket) {
        self.copies.remove(&ticket.0);
    }

    pub fn open_view(&mut self, view: u64, span: Span, gpu: u32) -> bool {
        self.map(span, gpu).map(|mapped| self.views.insert(view, mapped)).is_some()
    }

    pub fn view(&self, view: u64) -> Option<Viewed> {
        let Mapped { address, len, opened } = self.views.get(&view)?;
        let bytes = slice_from_raw_parts_mut(with_exposed_provenance_mut(*address), *len);
        Some((NonNull::new(bytes)?, opened.clone()))
    }

    pub fn close_view(&mut self, view: u64) {
        self.views.remove(&view);
    }
}
