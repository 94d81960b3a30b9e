//! Records the frames of `firmware/src/bin/sensor.rs`, at one gain after another.

use transom_linux::{Endpoint, Filter};

use crate::Result;
use crate::talk::{PATIENCE, check};

const COMMAND: u64 = 1;
const FRAME: u64 = 2;
const FRAMES: u64 = 20;

pub fn record(address: &str) -> Result {
    let mut endpoint = Endpoint::new()?;
    let sensor = endpoint.within(PATIENCE).connect(address)?;
    let (mut frame, mut last) = ([0; 1024], None);
    for gain in [1, 3, 0] {
        endpoint.within(PATIENCE).send(sensor.tag(COMMAND), &[gain])?;
        // Messages keep their order, so what comes before the answer has the former gain.
        while endpoint.within(PATIENCE).recv_from(Filter::ANY_TAG, &mut frame)?.tag != COMMAND {}
        if gain == 0 {
            break;
        }

        let mut dropped = 0;
        for count in 0..FRAMES {
            let message = endpoint.within(PATIENCE).recv_from(Filter::tag(FRAME), &mut frame)?;
            let number = message.data.ok_or("a frame has no number")?;
            let sample = |at: usize| (number as u8).wrapping_add(at as u8).wrapping_mul(gain);
            let whole = message.len == frame.len() && (1..1024).all(|at| frame[at] == sample(at));
            check(whole && frame[0] == gain, || format!("frame {number} is not as sampled"))?;
            check(last < Some(number), || format!("frame {number} came after {last:?}"))?;
            dropped += last.replace(number).filter(|_| count > 0).map_or(0, |it| number - it - 1);
        }
        println!("host: {FRAMES} frames at gain {gain}, and {dropped} dropped between them");
    }
    println!("host: the sensor has stopped");
    Ok(())
}
