//! Keeps the core running: spinning, sleeping, and serving the descriptors.

pub(crate) mod engine;
pub(crate) mod held;
pub(crate) mod status;
pub(crate) mod wait;
pub(crate) mod waiter;

use transom_core::endpoint;

use crate::driver::engine::Engine;
use crate::driver::held::Held;
use crate::driver::status::Board;
use crate::driver::waiter::{Spinner, Ticker};
use crate::event::Notices;
use crate::sys::clock::{self, NEVER};
use crate::sys::panics::Panics;
use crate::sys::poller::{Poller, Token};
use crate::transport::address::Address;
use crate::transport::carrier::{Carriers, Role};
use crate::transport::local::{Context, Local, Switchboard};
use crate::transport::port::Port;
use crate::transport::window::Windows;
use crate::{Config, End, Event, LinkError, SetupError};

pub(crate) struct Driver {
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
}
