//! A publisher's thread, which admits subscribers and notices their ends.
//!
//! With it, a subscriber can join while the publisher makes no call, and publishing needs neither a
//! clock nor a system call to find out. It sleeps unless somebody comes, goes, asks or rings.

#![allow(unsafe_code)]

use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU64, fence};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread::{self, JoinHandle};

use transom_linux::{Config, Waiting};
use zerocopy::IntoBytes;

use super::names::{MAX_LINKS, Role};
use super::status::{Row, Totals};
use crate::error::{Result, os};
use crate::flow::{Exports, Outlet, Recipient};
use crate::link::{
    Bell, Heard, Kind, LISTENER, Link, Listener, Packet, Refusal, Settings, Waiter, now,
};

/// What the publisher and its thread share.
pub(super) struct Shared {
    registry: Mutex<Vec<Arc<Recipient>>>,
    /// Whether the registry differs from the outlet's readers.
    has_changed: AtomicBool,
    pub published: AtomicU64,
    pub stalls: AtomicU64,
    /// When the next sample first found no room, or 0.
    pub stalled_since: AtomicU64,
    pub is_closing: AtomicBool,
    pub wakes_publisher: Bell,
    pub wakes_thread: Bell,
}

impl Shared {
    fn registry(&self) -> MutexGuard<'_, Vec<Arc<Recipient>>> {
        self.registry.lock().unwrap_or_else(PoisonError::into_inner)
    }

    #[inline(always)]
    pub fn has_changed(&self) -> bool {
        self.has_changed.load(Relaxed)
    }

    /// Gives the outlet the present readers. This comes before it retires anything: either it then
    /// knows of a new reader, or that one's start was taken from a count at least as high as now.
    pub fn sync(&self, outlet: &mut Outlet) {
        fence(SeqCst);
        if self.has_changed() {
            let registry = self.registry();
            self.has_changed.store(false, Relaxed);
            let recipients = registry.clone();
            drop(registry);
            outlet.set_recipients(recipients);
        }
    }
}

struct Member {
    link: Arc<Link>,
    token: u64,
    /// `None` until it has said what it wants.
    recipient: Option<Arc<Recipient>>,
}

pub(super) struct Admission {
    shared: Arc<Shared>,
    exports: Arc<Exports>,
    listener: Listener,
    waiter: Waiter,
    members: Vec<Member>,
    admitted: Config,
    grants_lossless: bool,
}

impl Admission {
    /// Joins the topic, makes an offer to each subscriber that is there, and starts the thread.
    pub fn start(
        settings: &Settings,
        exports: Arc<Exports>,
        grants_lossless: bool,
    ) -> Result<(Arc<Shared>, JoinHandle<()>)> {
        let shared = Arc::new(Shared {
            registry: Mutex::default(),
            has_changed: false.into(),
            published: 0.into(),
            stalls: 0.into(),
            stalled_since: 0.into(),
            is_closing: false.into(),
            wakes_publisher: Bell::new()?,
            wakes_thread: Bell::new()?,
        });
        let mut this = Self {
            shared: shared.clone(),
            exports,
            listener: Role::Publisher.listen(&settings.name)?,
            waiter: Waiter::new(Waiting::Sleep)?,
            members: Vec::new(),
            admitted: settings.admission.clone(),
            grants_lossless,
        };
        this.waiter.add_listener(&this.listener)?;
        this.waiter.add_bell(&shared.wakes_thread)?;
        for role in [Role::Newest, Role::Lossless] {
            for link in
                Link::connect(role.names(&settings.name), &this.admitted)?.into_iter().flatten()
            {
                let (token, link) = (this.waiter.add(&link)?, Arc::new(link));
                let recipient = this.admit(&link, role == Role::Lossless, 0)?;
                this.members.push(Member { link, token, recipient: Some(recipient) });
            }
        }
        this.update();
        let builder = thread::Builder::new().name("transom-topic".into()).stack_size(256 << 10);
        let thread = without_signals(|| builder.spawn(|| this.run()));
        Ok((shared, thread.map_err(os("start a thread"))?))
    }

    fn admit(&self, link: &Arc<Link>, lossless: bool, history: u32) -> Result<Arc<Recipient>> {
        let recipient = Recipient::new(link.clone(), lossless && self.grants_lossless)?;
        let mut registry = self.shared.registry();
        self.shared.has_changed.store(true, Relaxed);
        fence(SeqCst);
        let history = history.min(self.exports.limits.history);
        let start = self.shared.published.load(Relaxed).saturating_sub(history.into());
        let recipient = Arc::new(recipient.starting_at(start));
        registry.push(recipient.clone());
        drop(registry);
        self.shared.wakes_publisher.ring();
        Ok(recipient)
    }

    fn run(mut self) {
        while !self.shared.is_closing.load(SeqCst) {
            self.waiter.arm(false);
            self.waiter.sleep(u64::MAX);
            let ready = self.waiter.ready();
            let mut members = std::mem::take(&mut self.members);
            members.retain_mut(|it| !ready.has_link(&it.link, it.token) || self.serve(it));
            self.members = members;
            if ready.has(LISTENER) && !matches!(self.accept(), Ok(true)) {
                self.waiter.retry();
            }
            self.update();
        }
        self.members.iter().for_each(|member| member.link.hang_up());
    }

    fn update(&mut self) {
        for recipient in self.members.iter().filter_map(|member| member.recipient.as_ref()) {
            if recipient.update(&self.exports).is_err() {
                self.waiter.retry();
            }
        }
    }

    /// Returns whether all callers have been taken.
    fn accept(&mut self) -> Result<bool> {
        for _ in 0..MAX_LINKS {
            match self.listener.accept(&self.admitted)? {
                None => return Ok(true),
                Some(None) => {}
                Some(Some(link)) if self.members.len() >= MAX_LINKS => {
                    let _ = link.send(Packet::refusal(Refusal::Full).as_bytes(), &[]);
                }
                Some(Some(link)) => {
                    let token = self.waiter.add(&link)?;
                    self.members.push(Member { link: link.into(), token, recipient: None });
                }
            }
        }
        Ok(false)
    }

    /// Reads a link, and returns whether it goes on.
    fn serve(&mut self, member: &mut Member) -> bool {
        for _ in 0..64 {
            match (member.link.hear(0), &member.recipient) {
                (Ok(Heard::Nothing), _) => return true,
                (Err(_), _) => break,
                (Ok(Heard::Ring), _) => self.shared.wakes_publisher.ring(),
                (Ok(Heard::Packet(join, ..)), None) if join.kind == Kind::JOIN => {
                    member.recipient =
                        self.admit(&member.link, join.lossless != 0, join.count).ok();
                    if member.recipient.is_none() {
                        let _ = member.link.send(Packet::new(Kind::REFUSAL).as_bytes(), &[]);
                        return false;
                    }
                }
                (Ok(Heard::Packet(packet, ..)), None) if packet.kind == Kind::STATUS => {
                    let _ = member.link.send(&self.status(&member.link), &[]);
                    return false;
                }
                (Ok(Heard::Packet(..)), Some(_)) => {}
                (Ok(_), None) => return false,
                (Ok(Heard::End(_)), Some(recipient)) => {
                    let mut registry = self.shared.registry();
                    registry.retain(|it| !Arc::ptr_eq(it, recipient));
                    self.shared.has_changed.store(true, Relaxed);
                    drop(registry);
                    self.shared.wakes_publisher.ring();
                    return false;
                }
            }
        }
        self.waiter.retry();
        true
    }

    /// The figures tell of all subscribers, so other users get only the types.
    fn status(&self, asker: &Link) -> Vec<u8> {
        let (mut packet, published) = (self.exports.offer, self.shared.published.load(Relaxed));
        (packet.kind, packet.number) = (Kind::STATUS, published);
        let mut bytes = packet.as_bytes().to_vec();
        if asker.credentials.uid != rustix::process::geteuid().as_raw() {
            return bytes;
        }
        let since = self.shared.stalled_since.load(Relaxed);
        let totals = Totals {
            stalls: self.shared.stalls.load(Relaxed),
            stalled_for: if since == 0 { 0 } else { now().saturating_sub(since).max(1) },
            memory: self.exports.size() as u64,
        };
        bytes.extend(totals.as_bytes());
        let registry = self.shared.registry().clone();
        for recipient in registry {
            let subscription = recipient.subscription(self.exports.limits);
            let figures = subscription.figures(published);
            let row = Row {
                dropped: figures.dropped,
                pid: recipient.link.credentials.pid.unwrap_or(0),
                lossless: subscription.is_lossless().into(),
                depth: figures.depth,
                waiting: if subscription.has_left() { 0 } else { figures.waiting },
                held: figures.held,
                reserved: 0,
            };
            bytes.extend(row.as_bytes());
        }
        bytes
    }
}

/// A thread inherits its mask. This one must not take the signals that the program waits for.
fn without_signals<T>(spawn: impl FnOnce() -> T) -> T {
    // SAFETY: zeros are a set of signals, and each call touches only the sets that it is given.
    unsafe {
        let (mut every, mut former) = std::mem::zeroed();
        libc::sigfillset(&mut every);
        libc::pthread_sigmask(libc::SIG_BLOCK, &every, &mut former);
        let thread = spawn();
        libc::pthread_sigmask(libc::SIG_SETMASK, &former, &mut every);
        thread
    }
}
