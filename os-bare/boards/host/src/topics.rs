//! An ordinary publisher, subscriber and client, whose other side is `firmware/src/bin/topics.rs`.

use transom_topics::{Service, Topic};

use crate::Result;
use crate::talk::{PATIENCE, check, pattern};

/// Prints the last sum.
pub fn run() -> Result {
    let mut client = Service::new("board/reverse").client()?;
    let requests: Vec<_> = (0..=300).step_by(10).map(|len| pattern(len, len as u64)).collect();
    let calls = requests.iter().map(|request| client.start(request, PATIENCE));
    for (id, request) in calls.collect::<Vec<_>>().into_iter().zip(&requests) {
        let is_right = client.wait(id?)?.to_vec().iter().rev().eq(request);
        check(is_right, || format!("the reply to {} bytes is wrong", request.len()))?;
    }

    // Its other ports were declared before its server. An earlier run may have left a sum.
    let mut sums = Topic::new("board/sums").payload::<u32>().depth(100).history(1).subscriber()?;
    let mut sum = sums.try_recv().map_or(0, |sample| sample.get());
    let mut numbers = Topic::new("board/numbers").payload::<u32>().publisher()?;
    (1..=100).try_for_each(|number| numbers.publish(&number))?;
    for number in 1..=100 {
        sum += number;
        check(sums.recv_timeout(PATIENCE)?.get() == sum, || format!("no sum is {sum}"))?;
    }
    println!("{sum}");
    Ok(())
}
