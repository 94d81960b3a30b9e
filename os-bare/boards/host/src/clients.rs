//! Ordinary programs, each a client of one channel of `c/rtos/main.c`. They check all that they get,
//! print a line for each round, and connect again when their conversation ends.

use transom_linux::{Endpoint, Error, Filter, PeerId};

use crate::Result;
use crate::talk::{PATIENCE, check, pattern};

/// What the firmware should send in a round, after it has been sent the same if the program `asks`.
pub struct Program {
    asks: bool,
    message: fn(u64) -> Vec<u8>,
}

pub const CONTROL: Program =
    Program { asks: true, message: |round| pattern([0, 5, 300, 9000][round as usize % 4], round) };
pub const LOG: Program = Program { asks: false, message: |round| format!("{round:<200}").into() };
pub const RECORD: Program = Program {
    asks: false,
    message: |round| (0..16).flat_map(|piece| [(round + piece) as u8; 1024]).collect(),
};

impl Program {
    pub fn run(&self, address: &str) -> Result {
        let mut endpoint = Endpoint::new()?;
        for conversation in 0.. {
            let peer = endpoint.within(PATIENCE).connect(address)?;
            for round in 0.. {
                match self.round(&mut endpoint, peer, round) {
                    Ok(is_right) => check(is_right, || format!("round {round} came wrong"))?,
                    Err(Error::PeerGone(_, end)) => {
                        println!("ended: {end}");
                        break;
                    }
                    Err(error) => return Err(error.into()),
                }
                println!("conversation {conversation}, round {round}");
            }
        }
        Ok(())
    }

    fn round(&self, endpoint: &mut Endpoint, peer: PeerId, round: u64) -> Result<bool, Error> {
        let message = (self.message)(round);
        if self.asks {
            endpoint.send(peer, &message)?;
        }
        let mut buffer = vec![0; message.len()];
        let reply = endpoint.recv_from(Filter::UNTAGGED.peer(peer), &mut buffer)?;
        Ok(reply.len == message.len() && buffer == message)
    }
}
