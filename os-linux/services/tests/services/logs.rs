use std::sync::Mutex;
use std::thread::{self, ThreadId};

use log::{Level, LevelFilter, Log, Metadata, Record};
use transom_linux::{Config, Event};

use crate::support::{PATIENCE, name};

struct Book(Mutex<Vec<(ThreadId, Level, String)>>);

impl Log for Book {
    fn enabled(&self, _: &Metadata) -> bool {
        true
    }

    fn log(&self, record: &Record) {
        let line = format!("{}: {}", record.target(), record.args());
        self.0.lock().unwrap().push((thread::current().id(), record.level(), line));
    }

    fn flush(&self) {}
}

#[test]
fn arrivals_refusals_frames_and_departures_are_logged() {
    static BOOK: Book = Book(Mutex::new(Vec::new()));
    log::set_logger(&BOOK).unwrap();
    log::set_max_level(LevelFilter::Trace);
    let name = name();
    let mut server = Config::new().max_peers(1).peer_copy(false).bind(&name).unwrap();
    let clients = thread::spawn(move || {
        let mut clients = [(); 2].map(|()| Config::new().open().unwrap());
        assert_eq!(clients.each_mut().map(|it| it.connect(&name).is_ok()), [true, false]);
        let server = clients[0].peers().next().unwrap();
        clients[0].send(server.tag(7), b"not shown").unwrap();
    });
    while !matches!(server.within(PATIENCE).next_event().unwrap(), Event::Left(..)) {}
    clients.join().unwrap();

    let mut book = BOOK.0.lock().unwrap().clone();
    book.retain(|(thread, ..)| *thread == thread::current().id());
    let traced: Vec<_> = book.extract_if(.., |it| it.1 == Level::Trace).map(|it| it.2).collect();
    let traced: Vec<_> = traced.iter().map(|line| line.split_once(": ").unwrap().1).collect();
    assert_eq!(traced, ["peer 0 joins", "peer 0 sends kind 1, tag 7", "peer 0 ends: Closed"]);
    let expected = [
        (Level::Debug, format!("transom: peer 0 (process {}, ", std::process::id())),
        (Level::Warn, "transom: a client was turned away: the limit of 1 peers".into()),
        (Level::Debug, "transom: peer 0 left: the peer closed the link".into()),
    ];
    assert_eq!(book.len(), expected.len(), "{book:?}");
    for ((_, level, line), (wanted, start)) in book.iter().zip(expected) {
        assert!(*level == wanted && line.starts_with(&start), "{level}: {line}");
    }
}
