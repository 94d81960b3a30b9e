//! The role that works while signals rain on it.

use std::ptr::{null, null_mut};
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::time::{Duration, Instant};

use transom_linux::Error;

use crate::roles::check_echo;
use crate::{Result, Stage};

static ALARMS: AtomicU32 = AtomicU32::new(0);

extern "C" fn count(_: libc::c_int) {
    ALARMS.fetch_add(1, Relaxed);
}

/// Each signal's handler, and whether it is blocked.
fn dispositions() -> Vec<(usize, bool)> {
    // SAFETY: both calls only fill in the zeroed values.
    let of = |signal| unsafe {
        let (mut action, mut blocked) = std::mem::zeroed::<(libc::sigaction, libc::sigset_t)>();
        libc::sigaction(signal, null(), &mut action);
        libc::sigprocmask(libc::SIG_BLOCK, null(), &mut blocked);
        (action.sa_sigaction, libc::sigismember(&blocked, signal) == 1)
    };
    (1..32).chain(libc::SIGRTMIN()..=libc::SIGRTMAX()).map(of).collect()
}

/// Interrupts every system call that takes 200 µs, and does not have it restarted.
fn start_alarms() {
    let often = libc::timeval { tv_sec: 0, tv_usec: 200 };
    // SAFETY: the handler touches only an atomic.
    unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        action.sa_sigaction = count as *const () as usize;
        assert_eq!(libc::sigaction(libc::SIGALRM, &action, null_mut()), 0);
        let timer = libc::itimerval { it_interval: often, it_value: often };
        assert_eq!(libc::setitimer(libc::ITIMER_REAL, &timer, null_mut()), 0);
    }
}

/// Talks to an echo, and waits for a deadline, until it has been interrupted many times.
pub fn run(Stage { name, config, .. }: Stage) -> Result {
    start_alarms();
    let before = dispositions();
    while ALARMS.load(Relaxed) < 500 {
        let mut endpoint = config.clone().open()?;
        let peer = endpoint.connect(&name)?;
        check_echo(&mut endpoint, peer)?;
        let deadline = Instant::now() + Duration::from_millis(5);
        assert_eq!(endpoint.until(deadline).recv(&mut []), Err(Error::TimedOut));
        assert!(Instant::now() >= deadline, "a signal ended the wait");
        assert_eq!(dispositions(), before);
        endpoint.close()?;
    }
    println!("undisturbed");
    Ok(())
}
