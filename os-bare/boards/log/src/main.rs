//! Prints a defmt log. Unlike `defmt-print`, it goes on after a frame that a reset has cut short.

use std::{env, fs};

use defmt_decoder::{DecodeError, Table};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let [_, firmware, log] = &env::args_os().collect::<Vec<_>>()[..] else {
        return Err("usage: transom-demo-log FIRMWARE DEFMT-LOG".into());
    };
    let table = Table::parse(&fs::read(firmware)?)?.ok_or("the firmware has no defmt table")?;
    let mut decoder = table.new_stream_decoder();
    decoder.received(&fs::read(log)?);
    loop {
        match decoder.decode() {
            Ok(frame) => println!("{}", frame.display(false)),
            Err(DecodeError::Malformed) => {}
            Err(DecodeError::UnexpectedEof) => return Ok(()),
        }
    }
}
