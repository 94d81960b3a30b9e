//! Several tagged messages in flight at once, received in another order than they were sent:
//! `cargo run --example posted`.

use transom_linux::{Endpoint, Event, Filter};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let mut endpoint = Endpoint::new()?;
    let me = endpoint.loopback()?;

    // Each buffer moves into its operation, and comes back with the completion.
    for (tag, len) in [(1, 8), (2, 10_000), (3, 5_000_000)] {
        endpoint.post_send(me.tag(tag), vec![tag as u8; len])?;
    }
    let mut receives = Vec::new();
    for tag in [3, 2, 1] {
        receives.push(endpoint.post_recv(Filter::tag(tag), vec![0; 5_000_000])?);
    }

    for _ in 0..6 {
        let done = loop {
            if let Event::Completed(done) = endpoint.next_event() {
                break done;
            }
        };
        let message = done.result?;
        let verb = if receives.contains(&done.op) { "received" } else { "sent" };
        println!("{verb} {} bytes of {} with tag {}", message.len, done.buffer[0], message.tag);
    }
    Ok(())
}
