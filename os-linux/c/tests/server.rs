//! The Rust side of `client.c`, whose constants these are.

use std::error::Error;
use std::sync::Arc;

use transom_linux::{Endpoint, Filter, Rights, Segment};

const DOUBLE: u32 = 1;
const ANSWER: u32 = 2;
const LARGEST: usize = 3 << 20;

const ECHO: u64 = 0;
const KEY: u64 = 1;
const SUM_IN_PLACE: u64 = 2;
const SEND_SEGMENT: u64 = 3;
const DIE: u64 = 4;

fn main() -> Result<(), Box<dyn Error>> {
    let mut endpoint = Endpoint::bind(&std::env::args().nth(1).ok_or("usage: server NAME")?)?;
    endpoint.set_handler(DOUBLE, |it| it.reply(ANSWER, 2 * it.header, it.payload).unwrap())?;
    let mut buffer = vec![0; LARGEST];
    loop {
        let message = endpoint.recv_from(Filter::ANY_TAG.view(), &mut buffer)?;
        let (back, bytes) = (message.peer.tag(message.tag), &mut buffer[..message.len]);
        match message.tag {
            ECHO => endpoint.send(back.data(message.data.ok_or("no data")?), bytes)?,
            KEY => {
                let mut memory = 1.5f64.to_ne_bytes().to_vec();
                memory.resize(LARGEST, 0);
                let key = endpoint.register(memory, Rights::all(), Some(message.peer))?;
                endpoint.send(back, &key.to_bytes())?;
            }
            SUM_IN_PLACE => {
                let view = message.view.ok_or("the message was copied")?;
                assert!(endpoint.view(view)?.copy_to(0, bytes));
                endpoint.release(view)?;
                endpoint.send(back.data(bytes.iter().copied().map(u64::from).sum()), &[])?;
            }
            SEND_SEGMENT => {
                let mut segment = Segment::new(LARGEST)?;
                segment.fill(42);
                endpoint.post_segment(back, &Arc::new(segment), ..)?;
            }
            // The endpoint is not dropped.
            DIE => std::process::exit(0),
            tag => return Err(format!("the tag {tag} is unknown").into()),
        }
    }
}
