//! Deadlines, and sleep.

use std::time::{Duration, Instant};

use rustix::time::{ClockId, clock_gettime};
use transom_linux::{Config, Endpoint, Error, Waiting};

use crate::support::{BRIEFLY, Echo, echo, name};

#[test]
fn every_way_of_waiting_gets_its_replies_and_keeps_its_deadline() {
    let name = name();
    let _server = Echo::start(&name, &[]);
    for waiting in
        [Waiting::Sleep, Waiting::BusyPoll, Waiting::SpinThenSleep(Duration::from_micros(5))]
    {
        let mut client = Config::new().waiting(waiting).open().unwrap();
        let peer = client.connect(&name).unwrap();
        (0..50).for_each(|round| echo(&mut client, peer, round * round * 50));
        let deadline = Instant::now() + BRIEFLY;
        assert_eq!(client.until(deadline).recv(&mut []), Err(Error::TimedOut));
        assert!(Instant::now() >= deadline);
    }
}

/// Counts this thread's own time, which other load on the machine does not add to.
#[test]
fn a_sleeping_endpoint_uses_no_cpu() {
    let (name, mut client) = (name(), Endpoint::bind(&name()).unwrap());
    let _server = Echo::start(&name, &[]);
    let peer = client.connect(&name).unwrap();
    (0..100).for_each(|_| echo(&mut client, peer, 8));
    let used = || Duration::try_from(clock_gettime(ClockId::ThreadCPUTime)).unwrap();
    let wake_ups = || {
        let status = std::fs::read_to_string("/proc/thread-self/status").unwrap();
        let count = status.lines().find_map(|line| line.strip_prefix("voluntary_ctxt_switches:"));
        count.unwrap().trim().parse::<u32>().unwrap()
    };
    let before = (wake_ups(), used());
    assert_eq!(client.within(Duration::from_secs(1)).recv(&mut []), Err(Error::TimedOut));
    let (used, wake_ups) = (used() - before.1, wake_ups() - before.0);
    println!("{used:?} and {wake_ups} wake-ups in a second");
    assert!(used < Duration::from_millis(50) && wake_ups <= 10);
}
