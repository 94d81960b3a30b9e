//! `stream listen|call ADDRESS`: a byte stream, which the C library lacks, there and back.

use std::io::{Read, Result, Write};
use std::net::Shutdown;

use transom_linux::{Listener, Stream};

fn read_all(mut stream: &Stream) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    stream.read_to_end(&mut bytes).map(|_| bytes)
}

fn write_all(mut stream: &Stream, bytes: &[u8]) -> Result<()> {
    stream.write_all(bytes)?;
    stream.flush()?;
    stream.shutdown(Shutdown::Write)
}

fn main() -> Result<()> {
    let arguments: Vec<_> = std::env::args().collect();
    let [_, role, address, ..] = &arguments[..] else {
        panic!("usage: stream listen|call ADDRESS")
    };
    let bytes: Vec<_> = (0..600_001u32).map(|at| (at % 251) as u8).collect();
    if role == "listen" {
        let listener = Listener::bind(address)?;
        let (stream, _) = listener.accept()?;
        assert!(read_all(&stream)? == bytes);
        write_all(&stream, &bytes[1..])
    } else {
        let stream = Stream::connect(address)?;
        write_all(&stream, &bytes)?;
        assert!(read_all(&stream)? == bytes[1..]);
        Ok(())
    }
}
