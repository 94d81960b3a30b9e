//! An echo on a blocking byte stream, whose server also has a thread that waits for the next client.

use std::io::{Read, Write};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixListener, UnixStream};
use std::thread;
use std::time::Instant;

use anyhow::{Result, ensure};
use transom_bench::measure::{Samples, Subject};
use transom_bench::team::{Team, doze, new_name};
use transom_linux::{Config, Listener, Stream};

pub const SIZE: usize = 64;
const BATCH: usize = 4096;

pub struct Connection<S> {
    stream: S,
    leads: bool,
}

fn common_name(team: &Team) -> Result<String> {
    Ok(String::from_utf8(team.gather(new_name().as_bytes(), doze).swap_remove(0))?)
}

pub fn stream(team: &Team, config: &Config) -> Result<Connection<Stream>> {
    let (name, leads) = (common_name(team)?, team.leads());
    if leads {
        return Ok(Connection { stream: Stream::connect_with(config.clone(), &name)?, leads });
    }
    let listener = Listener::bind_with(config.clone(), &name)?;
    let stream = listener.accept()?.0;
    // No other client comes, so it ends with the process.
    thread::Builder::new().spawn(move || listener.accept().map(drop))?;
    Ok(Connection { stream, leads })
}

/// A thread in the kernel's `accept` has no part in any connection, so this needs none.
pub fn socket(team: &Team) -> Result<Connection<UnixStream>> {
    let (address, leads) = (SocketAddr::from_abstract_name(common_name(team)?)?, team.leads());
    let listener = (!leads).then(|| UnixListener::bind_addr(&address)).transpose()?;
    team.meet(doze);
    let stream = match listener {
        Some(listener) => listener.accept()?.0,
        None => UnixStream::connect_addr(&address)?,
    };
    Ok(Connection { stream, leads })
}

impl<S: Read + Write> Subject for Connection<S> {
    fn batch(&mut self, samples: &mut Samples) -> Result<()> {
        let (start, mut buffer) = (Instant::now(), [0; SIZE]);
        for number in 0..BATCH {
            let message = [number as u8; SIZE];
            if self.leads {
                self.stream.write_all(&message)?;
            }
            self.stream.read_exact(&mut buffer)?;
            ensure!(buffer == message, "an echo differs");
            if !self.leads {
                self.stream.write_all(&buffer)?;
            }
        }
        samples.add(start.elapsed(), BATCH);
        Ok(())
    }
}
