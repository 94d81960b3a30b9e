//! Transom's sides, with the default settings but for polling and the depth.

use std::time::Duration;

use transom_topics::{
    CallId, Client, Publisher, Sample, Server, Service, Subscriber, Topic, Waiting,
};

use crate::{Row, Side};

const TIMEOUT: Duration = Duration::from_secs(60);

#[inline(always)]
fn check(sample: &Sample, len: usize, number: u64) {
    assert!(sample.len() == len && sample.read(0) == Some(number));
}

struct Member {
    publisher: Publisher,
    subscribers: Vec<Subscriber>,
    sources: usize,
    len: usize,
}

pub fn topic(row: &Row) -> Box<dyn Side> {
    let topic =
        |is_out: bool| Topic::new(&format!("{}/{is_out}", row.name)).waiting(Waiting::BusyPoll);
    let subscribe = |_| topic(!row.is_leader).depth(row.window).subscriber().unwrap();
    let subscribers = (0..row.members).map(subscribe).collect();
    Box::new(Member {
        publisher: topic(row.is_leader).publisher().unwrap(),
        subscribers,
        sources: row.sources(),
        len: row.len,
    })
}

impl Member {
    #[inline(always)]
    fn send(&mut self, number: u64) {
        let mut loan = self.publisher.loan(self.len).unwrap();
        loan[..8].copy_from_slice(&number.to_ne_bytes());
        loan.publish();
    }

    #[inline(always)]
    fn recv(&mut self, number: u64) {
        for subscriber in &mut self.subscribers {
            check(&subscriber.recv().unwrap(), self.len, number);
        }
    }
}

impl Side for Member {
    fn lead(&mut self, first: u64, count: usize) {
        (first..).take(count).for_each(|number| self.send(number));
        (0..self.sources).for_each(|_| self.recv(first));
    }

    fn follow(&mut self, first: u64, count: usize) {
        (first..).take(count).for_each(|number| self.recv(number));
        self.send(first);
    }
}

struct Party {
    clients: Vec<Client>,
    open: Vec<CallId>,
    server: Option<Server>,
    len: usize,
}

pub fn service(row: &Row) -> Box<dyn Side> {
    let service = Service::new(&row.name).waiting(Waiting::BusyPoll);
    let clients = (0..row.members).filter(|_| row.is_leader).map(|_| service.client().unwrap());
    let server = (!row.is_leader).then(|| service.server().unwrap());
    Box::new(Party { clients: clients.collect(), open: Vec::new(), server, len: row.len })
}

impl Side for Party {
    fn lead(&mut self, first: u64, count: usize) {
        let mask = self.clients.len() - 1;
        for number in (first..).take(count) {
            let mut loan = self.clients[number as usize & mask].loan(self.len, TIMEOUT).unwrap();
            loan[..8].copy_from_slice(&number.to_ne_bytes());
            self.open.push(loan.send());
        }
        for (number, id) in (first..).zip(self.open.drain(..)) {
            check(&self.clients[number as usize & mask].wait(id).unwrap(), self.len, !number);
        }
    }

    fn follow(&mut self, _: u64, count: usize) {
        let server = self.server.as_mut().unwrap();
        for _ in 0..count {
            let mut request = server.recv().unwrap();
            let number: u64 = request.read(0).unwrap();
            request.loan(self.len).unwrap()[..8].copy_from_slice(&(!number).to_ne_bytes());
            request.send().unwrap();
        }
    }
}
