//! Keeps the core running: spinning, sleeping, and serving the descriptors.

use transom_core::endpoint;

use super::held::Held;
use crate::address::Address;
use crate::carrier::{Carriers, Role};
use crate::clock::{self, NEVER};
use crate::engine::Engine;
use crate::event::Notices;
use crate::local::{Context, Local, Switchboard};
use crate::panics::Panics;
use crate::poller::{Poller, Token};
use crate::port::Port;
use crate::status::Board;
use crate::waiter::{Next, Spinner, Ticker, Wait};
use crate::window::Windows;
use crate::{Completion, Config, End, Event, LinkError, SetupError};

/// How often a wait takes the shortcut, before it looks at its deadline.
const SHORTCUTS: u32 = 8;

pub(super) struct Driver {
    // Dropped before the buffers that its operations point to.
    pub engine: Engine,
    pub held: Held,
    pub switchboard: Switchboard,
    pub windows: Windows,
    pub carriers: Carriers,
    pub poller: Poller,
    pub config: Config,
    pub notices: Notices,
    pub board: Board,
    /// What had happened by the last `arm`.
    pub news: ([u32; 3], u32),
    pub ticker: Ticker,
    pub spinner: Spinner,
    pub panics: Panics,
}

/// What one try at a blocking call gave.
pub(super) enum Attempt<T> {
    Done(T),
    /// Not yet. It says whether anything else moved.
    Again(bool),
}

impl Driver {
    pub fn new(config: Config, name: Option<&str>) -> Result<Self, SetupError> {
        config.geometry.check().map_err(LinkError::from)?;
        let (engine, poller) = (Engine::new(&config)?, Poller::new()?);
        let mut driver = Self {
            engine,
            held: Held::default(),
            switchboard: Switchboard::default(),
            windows: Windows::default(),
            carriers: Carriers::default(),
            poller,
            notices: Notices::default(),
            board: Board::new(&config)?,
            news: Default::default(),
            ticker: Ticker::default(),
            spinner: Spinner::new(config.waiting),
            panics: Panics::default(),
            config,
        };
        match name.map(Address::parse).transpose()? {
            Some(Address::Local(name)) => {
                driver.switchboard = Switchboard::bind(name, &driver.poller, &driver.config)?;
            }
            Some(Address::Socket(name)) => {
                driver.switchboard = Switchboard::bind(name, &driver.poller, &driver.config)?;
                driver.switchboard.shares_nothing = true;
            }
            Some(Address::Carrier(address)) => _ = driver.open_line(None, address, Role::Bind)?,
            Some(Address::Either(window, line)) => {
                driver.open_line(Some(*window), line, Role::Bind)?;
            }
            Some(Address::Window(address)) => driver.attach(*address, Default::default())?,
            None => {}
        }
        driver.board.set_name(name.unwrap_or_default(), driver.switchboard.identity());
        Ok(driver)
    }

    pub fn with_windows<T>(&mut self, call: impl FnOnce(&mut Windows, &mut Context) -> T) -> T {
        let Self { engine, poller, notices, config, board, windows, .. } = self;
        call(windows, &mut Context { core: engine, poller, notices, config, board })
    }

    pub fn with_carriers<T>(&mut self, call: impl FnOnce(&mut Carriers, &mut Context) -> T) -> T {
        let Self { engine, poller, notices, config, board, carriers, .. } = self;
        call(carriers, &mut Context { core: engine, poller, notices, config, board })
    }

    pub fn with_switchboard<T>(
        &mut self,
        call: impl FnOnce(&mut Switchboard, &mut Context) -> T,
    ) -> T {
        let Self { engine, poller, notices, config, board, switchboard, carriers, .. } = self;
        let cx = &mut Context { core: engine, poller, notices, config, board };
        let result = call(switchboard, cx);
        switchboard.fall_back(cx, carriers);
        self.reap();
        result
    }

    /// Serves the descriptors and the other links if that is due. Every call passes through here.
    #[inline(always)]
    pub fn tick(&mut self) -> bool {
        if self.ticker.is_due() || self.engine.has_ended() {
            return self.keep_house();
        }
        self.carriers.is_busy() && self.poll_carriers()
    }

    #[inline(never)]
    fn keep_house(&mut self) -> bool {
        let moved = self.serve(0) | self.engine.progress();
        self.board.publish_if_due(&mut self.engine);
        moved
    }

    /// Waits for up to `timeout` for a descriptor, and serves those that are ready. Returns whether
    /// there were any, or any peer has ended.
    pub fn serve(&mut self, timeout: u64) -> bool {
        let mut any = self.engine.has_ended();
        let timeout = if any { 0 } else { timeout };
        self.reap();
        let (mut rung, mut kept) = (false, false);
        self.with_switchboard(|switchboard, cx| {
            let (poller, mut callers) = (cx.poller, false);
            poller.wait(timeout, |token| {
                any = true;
                match token {
                    Token::Listener | Token::Caller => callers = true,
                    Token::Socket(index) => switchboard.on_ready(cx, index, false),
                    Token::Process(index) => switchboard.on_ready(cx, index, true),
                    Token::Window => rung = true,
                    Token::Carrier => {}
                    Token::Keeper => kept = true,
                }
            });
            let deadline = switchboard.deadline();
            // Those who have just gone make room first.
            if !cx.core.has_ended() && (callers || deadline != NEVER && clock::now() >= deadline) {
                switchboard.serve_callers(cx);
            }
        });
        any |= self.with_windows(|windows, cx| windows.serve(cx, rung));
        if kept {
            self.carriers.acknowledge();
        }
        any |= self.with_carriers(|carriers, cx| carriers.serve(cx, true));
        self.spinner.allow_tight_polls(!self.carriers.is_busy());
        self.reap();
        self.held.sweep(&self.engine);
        self.switchboard.sweep(&mut self.engine);
        if self.ticker.done() {
            any |= self.engine.sweep(|port| port.local().is_some_and(Local::rings_by_name));
        }
        any
    }

    /// Lets go of the links whose sessions have ended.
    pub fn reap(&mut self) {
        while let Some(ended) = self.engine.take_ended() {
            self.board.leave(ended.peer);
            if let Port::Window(_) = ended.link.port() {
                self.with_windows(|windows, cx| windows.take_back(cx, ended));
                continue;
            }
            let endpoint::Ended { peer, end, mut link, .. } = ended;
            if end == End::Disconnected {
                link.close();
            }
            let (port, attached) = (link.port().bridged(), link.is_attached());
            let known = port.is_none_or(|port| self.carriers.release(port, end, attached));
            if self.switchboard.release(&self.poller, peer, &link) && known {
                self.notices.push(Event::Left(peer, end));
            }
        }
    }

    /// Repeats `attempt`, which must make progress, until it is done or the deadline has passed.
    #[inline(always)]
    pub fn block<T>(
        &mut self,
        deadline: u64,
        mut attempt: impl FnMut(&mut Self) -> Attempt<T>,
    ) -> Option<T> {
        let mut wait = Wait::new(deadline);
        loop {
            let moved = match attempt(self) {
                Attempt::Done(value) => {
                    self.spinner.succeeded(&wait);
                    return Some(value);
                }
                Attempt::Again(moved) => moved,
            };
            self.panics.resume();
            if moved {
                self.ticker.hurry();
            }
            // News from housekeeping needs another attempt before any sleep.
            let moved = self.tick() | moved;
            match self.spinner.next(&mut wait, moved) {
                Next::Poll => {}
                Next::Sleep(now) => self.sleep(now, deadline),
                Next::GiveUp => return None,
            }
        }
    }

    #[inline(never)]
    fn sleep(&mut self, now: u64, deadline: u64) {
        if let Some(until) = self.prepare_to_sleep(now) {
            self.serve(until.min(deadline).saturating_sub(now));
        }
    }

    /// Asks the peers to ring. Returns when to wake if none does, unless there is work now.
    pub fn prepare_to_sleep(&mut self, now: u64) -> Option<u64> {
        self.board.publish_soon(&mut self.engine, &self.poller, now);
        let until = match self.engine.arm(now) {
            endpoint::Wait::No => return None,
            endpoint::Wait::Until(recheck) => recheck,
            endpoint::Wait::ForDoorbell => NEVER,
        };
        let until = until.min(self.windows.deadline(now)).min(self.carriers.arm(&self.poller, now));
        Some(until.min(self.switchboard.deadline()))
    }

    /// Makes progress until `look` finds something, or the deadline has passed.
    #[inline(always)]
    pub fn watch<T>(
        &mut self,
        deadline: u64,
        mut look: impl FnMut(&mut Self) -> Option<T>,
    ) -> Option<T> {
        for _ in 0..SHORTCUTS {
            if let Some(found) = look(self) {
                return Some(found);
            }
            if !self.engine.serve_short(self.spinner.tight_polls()) {
                break;
            }
        }
        self.watch_slowly(deadline, look)
    }

    #[inline(never)]
    fn watch_slowly<T>(
        &mut self,
        deadline: u64,
        mut look: impl FnMut(&mut Self) -> Option<T>,
    ) -> Option<T> {
        let found = look(self).or_else(|| {
            self.block(deadline, |driver| {
                let moved = driver.engine.progress();
                look(driver).map_or(Attempt::Again(moved), Attempt::Done)
            })
        });
        found.or_else(|| look(self))
    }

    #[inline(always)]
    pub fn completion(&mut self, done: endpoint::Completion) -> Completion {
        let endpoint::Completion { op, result, offset, more, data, .. } = done;
        let buffer = if more { Vec::new() } else { self.held.take(op) };
        Completion { op, result, buffer, offset, more, data }
    }

    #[inline]
    pub fn event(&mut self) -> Option<Event> {
        self.tick();
        self.queued_event()
    }

    #[inline]
    pub fn queued_event(&mut self) -> Option<Event> {
        if let Some(event) = self.early_event() {
            return Some(event);
        }
        if let Some(done) = self.engine.next_completion() {
            return Some(Event::Completed(self.completion(done)));
        }
        self.late_event()
    }

    /// An event that comes before all completions.
    #[inline]
    pub fn early_event(&mut self) -> Option<Event> {
        // A write takes effect before any later message is delivered, so its event comes first too.
        self.notices.arrival().or_else(|| self.engine.take_written().map(Event::Written))
    }

    /// One that comes after them.
    #[inline]
    pub fn late_event(&mut self) -> Option<Event> {
        let room = self.engine.take_room().map(Event::Room);
        room.or_else(|| self.engine.take_unknown_id().map(Event::UnknownId))
            .or_else(|| self.notices.departure())
    }
}
