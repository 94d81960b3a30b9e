//! Clients that call and give up, and a server that answers in any order and is killed.

use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use transom_patterns::call::{CallId, Calls, Slot};
use transom_patterns::ring::{Limits, REPORT_SIZE, Reader, Record, Subscription, Writer};

use crate::machine::*;

const LIMITS: Limits = Limits { depth: 4, held: 1, history: 0, backlog: u64::MAX };
const SLOTS: usize = 6;

/// One side's ends of a link's two flows.
struct Ends {
    writer: Writer<Mapping, Vec<Record>>,
    subscription: Subscription<Mapping>,
    reader: Reader<Mapping>,
    peer: Rc<Process>,
}

/// A ring and a report for the requests, and the same for the replies.
type Link = [[Words; 2]; 2];

impl Ends {
    fn new(
        [own, peer]: [&Rc<Process>; 2],
        [ring, report]: &[Words; 2],
        incoming: &[Words; 2],
    ) -> Self {
        let records = vec![Record::default(); LIMITS.entries()];
        let memories = incoming.each_ref().map(|words| own.map(words));
        Self {
            writer: Writer::new(own.map(ring), records, LIMITS).unwrap(),
            subscription: Subscription::new(own.map(report), LIMITS, 0, true),
            reader: Reader::new(memories, LIMITS, 0, true, LIMITS.depth).unwrap(),
            peer: peer.clone(),
        }
    }

    fn send(&mut self, id: u64, value: u64) -> bool {
        if !self.writer.has_room() {
            self.writer.retire([&self.subscription].into_iter(), |_| ());
            self.writer.measure([&self.subscription].into_iter());
        }
        self.writer
            .has_room()
            .then(|| self.writer.publish_inline(&value.to_le_bytes(), id))
            .is_some()
    }

    fn receive(&mut self) -> Option<(u64, u64)> {
        let (entry, mut bytes) = (self.reader.peek()?, [0; 8]);
        assert!(self.reader.copy(&mut bytes) && self.reader.advance() == 0);
        Some((entry.label, u64::from_le_bytes(bytes)))
    }
}

#[derive(Default)]
struct World {
    now: Cell<u64>,
    is_over: Cell<bool>,
    server: RefCell<Rc<Process>>,
    backlog: RefCell<Vec<(Rc<Process>, Link)>>,
    /// Each request is a number of its own.
    requests: Cell<u64>,
    served: RefCell<BTreeSet<u64>>,
}

fn start_server(world: &Rc<World>) {
    let (process, world) = (Rc::<Process>::default(), world.clone());
    world.server.replace(process.clone());
    world.backlog.take();
    let (mut links, mut held) = (Vec::<Ends>::new(), Vec::new());
    process.clone().run(move || {
        for (client, [requests, replies]) in world.backlog.take() {
            links.push(Ends::new([&process, &client], &replies, &requests));
        }
        for (index, link) in links.iter_mut().enumerate() {
            if let Some((id, request)) = link.receive().filter(|_| process.is_alive()) {
                assert!(world.served.borrow_mut().insert(request), "a request has come twice");
                held.push((index, id, request));
            }
        }
        let is_slow = || !world.is_over.get() && !one_in(3);
        held.retain(|&(index, id, request)| is_slow() || !links[index].send(id, !request));
    });
}

#[derive(Debug)]
enum End {
    Reply(u64),
    TimedOut,
    Gone,
}

struct Client {
    world: Rc<World>,
    process: Rc<Process>,
    link: Option<Ends>,
    calls: Calls<End, [Slot<End>; SLOTS]>,
    /// The request and the deadline of each call whose end has not been taken.
    open: Rc<RefCell<BTreeMap<CallId, (u64, u64)>>>,
}

impl Client {
    fn step(&mut self) {
        if let Some(link) = &mut self.link {
            // A death is seen first, so that the replies before it are all taken.
            let has_died = !link.peer.is_alive();
            while let Some((id, reply)) = link.receive() {
                if !self.calls.answer(CallId::from_bits(id), End::Reply(reply)) {
                    note("late");
                }
            }
            if has_died {
                self.calls.fail_all(|| End::Gone);
                self.link = None;
                note("reconnected");
            }
        }
        let now = self.world.now.get();
        self.calls.expire(now, || End::TimedOut);
        for (&id, &(_, deadline)) in self.open.borrow().iter() {
            assert!(!self.calls.is_open(id) || self.link.is_some() && deadline > now);
        }
        self.take_an_end();
        if !self.world.is_over.get() {
            self.call();
        }
    }

    fn take_an_end(&mut self) {
        let ids: Vec<_> = self.open.borrow().keys().copied().collect();
        let Some(&any) = ids.get(below(SLOTS as u32) as usize % ids.len().max(1)) else {
            return assert!(self.calls.take_next().is_none(), "a call has ended twice");
        };
        let ended = match below(12) {
            0 => {
                self.open.borrow_mut().remove(&any);
                return self.calls.cancel(any);
            }
            1..4 => self.calls.take(any).unwrap().map(|end| (any, end)),
            _ => self.calls.take_next(),
        };
        let Some((id, end)) = ended else { return };
        let (request, deadline) = self.open.borrow_mut().remove(&id).expect("it has ended twice");
        let (event, is_right) = match end {
            End::Reply(reply) => ("replied", reply == !request),
            End::TimedOut => ("timed out", deadline <= self.world.now.get()),
            End::Gone => ("gone", true),
        };
        assert!(is_right && self.calls.take(id).is_err(), "{end:?}");
        note(event);
    }

    fn call(&mut self) {
        let server = self.world.server.borrow().clone();
        let link = self.link.get_or_insert_with(|| {
            let link: Link = [(); 2].map(|()| [LIMITS.ring_size(), REPORT_SIZE].map(words));
            self.world.backlog.borrow_mut().push((self.process.clone(), link.clone()));
            Ends::new([&self.process, &server], &link[0], &link[1])
        });
        let next = self.calls.next_id();
        assert_eq!(next.is_none(), self.open.borrow().len() == SLOTS, "a slot is lost");
        let request = self.world.requests.replace(self.world.requests.get() + 1);
        if let Some(id) = next.filter(|id| link.send(id.to_bits(), request)) {
            let deadline =
                if one_in(3) { u64::MAX } else { self.world.now.get() + u64::from(below(8)) };
            assert_eq!(self.calls.begin(deadline), Some(id));
            assert!(self.open.borrow_mut().insert(id, (request, deadline)).is_none());
        }
    }
}

pub fn simulate(seed: u64, _: Fault) -> Vec<&'static str> {
    start(seed);
    let world = Rc::<World>::default();
    start_server(&world);
    let clients = [(); 3].map(|()| {
        let (process, open): (Rc<Process>, Rc<_>) = Default::default();
        let (world, calls) = (world.clone(), Calls::new(Default::default()));
        let mut client =
            Client { world, process: process.clone(), link: None, calls, open: Rc::clone(&open) };
        process.run(move || client.step());
        (process, open)
    });
    let (it, doomed) = (world.clone(), clients[0].0.clone());
    Rc::<Process>::default().run(move || {
        if it.is_over.get() {
            return;
        }
        it.now.set(it.now.get() + 1);
        if one_in(40) {
            it.server.borrow().kill();
            start_server(&it);
        } else if one_in(60) {
            note("killed client");
            doomed.kill();
        }
    });
    (0..120).for_each(|_| run_any());

    // Time stands still from here, so each call must end by its reply or by its server's death.
    world.is_over.set(true);
    calm_down();
    (0..60).for_each(|_| run_all());
    assert!(clients.iter().all(|(process, open)| !process.is_alive() || open.borrow().is_empty()));
    finish()
}
