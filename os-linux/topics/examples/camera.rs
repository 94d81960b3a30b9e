//! A camera with frames of 6 MB at 60 Hz, and any number of consumers. Start, stop and kill them in
//! any order:
//!
//! ```sh
//! cargo run --example camera                  # the camera
//! cargo run --example camera -- 0             # a consumer that keeps up
//! cargo run --example camera -- 100           # one that takes 100 ms for each frame
//! ```

use std::thread::sleep;
use std::time::{Duration, Instant};

use transom_topics::{Error, Topic};

const FRAME: usize = 1920 * 1080 * 3;

/// Never waits for a consumer, and writes each frame once.
pub fn camera(topic: &str) -> Result<(), Error> {
    let mut camera = Topic::new(topic).header::<u32>().publisher()?;
    let start = Instant::now();
    for number in 0.. {
        let mut frame = camera.loan(FRAME)?;
        *frame.header_mut() = number;
        frame.fill(number as u8);
        frame.publish();
        sleep((Duration::from_secs(1) * (number + 1) / 60).saturating_sub(start.elapsed()));
    }
    Ok(())
}

/// Always works on the newest frame, in place.
#[allow(unsafe_code)]
pub fn consumer(topic: &str, work: Duration) -> Result<(), Error> {
    let mut frames = Topic::new(topic).header::<u32>().depth(1).subscriber()?;
    loop {
        let frame = frames.recv()?;
        sleep(work);
        // SAFETY: the camera above writes only its loans.
        let pixels = unsafe { frame.as_slice() };
        let is_whole = pixels[0] == frame.header() as u8 && pixels[1..] == pixels[..FRAME - 1];
        println!("frame {} whole {is_whole} dropped {}", frame.header(), frame.dropped());
    }
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    Ok(match std::env::args().nth(1) {
        None => camera("camera"),
        Some(work) => consumer("camera", Duration::from_millis(work.parse()?)),
    }?)
}
