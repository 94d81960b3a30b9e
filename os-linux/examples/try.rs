//! A producer and a consumer in one loop that never waits: `cargo run --example try`.

use transom_linux::{Endpoint, Error, Filter};

const COUNT: u64 = 100_000;

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let name = format!("try-{}", std::process::id());
    let mut consumer = Endpoint::bind(&name)?;
    let mut producer = Endpoint::new()?;
    let peer = producer.start_connect(&name)?;

    let (mut sent, mut received, mut sum) = (0, 0, 0);
    while received < COUNT {
        while sent < COUNT {
            match producer.try_send(peer, &sent.to_le_bytes()) {
                Ok(()) => sent += 1,
                // The link is full. Nothing was sent, and nothing is lost.
                Err(Error::WouldBlock) => break,
                Err(error) => return Err(error.into()),
            }
        }
        let mut bytes = [0; 8];
        match consumer.try_recv(Filter::UNTAGGED, &mut bytes) {
            Ok(_) => (received, sum) = (received + 1, sum + u64::from_le_bytes(bytes)),
            Err(Error::WouldBlock) => {}
            Err(error) => return Err(error.into()),
        }
    }
    println!("{received} numbers came, and add up to {sum}");
    Ok(())
}
