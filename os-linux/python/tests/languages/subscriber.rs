//! `subscriber TOPIC` prints where each frame lies, and the sum of its bytes.

#![allow(unsafe_code)]

use transom_topics::{Topic, Type};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let topic = Topic::new(&std::env::args().nth(1).ok_or("usage: subscriber TOPIC")?);
    let mut subscriber = topic.header_type(Type::new("Frame", 8)).lossless(true).subscriber()?;
    println!("joined");
    loop {
        let frame = subscriber.recv()?;
        // SAFETY: the publisher is the test's own.
        let pixels = unsafe { frame.as_slice() };
        let mut sum = 0;
        for &pixel in pixels {
            sum += u64::from(pixel);
        }
        println!("{} {sum}", pixels.as_ptr().addr());
    }
}
