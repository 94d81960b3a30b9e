//! Keeps the core running: spinning, sleeping, and serving the descriptors.

mod crowd;
pub(crate) mod dropped;
pub(crate) mod engine;
pub(crate) mod futex_wait;
pub(crate) mod held;
mod links;
mod sleep;
pub(crate) mod status;
pub(crate) mod wait;
pub(crate) mod waiter;

use std::sync::Arc;

use rustix::io::Errno;

use crate::driver::dropped::Dropped;
use crate::driver::engine::Engine;
use crate::driver::futex_wait::FutexWaits;
use crate::driver::held::{Held, Pinned};
use crate::driver::status::StatusFile;
use crate::driver::waiter::{Spinner, Ticker};
use crate::error::Doing;
use crate::sys::cancel::NoCancel;
use crate::sys::panics::Panics;
use crate::sys::poller::{Poller, Token};
use crate::transport::carrier::Carriers;
use crate::transport::interface::{Context, Transport};
use crate::transport::local::Connections;
use crate::transport::notices::Notices;
use crate::transport::registry::Registry;
use crate::transport::segment::Snapshot;
use crate::transport::window::Windows;
use crate::{Config, Error, LinkError, PeerId, SetupError, View};

/// With up to this many peers none is left idle, and so each poll finds all that has come.
const FEW: usize = 8;

pub(crate) struct Driver {
    // Dropped before the buffers that its operations point to.
    pub engine: Engine,
    pub held: Held,
    /// From the first view's guard on.
    pub dropped: Option<Arc<Dropped>>,
    pub segments: Snapshot,
    pub local: Connections,
    pub windows: Windows,
    pub carriers: Carriers,
    pub poller: Poller,
    pub config: Config,
    pub notices: Notices,
    pub registry: Registry,
    pub status_file: StatusFile,
    /// What had happened by the last `arm`.
    pub news: ([u32; 3], u32),
    pub ticker: Ticker,
    pub spinner: Spinner,
    pub panics: Panics,
    /// The senders whose messages a receive has put back, since the last that has ended.
    pub put_back: Vec<PeerId>,
    futex_waits: FutexWaits,
    /// What the poller has found, until that has been served.
    ready: Vec<Token>,
}

/// The transports, borrowed beside their context.
type Transports<'a> = (&'a mut Connections, &'a mut Windows, &'a mut Carriers);

impl Driver {
    pub fn new(config: Config) -> Result<Self, SetupError> {
        config.geometry.check().map_err(LinkError::from)?;
        let (engine, mut held) = (Engine::new(&config)?, Held::default());
        if config.preallocate {
            let ready = held.preallocate(config.max_operations, config.max_keys);
            ready.ok_or(Errno::NOMEM).doing("get memory for the tables")?;
        }
        let mut poller = Poller::new()?;
        if !config.few_descriptors {
            poller.need_timer()?;
        }
        Ok(Self {
            engine,
            held,
            dropped: None,
            segments: Snapshot::default(),
            local: Connections::default(),
            windows: Windows::default(),
            carriers: Carriers::default(),
            poller,
            notices: Notices::default(),
            registry: Registry::default(),
            status_file: StatusFile::new(&config)?,
            news: Default::default(),
            ticker: Ticker::default(),
            spinner: Spinner::new(config.waiting),
            panics: Panics::default(),
            put_back: Vec::new(),
            futex_waits: FutexWaits::default(),
            ready: Vec::new(),
            config,
        })
    }

    fn split(&mut self) -> (Transports<'_>, Context<'_>) {
        // A carrier may come into use, which each call must then serve.
        self.ticker.hurry();
        let Self { engine, poller, notices, config, registry, status_file, .. } = self;
        let cx = Context { core: engine, poller, notices, config, registry, monitor: status_file };
        ((&mut self.local, &mut self.windows, &mut self.carriers), cx)
    }

    pub fn with_windows<T>(&mut self, call: impl FnOnce(&mut Windows, &mut Context) -> T) -> T {
        let ((_, windows, _), mut cx) = self.split();
        call(windows, &mut cx)
    }

    pub fn with_carriers<T>(&mut self, call: impl FnOnce(&mut Carriers, &mut Context) -> T) -> T {
        let ((.., carriers), mut cx) = self.split();
        call(carriers, &mut cx)
    }

    pub fn with_local<T>(&mut self, call: impl FnOnce(&mut Connections, &mut Context) -> T) -> T {
        let _no_cancel = NoCancel::enter();
        let ((local, _, carriers), mut cx) = self.split();
        let result = call(local, &mut cx);
        local.hand_over(&mut cx, |cx, handover| carriers.adopt(cx, handover));
        self.reap();
        result
    }

    #[inline(never)]
    pub fn poll_carriers(&mut self) -> bool {
        self.with_carriers(|carriers, cx| carriers.pump(cx, false))
    }

    /// Serves the descriptors that are ready. Returns whether there were any, or any peer has ended.
    pub fn serve(&mut self) -> bool {
        let has_ended = self.engine.has_ended();
        self.reap();
        self.await_descriptors(0);
        self.serve_ready() | has_ended
    }

    /// A descriptor stays ready until it is served, so this finds again what the last call did.
    fn await_descriptors(&mut self, timeout: u64) {
        let _no_cancel = NoCancel::enter();
        self.ready.clear();
        self.poller.wait(timeout, |token| self.ready.push(token));
    }

    fn serve_ready(&mut self) -> bool {
        let _no_cancel = NoCancel::enter();
        let mut ready = std::mem::take(&mut self.ready);
        let mut any = !ready.is_empty() | self.release_dropped();
        any |= self.with_local(|local, cx| local.serve(cx, &ready));
        any |= self.with_windows(|windows, cx| windows.serve(cx, &ready));
        any |= self.with_carriers(|carriers, cx| carriers.serve(cx, &ready));
        ready.clear();
        self.ready = ready;
        self.spinner.allow_tight_polls(!self.carriers.is_busy());
        self.reap();
        self.held.sweep(|op| self.engine.is_over(op));
        #[cfg(feature = "gpu")]
        if let Some(Ok(gpus)) = self.config.gpu.then(crate::sys::gpu::Gpus::get) {
            crate::transport::local::gpu::sweep(gpus);
        }
        self.engine.trim();
        if self.ticker.done() {
            any |= self.engine.sweep(FEW, |port| port.medium.rings_by_name());
        }
        any
    }

    #[inline]
    pub fn release_view(&mut self, view: View) -> Result<(), Error> {
        self.held.unpin(move || Pinned::View(view));
        self.engine.release(view)
    }

    /// Releases the views whose guards have been dropped. Returns whether there were any.
    pub fn release_dropped(&mut self) -> bool {
        let views = self.dropped.as_ref().map_or(Vec::new(), |dropped| dropped.take());
        views.iter().for_each(|&view| _ = self.release_view(view));
        !views.is_empty()
    }

    /// Lets go of the links whose sessions have ended.
    pub fn reap(&mut self) {
        while let Some(mut ended) = self.engine.take_ended() {
            let _no_cancel = NoCancel::enter();
            // A window's link goes on to the next session.
            ended.link.uncork().into_iter().for_each(|port| port.medium.ring());
            self.status_file.leave(ended.peer);
            let ((local, windows, carriers), mut cx) = self.split();
            let all: [&mut dyn Transport; 3] = [&mut *local, windows, &mut *carriers];
            all.into_iter().try_fold(ended, |ended, transport| transport.release(&mut cx, ended));
            local.hand_over(&mut cx, |cx, handover| carriers.adopt(cx, handover));
        }
    }
}
