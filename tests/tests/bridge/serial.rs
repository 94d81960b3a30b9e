//! The carrier for byte streams, on a UART that is slow and noisy.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::convert::Infallible;
use std::rc::Rc;

use embedded_io::{ErrorType, Read, ReadReady, Write, WriteReady};
use fastrand::Rng;
use transom_core::bridge::serial::{Decoder, Serial, encode, encoded_size};
use transom_tests::payload::pattern;
use transom_tests::sim;

use crate::pair::{Board, CONFIG, done};

type Fifo = Rc<RefCell<VecDeque<u8>>>;

/// Holds 16 bytes, and drops, changes or adds one in 3,000.
struct Uart {
    inbound: Fifo,
    outbound: Fifo,
    rng: Rng,
}

impl ErrorType for Uart {
    type Error = Infallible;
}

impl ReadReady for Uart {
    fn read_ready(&mut self) -> Result<bool, Infallible> {
        Ok(!self.inbound.borrow().is_empty())
    }
}

impl Read for Uart {
    fn read(&mut self, to: &mut [u8]) -> Result<usize, Infallible> {
        to[0] = self.inbound.borrow_mut().pop_front().expect("this read would block");
        Ok(1)
    }
}

impl WriteReady for Uart {
    fn write_ready(&mut self) -> Result<bool, Infallible> {
        Ok(self.outbound.borrow().len() < 16)
    }
}

impl Write for Uart {
    fn write(&mut self, from: &[u8]) -> Result<usize, Infallible> {
        assert!(self.write_ready()?, "this write would block");
        let (byte, noise) = (from[0], self.rng.u8(..));
        let bytes: &[u8] = match self.rng.u16(..9000) {
            0 => &[],
            1 => &[noise],
            2 => &[byte, noise],
            _ => &[byte],
        };
        self.outbound.borrow_mut().extend(bytes);
        Ok(1)
    }

    fn flush(&mut self) -> Result<(), Infallible> {
        Ok(())
    }
}

#[test]
fn a_message_crosses_a_noisy_line_at_115200_baud() {
    for seed in sim::seeds(10) {
        let mut rng = Rng::with_seed(seed);
        let fifos = [b"boot loader\r\n".as_slice(), &[]]
            .map(|it| Fifo::new(VecDeque::from(it.to_vec()).into()));
        let mut sides = [0, 1].map(|side| {
            let (inbound, outbound) = (fifos[side].clone(), fifos[1 - side].clone());
            let uart = Uart { inbound, outbound, rng: rng.fork() };
            let serial = Serial::<_, { encoded_size(CONFIG.mtu as usize) }>::new(uart);
            (serial, Board::usual(1, &mut rng))
        });
        let (message, mut buffer, mut sent) = (pattern(seed, 30_000), vec![0; 30_000], None);
        // Each turn moves 16 bytes. Ten thousand are five times what the message needs.
        let received = (0..10_000).find_map(|turn| {
            for (serial, board) in &mut sides {
                serial.poll(&mut board.gateway, turn * 1_389_000).unwrap();
            }
            sent = sent.or_else(|| done(|| sides[0].1.plain.send(&message)));
            done(|| sides[1].1.plain.recv(&mut buffer))
        });
        assert_eq!(received, Some(Ok(message.len())), "seed {seed}");
        assert!(buffer == message);
    }
}

#[test]
fn a_run_too_long_for_the_decoder_costs_no_other_packet() {
    let (mut decoder, mut line) = (Decoder::new([0; encoded_size(8)]), [0; encoded_size(8)]);
    let len = encode(b"a\0\0packt", &mut line).unwrap();
    let bytes = [7; 100].iter().chain(&line[..len]);
    let found: Vec<_> = bytes.filter_map(|&byte| decoder.push(byte).map(<[u8]>::to_vec)).collect();
    assert_eq!(found, [b"a\0\0packt"]);
}
