use std::io::{self, ErrorKind};
use std::thread;
use std::time::Duration;

use transom_linux::{Config, Endpoint, Error, Filter, SetupError};
use zerocopy::{FromBytes, Immutable, IntoBytes};

use crate::support::{PATIENCE, SIZES, configs, name, noise, pair};

#[test]
fn a_vector_has_its_messages_length_and_one_over_the_limit_is_dropped() {
    for config in configs() {
        let [(mut near, far_id), (mut far, near_id)] = pair(&config);
        let sender = thread::spawn(move || {
            for len in SIZES {
                far.send(near_id, &noise(len, len + 1)).unwrap();
                far.send(near_id, &noise(len, len)).unwrap();
            }
        });
        for len in SIZES {
            let over = near.within(PATIENCE).recv_vec(far_id, len);
            assert_eq!(over, Err(Error::Truncated { peer: far_id, tag: 0, len: len as u64 + 1 }));
            let (bytes, message) = near.within(PATIENCE).recv_vec(far_id, len).unwrap();
            assert!(bytes == noise(len, len) && bytes.capacity() == len && message.len == len);
        }
        sender.join().unwrap();
    }
}

#[test]
fn a_value_needs_a_message_of_its_size() {
    #[repr(C)]
    #[derive(Debug, PartialEq, FromBytes, IntoBytes, Immutable)]
    struct Point([u32; 2]);

    let [(mut near, peer), (mut far, near_id)] = pair(&Config::new());
    far.send_value(near_id, &7u32).unwrap();
    far.send_value(near_id, &[7u32; 3][..]).unwrap();
    far.send_value(near_id, &Point([1, 2])).unwrap();
    let mut next = || near.within(PATIENCE).recv_value::<Point>(peer).map(|(point, _)| point);
    assert_eq!(next(), Err(Error::TooShort { peer, len: 4, needed: 8 }));
    assert_eq!(next(), Err(Error::Truncated { peer, tag: 0, len: 12 }));
    assert_eq!(next(), Ok(Point([1, 2])));
    assert_eq!(near.recv_value::<Point>(Filter::UNTAGGED.view()), Err(Error::BadArgument));
}

#[test]
fn an_io_error_has_the_kind_and_keeps_the_cause() {
    let name = name();
    let mut endpoint = Endpoint::bind(&name).unwrap();
    let taken = io::Error::from(Endpoint::bind(&name).unwrap_err());
    assert_eq!(taken.kind(), ErrorKind::AddrInUse);
    assert!(matches!(taken.downcast(), Ok(SetupError::NameTaken(it)) if it == name));
    let late = io::Error::from(endpoint.within(Duration::ZERO).recv(&mut []).unwrap_err());
    assert_eq!((late.kind(), late.downcast().ok()), (ErrorKind::TimedOut, Some(Error::TimedOut)));
}
