//! A Linux endpoint and a peer that is only a script of bytes, on a window in a file.
//!
//! A frame is written from its kind on: kind, flags, size, tag, body. Dots stand for a name that the
//! endpoint is free to choose.

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::time::{Duration, Instant};

use tempfile::NamedTempFile;
use transom_linux::{
    Atomic, Completion, Config, End, Endpoint, Error, Event, Filter, Key, NumberType, OpId,
    Operation, Options, PeerId, Rights,
};

use crate::{bytes, digits, hex};

/// Where the script's region starts in the file, and its parts in that.
const HALF: u64 = 0x8000;
const REPORT: u64 = 0x40;
const SLOTS: u64 = 0x80;
const POOL: u64 = 0x2080;
const FIRST_COUNT: u32 = 0xFFFF_FFE0;

const HEADER: &str = "
    5452534d 01000000                            # magic, version
    5d000080                                     # capabilities, one of them from the future
    40000000 80000000 40000000 00010000 04000000 # 64 slots of 128 bytes, 4 buffers of 256
    40000000 80000000 80200000 80240000          # report, slots, pool, size
    00000000 01000000 00000000                   # not closed, polling
    e0ffffff e0ff0000 00000100 00000100          # consumed, credit, share, most
    00000000 00000000 00000000 00100000          # refused, revoked, heartbeat, active_max
";

struct Script {
    endpoint: Endpoint,
    peer: PeerId,
    file: File,
    said: u32,
    heard: u32,
}

fn word(file: &File, at: u64) -> u32 {
    let mut word = [0; 4];
    file.read_exact_at(&mut word, at).unwrap();
    u32::from_le_bytes(word)
}

fn until<T>(mut look: impl FnMut() -> Option<T>) -> T {
    let deadline = Instant::now() + Duration::from_secs(30);
    loop {
        if let Some(found) = look() {
            return found;
        }
        assert!(Instant::now() < deadline, "nothing came");
        std::thread::sleep(Duration::from_micros(200));
    }
}

impl Script {
    fn join() -> Self {
        Self::join_as(HEADER, Config::new())
    }

    /// As `join`, with `CAP_AHEAD`, and an endpoint that offers all but the shortest messages.
    fn join_ahead() -> Self {
        Self::join_as(&HEADER.replace("5d000080", "5d020080"), Config::new().eager_limit(2))
    }

    fn join_as(header: &str, config: Config) -> Self {
        let (file, path) = NamedTempFile::new().unwrap().into_parts();
        file.set_len(2 * HALF).unwrap();
        file.write_all_at(&bytes(header), HALF + 4).unwrap();
        let mut endpoint = config.bind(&format!("window:{}", path.display())).unwrap();
        let peer = until(|| {
            let theirs = word(&file, 0);
            let ready = if (theirs >> 16) & 0x7FFF == 5 { 1 << 31 } else { 0 };
            let hello = ready | (theirs & 0x7FFF) << 16 | 5;
            file.write_all_at(&hello.to_le_bytes(), HALF).unwrap();
            if let Some(Event::Joined(peer)) = endpoint.try_event() { Some(peer) } else { None }
        });
        Self { endpoint, peer, file, said: 0, heard: 0 }
    }

    fn say(&mut self, frame: &str) {
        let count = FIRST_COUNT.wrapping_add(self.said);
        let slot = [&(count | 1 << 31).to_le_bytes()[..], &bytes(frame)].concat();
        self.file.write_all_at(&slot, HALF + SLOTS + u64::from(count % 64) * 128).unwrap();
        self.said += 1;
    }

    /// Returns the digits that stand where the dots are.
    #[track_caller]
    fn hear(&mut self, frame: &str) -> String {
        let Self { endpoint, file, .. } = self;
        let [slot_size, slot_count, slots] = [20, 24, 40].map(|at| word(file, at));
        let count = FIRST_COUNT.wrapping_add(self.heard);
        let slot = u64::from(slots + count % slot_count * slot_size);
        until(|| (endpoint.progress(), word(file, slot) == count | 1 << 31).1.then_some(()));
        let mut found = vec![0; 12 + (word(file, slot + 4) >> 16) as usize];
        file.read_exact_at(&mut found, slot + 4).unwrap();
        file.write_all_at(&count.wrapping_add(1).to_le_bytes(), HALF + REPORT).unwrap();
        self.heard += 1;

        let (mut found, frame) = (hex(&found), digits(frame));
        let free = frame.find('.').map_or(0..0, |start| start..start + 16);
        let name = found[free.clone()].to_owned();
        found.replace_range(free, &".".repeat(name.len()));
        assert_eq!(found, frame);
        name
    }

    fn post_recv(&mut self, filter: Filter) -> OpId {
        self.endpoint.post_recv(filter, vec![0; 64]).unwrap()
    }

    fn finish(&mut self, op: OpId) -> Completion {
        self.endpoint.within(Duration::from_secs(30)).wait(op).unwrap()
    }

    #[track_caller]
    fn received(&mut self, op: OpId, payload: &[u8]) -> Option<u64> {
        let Completion { result, buffer, .. } = self.finish(op);
        let message = result.unwrap();
        assert_eq!(&buffer[..message.len], payload);
        message.data
    }
}

#[test]
fn messages_and_streams() {
    let mut script = Script::join();
    script.file.write_all_at(b"pool", HALF + POOL).unwrap();
    script.say("01 06 0a00 0700000000000000 0900000000000000 6869"); // MESSAGE with tag and data
    script.say("01 01 0800 0000000000000000 80200000 04000000"); // MESSAGE in a buffer
    script.say("05 00 0000 0010000000000000"); // WANT
    script.say("02 00 0800 0000000000000000 0900000000000000"); // START
    script.say("04 00 0000 0000000000000000"); // STOP
    script.say("02 02 0800 0800000000000000 0300000000000000"); // START
    script.say("03 00 0200 0000000000000000 6162"); // MORE
    script.say("03 00 0100 0000000000000000 63");
    for (filter, payload, data) in [
        (Filter::tag(7), &b"hi"[..], Some(9)),
        (Filter::UNTAGGED, b"pool", None),
        (Filter::tag(8), b"abc", None),
    ] {
        let op = script.post_recv(filter);
        assert_eq!(script.received(op, payload), data);
    }
    script.endpoint.post_send(script.peer.tag(7).data(9), b"hi".into()).unwrap();
    script.hear("01 06 0a00 0700000000000000 0900000000000000 6869");
}

#[test]
fn offers_and_loans() {
    let mut script = Script::join();
    let op = script.post_recv(Filter::tag(7));
    script.say("06 02 1000 0700000000000000 0300000000000000 5100000000000000"); // OFFER
    let name = script // ACCEPT
        .hear("07 00 1800 5100000000000000 ................ 0000000000000000 0300000000000000");
    script.say(&format!("08 00 0300 {name} 616263")); // DATA
    script.hear("09 00 0800 5100000000000000 00000000 00000000"); // DONE
    script.received(op, b"abc");

    script.say("06 02 1000 0700000000000000 0300000000000000 5200000000000000");
    script.say("0a 02 1000 0700000000000000 0300000000000000 5200000000000000"); // WITHDRAW
    script.hear("09 00 0800 5200000000000000 01000000 00000000");

    let op = script.post_recv(Filter::tag(7));
    script.file.write_all_at(b"loan", HALF + POOL).unwrap();
    script.say("06 43 1800 0700000000000000 0400000000000000 5300000000000000 80200000 04000000");
    script.hear("09 00 0800 5300000000000000 00000000 00000000");
    script.received(op, b"loan");

    let op = script.endpoint.post_send(script.peer.tag(7), vec![0x61; 1 << 20]).unwrap();
    let name = script.hear("06 02 1000 0700000000000000 0000100000000000 ................");
    script.say(&format!("07 00 1800 {name} 5400000000000000 0000000000000000 0200000000000000"));
    script.hear("08 00 0200 5400000000000000 6161");
    script.endpoint.abort(op);
    script.hear(&format!("0b 02 1000 0700000000000000 0000100000000000 {name}")); // REVOKE
}

#[test]
fn a_receiver_keeps_the_bytes_sent_ahead_only_if_it_has_matched() {
    const OFFER: &str = "06 02 1000 0700000000000000 0300000000000000 5100000000000000";
    const AHEAD: &str = "13 00 0200 0000000000000000 6162";
    const ALL: &str = "00 1800 5100000000000000 ................ 0000000000000000 0300000000000000";
    const DONE: &str = "09 00 0800 5100000000000000 00000000 00000000";
    let mut script = Script::join_ahead();

    let op = script.post_recv(Filter::tag(7));
    script.say(OFFER);
    script.say(AHEAD);
    let name = script.hear(&format!("14 {ALL}")); // RESUME
    script.say(&format!("08 00 0100 {name} 63"));
    script.hear(DONE);
    script.received(op, b"abc");

    // The receive comes too late.
    script.say(OFFER);
    script.say(AHEAD);
    until(|| (!script.endpoint.progress()).then_some(()));
    let op = script.post_recv(Filter::tag(7));
    let name = script.hear(&format!("07 {ALL}"));
    script.say(&format!("08 00 0300 {name} 646566"));
    script.hear(DONE);
    script.received(op, b"def");

    // The receive is too short for what may come.
    let op = script.endpoint.post_recv(Filter::tag(7), vec![0]).unwrap();
    script.say(OFFER);
    script.say(AHEAD);
    let name = script.hear(&format!("07 {}", ALL.replace("03", "01")));
    script.say(&format!("08 00 0100 {name} 67"));
    script.hear(DONE);
    assert_eq!(script.finish(op).buffer, b"g");

    // The sender has given up before the match, with all of its bytes out.
    let op = script.post_recv(Filter::tag(7));
    script.file.write_all_at(&[1], HALF + REPORT + 20).unwrap(); // revoked
    script.say(OFFER);
    script.say("13 00 0300 0000000000000000 616263");
    script.say(&OFFER.replacen("06", "0b", 1));
    script.hear(&format!("07 {ALL}"));
    assert_eq!(script.finish(op).result, Err(Error::Aborted(script.peer)));
}

#[test]
fn more_bytes_ahead_than_the_offer_has_end_the_session() {
    let mut script = Script::join_ahead();
    let op = script.post_recv(Filter::tag(7));
    script.say("06 02 1000 0700000000000000 0300000000000000 5100000000000000");
    script.say("13 00 0400 0000000000000000 61626364");
    let done = script.finish(op);
    assert!(matches!(done.result, Err(Error::PeerGone(_, End::Failed(_)))), "{done:?}");
    assert_eq!(done.buffer, [0; 64]);
}

#[test]
fn a_sender_goes_ahead_once_for_each_resume() {
    const OFFER: &str = "06 02 1000 0700000000000000 0300000000000000 ................";
    const ALL: &str = "5400000000000000 0000000000000000 0300000000000000";
    const AHEAD: &str = "13 00 0300 0000000000000000 616263";
    const DATA: &str = "08 00 0300 5400000000000000 616263";
    let mut script = Script::join_ahead();
    // Whether it must be delivered, the frame after the offer, the answer, and the frame after that.
    for (delivered, ahead, answer, rest) in [
        (false, None, "14", Some(DATA)),
        (false, Some(AHEAD), "14", None),
        (true, None, "14", Some(DATA)),
        (false, Some(AHEAD), "07", Some(DATA)),
        (false, None, "07", Some(DATA)),
    ] {
        let options = if delivered { Options::DELIVERED } else { Options::empty() };
        let to = script.peer.tag(7).options(options);
        let op = script.endpoint.post_send(to, b"abc".into()).unwrap();
        let name = script.hear(OFFER);
        ahead.map(|frame| script.hear(frame));
        script.say(&format!("{answer} 00 1800 {name} {ALL}"));
        rest.map(|frame| script.hear(frame));
        script.say(&format!("09 00 0800 {name} 00000000 00000000"));
        script.finish(op).result.unwrap();
    }
}

#[test]
fn a_loan_outlasts_the_revocation_of_another_offer() {
    let mut script = Script::join();
    let op = script.post_recv(Filter::tag(7));
    script.file.write_all_at(b"loan", HALF + POOL).unwrap();
    script.file.write_all_at(&[1], HALF + REPORT + 20).unwrap(); // revoked
    script.say("06 43 1800 0700000000000000 0400000000000000 5300000000000000 80200000 04000000");
    until(|| (!script.endpoint.progress()).then_some(()));
    assert!(!script.endpoint.is_over(op));
    script.say("0b 02 1000 0800000000000000 0300000000000000 5100000000000000");
    script.hear("09 00 0800 5300000000000000 00000000 00000000");
    script.received(op, b"loan");
}

#[test]
fn active_messages() {
    let mut script = Script::join();
    let handler = |message: &mut transom_linux::Active| {
        message.reply(4, message.header + 1, message.payload).unwrap();
    };
    script.endpoint.set_handler(3, handler).unwrap();
    script.say("01 16 0a00 0700000000000000 0300000000000000 6869");
    script.hear("0c 16 0a00 0800000000000000 0400000000000000 6869"); // REPLY
    script.endpoint.post_send(script.peer.active(3, 7), b"hi".into()).unwrap();
    script.hear("01 16 0a00 0700000000000000 0300000000000000 6869");
}

#[test]
fn a_target_of_writes_reads_and_atomics() {
    let mut script = Script::join();
    let key = script.endpoint.register(vec![0; 16], Rights::all(), None).unwrap();
    let (key, zero) = (hex(&key.to_bytes()[..8]), "0000000000000000");
    let access = format!("{key} 0400000000000000 0200000000000000");
    script.say(&format!("0d 00 2100 {zero} {access} {zero} 61")); // WRITE
    script.say(&format!("0d 00 2100 {zero} {access} 0100000000000000 62"));
    script.hear(&format!("11 00 0800 {zero} 00000000 00000000")); // RESULT
    // ATOMIC: fetch and add, on one unsigned number of 16 bits.
    script.say(&format!("10 00 1a00 {zero} {key} 0400000000000000 01000000 02 01 01 00 0101"));
    script.hear(&format!("11 00 0a00 {zero} 00000000 00000000 6162"));
    for read_or_pull in ["0e", "0f"] {
        script.say(&format!("{read_or_pull} 00 2000 {zero} {access} {zero}"));
        script.hear(&format!("11 00 0a00 {zero} 00000000 00000000 6263"));
    }
    script.say(&format!("0e 00 2000 {zero} {key} 0f00000000000000 0200000000000000 {zero}"));
    script.hear(&format!("11 00 0800 {zero} 07000000 00000000"));
}

#[test]
fn an_initiator_of_writes_reads_and_atomics() {
    let mut script = Script::join();
    let at = script.peer.at(Key::from_bytes(0x4B_u128.to_le_bytes()), 4);
    let (place, zero) = ("4b00000000000000 0400000000000000", "0000000000000000");
    let op = script.endpoint.post_write(at.data(9), b"ab".into()).unwrap();
    script
        .hear(&format!("0d 04 2a00 {zero} 0900000000000000 {place} 0200000000000000 {zero} 6162"));
    script.say(&format!("11 00 0800 {zero} 05000000 00000000"));
    assert_eq!(script.finish(op).result, Err(Error::BadKey));

    let op = script.endpoint.post_read(at, vec![0; 2]).unwrap();
    script.hear(&format!("0e 00 2000 {zero} {place} 0200000000000000 {zero}"));
    script.say(&format!("11 00 0900 {zero} 04000000 00000000 61"));
    script.say(&format!("11 00 0900 {zero} 00000000 00000000 62"));
    script.received(op, b"ab");

    let swap = Atomic { operation: Operation::SwapEq, number: NumberType::I8, fetch: true };
    let op = script.endpoint.post_atomic(at, swap, vec![1, 2, 0]).unwrap();
    script.hear(&format!("10 00 1a00 {zero} {place} 01000000 0c 10 01 00 01 02"));
    script.say(&format!("11 00 0900 {zero} 00000000 00000000 03"));
    assert_eq!(script.finish(op).buffer, [1, 2, 3]);
}
