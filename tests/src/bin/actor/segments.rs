//! The roles that own segments, and that read them.

use std::sync::Arc;

use transom_linux::{Event, Filter, Segment};
use transom_tests::payload::{assert_same, copy_of, pattern};

use crate::{Result, Stage};

/// Checks each message against the pattern of its tag, and says whether it was read in place.
pub fn viewer(Stage { name, config, room, holds, .. }: Stage) -> Result {
    let (mut endpoint, mut buffer) = (config.bind(&name)?, vec![0; room]);
    println!("bound");
    loop {
        let message = endpoint.recv_from(Filter::ANY_TAG.view(), &mut buffer)?;
        let expected = pattern(message.tag, message.len);
        let Some(view) = message.view else {
            assert_same(&buffer[..message.len], &expected);
            println!("copied");
            continue;
        };
        // A sender may be killed at any time.
        if let Ok(bytes) = endpoint.view(view) {
            assert_same(&copy_of(bytes), &expected);
        }
        println!("viewed");
        if !holds {
            let _ = endpoint.release(view);
        }
    }
}

/// Posts a send of a segment, which it keeps.
pub fn shower(Stage { name, config, room, .. }: Stage) -> Result {
    let (mut endpoint, mut segment) = (config.open()?, Segment::new(room)?);
    segment.copy_from_slice(&pattern(0, room));
    let (peer, segment) = (endpoint.connect(&name)?, Arc::new(segment));
    endpoint.post_segment(peer.tag(0), &segment, ..)?;
    println!("posted");
    loop {
        endpoint.next_event();
    }
}

/// Grants each peer a writable segment. On each write's event, it looks for the pattern of its data.
pub fn board(Stage { name, config, room, .. }: Stage) -> Result {
    let (mut endpoint, segment) = (config.bind(&name)?, Arc::new(Segment::writable(room)?));
    segment.write(0, &pattern(0, room));
    println!("bound");
    loop {
        match endpoint.next_event() {
            Event::Joined(peer) => {
                let key = endpoint.register_segment(&segment, peer)?;
                endpoint.send(peer, &key.to_bytes())?;
            }
            Event::Written(written) => {
                let mut found = vec![0; room];
                segment.read(0, &mut found);
                assert_same(&found, &pattern(written.data, room));
                println!("holds pattern {}", written.data);
            }
            _ => {}
        }
    }
}
