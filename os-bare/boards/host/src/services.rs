//! Active messages, RMA, atomics and loans with `firmware/src/bin/services.rs` or `c/services.c`.

use std::fmt::Debug;
use std::sync::mpsc::{Receiver, channel};

use transom_linux::{Error, Event, Filter, Key, Operation, Rights};

use crate::Result;
use crate::talk::{PATIENCE, Talk, check, pattern};

const KEY: u64 = 1 << 63 | 1;
const LOAN: u64 = 1 << 63 | 2;
const DONE: u64 = 1 << 63 | 3;
const ASK: u32 = 0;
const ANSWER: u32 = 1;
const COUNTED: u32 = 2;
/// The length of the reads and writes: several of the firmware's buffers.
const LEN: usize = 6000;
/// The size of the firmware's registered memory.
const MEMORY: usize = 8192;

fn same<T: PartialEq + Debug>(what: &str, found: T, wanted: T) -> Result {
    check(found == wanted, || format!("{what} gave {found:?}, and not {wanted:?}"))
}

impl Talk {
    pub fn services(mut self) -> Result {
        self.ask()?;
        self.be_visited()?;
        self.visit()
    }

    /// The headers and payloads of the active messages with this id.
    fn listen(&mut self, id: u32) -> Result<Receiver<(u64, Vec<u8>)>> {
        let (heard, messages) = channel();
        self.endpoint
            .set_handler(id, move |it| _ = heard.send((it.header, it.payload.to_vec())))?;
        Ok(messages)
    }

    fn ask(&mut self) -> Result {
        let answers = self.listen(ANSWER)?;
        for len in [0, 5, 100, 4096] {
            let (payload, header) = (pattern(len, 1), 1 << 40);
            self.endpoint.within(PATIENCE).send(self.peer.active(ASK, header), &payload)?;
            let answer = self.endpoint.within(PATIENCE).run_until(|| answers.try_recv().ok())?;
            let sum = header + payload.iter().map(|&byte| u64::from(byte)).sum::<u64>();
            same("an active message", answer, (sum, payload[..len.min(8)].to_vec()))?;
        }
        println!("host: the firmware's handler answered active messages of 0 to 4096 bytes");
        Ok(())
    }

    fn be_visited(&mut self) -> Result {
        let (bytes, counted) = (pattern(LEN, 2), self.listen(COUNTED)?);
        let memory = [&bytes[..], &[0; LEN], &40u64.to_le_bytes()].concat();
        let key = self.endpoint.register(memory, Rights::all(), None).map_err(|it| it.error)?;
        self.endpoint.within(PATIENCE).send(self.peer.tag(KEY), &key.to_bytes())?;
        self.expect(Filter::tag(LOAN), &bytes[..100])?;

        same("the firmware's atomic", counted.try_recv()?.0, 40)?;
        let written = std::iter::from_fn(|| self.endpoint.try_event()).find_map(|it| match it {
            Event::Written(written) => Some((written.offset, written.len, written.data)),
            _ => None,
        });
        same("the firmware's write", written, Some((LEN, LEN, 7)))?;
        let wanted = [&bytes[..], &bytes, &42u64.to_le_bytes()].concat();
        check(self.endpoint.withdraw(key)? == wanted, || "the host's memory is wrong".into())?;
        println!("host: the firmware read, wrote, added, and sent an active message and a loan");
        Ok(())
    }

    fn visit(&mut self) -> Result {
        let mut key = [0; 16];
        self.endpoint.within(PATIENCE).recv_from(Filter::tag(KEY), &mut key)?;
        let (peer, bytes, mut back) = (self.peer, pattern(LEN, 3), vec![0; LEN]);
        let at = |offset: usize| peer.at(Key::from_bytes(key), offset as u64);
        let endpoint = &mut self.endpoint;
        endpoint.within(PATIENCE).write(at(1), &bytes)?;
        endpoint.within(PATIENCE).read(at(1), &mut back)?;
        check(back == bytes, || "a read did not give what was written".into())?;
        let beyond = endpoint.within(PATIENCE).write(at(MEMORY - 1), &[1, 2]);
        same("a write beyond the end", beyond, Err(Error::OutOfBounds))?;

        let (mut count, mut level) = ([0u32], [0f32]);
        endpoint.within(PATIENCE).atomic(at(7000), Operation::Sum, &[5u32], &mut [])?;
        endpoint.within(PATIENCE).atomic(at(7000), Operation::SwapEq, &[9, 5], &mut count)?;
        endpoint.within(PATIENCE).atomic(at(7004), Operation::Sum, &[1.5f32], &mut [])?;
        endpoint.within(PATIENCE).atomic(at(7004), Operation::Product, &[3.0], &mut level)?;
        same("atomics", (count, level), ([5], [1.5]))?;

        let mut memory = vec![0; MEMORY];
        memory[1..=LEN].copy_from_slice(&bytes);
        memory[7000..7008].copy_from_slice(&[9u32.to_le_bytes(), 4.5f32.to_le_bytes()].concat());
        endpoint.within(PATIENCE).send(peer.tag(DONE), &[])?;
        self.expect(Filter::tag(DONE), &memory)?;
        let late = self.endpoint.within(PATIENCE).read(at(0), &mut [0]);
        same("a withdrawn key", late, Err(Error::BadKey))?;
        println!("host: wrote, read and ran atomics in the firmware, within its bounds and key");
        Ok(())
    }
}
