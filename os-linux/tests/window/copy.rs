//! Peer copy between declared memory.

use std::time::Duration;

use transom_linux::{Attachment, Config, PeerCopy};

use crate::support::*;

/// The borrowed file differs from the lent memory, so the bytes that arrive show which way they came.
#[test]
fn a_message_is_pulled_only_from_memory_that_both_sides_have_declared() {
    const SIZE: usize = 400_000;
    let folder = Folder::new();
    let window = format!("window:{}", folder.file("window", 1 << 16));
    let (memory, borrowed) = (pattern(SIZE, 1), folder.file("borrowed", SIZE));
    let (file, other) = (std::fs::read(&borrowed).unwrap(), pattern(SIZE, 2));
    for (options, message, expected) in [
        ("borrow-at=0x20000000", &memory[..], &file[..]),
        ("borrow-at=0x20000000,memory=device", &memory[3..200_002], &file[3..200_002]),
        ("borrow-at=0x20001000,borrow-offset=4K", &memory[5000..], &file[5000..]),
        ("borrow-at=0x20000000", &other[..], &other[..]),
        ("borrow-at=0x20000004", &memory[..], &memory[..]),
        ("borrow-at=0x20000000,borrow-size=1K", &memory[..], &memory[..]),
    ] {
        let address = format!("{window},half=second,borrow={borrowed},{options}");
        let mut receiver = bind(&address);
        let receiver = std::thread::spawn(move || {
            let (mut buffer, peer) = (vec![0; SIZE], receiver.connect(&address).unwrap());
            assert_eq!(receiver.peer_info(peer).unwrap().peer_copy, PeerCopy::On);
            let len = receiver.within(PATIENCE).recv(&mut buffer).unwrap().len;
            (buffer[..len].to_vec(), receiver)
        });
        let mut sender = Config::new().linger(Duration::ZERO).open().unwrap();
        sender.attach(Attachment::new(&window).lend(&raw const memory[..], 0x2000_0000)).unwrap();
        let peer = sender.within(PATIENCE).connect(&window).unwrap();
        sender.within(PATIENCE).send(peer, message).unwrap();
        assert!(receiver.join().unwrap().0 == expected, "{options}");
    }
}
