//! Two plain links, each with a carrier, on the two ends of a line.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::convert::Infallible;
use std::rc::Rc;

use embedded_io::{ErrorType, Read, ReadReady, Write, WriteReady};
use transom_bare::Polling;
use transom_bare::memory::{Cache, Cached};
use transom_bare::serial::{Carrier, Settings, Space};

use crate::support::*;

type Wire = Rc<RefCell<VecDeque<u8>>>;

struct Uart {
    from: Wire,
    to: Wire,
}

impl ErrorType for Uart {
    type Error = Infallible;
}

impl ReadReady for Uart {
    fn read_ready(&mut self) -> Result<bool, Infallible> {
        Ok(!self.from.borrow().is_empty())
    }
}

impl Read for Uart {
    fn read(&mut self, bytes: &mut [u8]) -> Result<usize, Infallible> {
        Ok(std::io::Read::read(&mut *self.from.borrow_mut(), bytes).unwrap())
    }
}

impl WriteReady for Uart {
    fn write_ready(&mut self) -> Result<bool, Infallible> {
        Ok(true)
    }
}

impl Write for Uart {
    fn write(&mut self, bytes: &[u8]) -> Result<usize, Infallible> {
        self.to.borrow_mut().extend(bytes);
        Ok(bytes.len())
    }

    fn flush(&mut self) -> Result<(), Infallible> {
        Ok(())
    }
}

/// A link and its carrier share this cache, and either may interrupt a write of the other's.
#[derive(Clone, Copy)]
struct OneCore;

impl Cache for OneCore {
    const LINE: usize = 32;

    fn clean(&self, _: usize, _: usize) {}

    unsafe fn invalidate(&self, address: usize, _: usize) {
        panic!("a write to the line at {address:#x} could be lost");
    }
}

#[test]
fn a_message_crosses_a_line_and_no_cached_write_is_dropped() {
    let wires = [Wire::default(), Wire::default()];
    let [(mut caller, mut near), (mut answerer, mut far)] = [0, 1].map(|side| {
        let uart = Uart { from: wires[side].clone(), to: wires[1 - side].clone() };
        let settings = [Settings::CALLING, Settings::STANDBY][side];
        let space = leak(Space::<512>::UNUSED);
        let (carrier, link) =
            Carrier::new::<2, _>(uart, space, SMALL, Cached(OneCore), Polling, settings);
        (carrier, link.plain().unwrap())
    });
    let (message, mut buffer) = (pattern(0, 3000), [0; 3000]);
    let (mut now, mut sent, mut received) = (0, None, None);
    let results = until(|| {
        now += 100_000;
        let _ = (caller.poll(now), answerer.poll(now));
        sent = sent.or_else(|| done(near.steps().send(&message)));
        received = received.or_else(|| done(far.steps().recv(&mut buffer)));
        sent.zip(received)
    });
    assert_eq!(results, (Ok(()), Ok(3000)));
    assert!(buffer == *message);
}
