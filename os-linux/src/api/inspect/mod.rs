//! Looking at endpoints, windows and memory dumps from outside, without disturbing them.
//!
//! Each endpoint keeps a status file, which an inspector opens through `/proc`, so its owner may be
//! stuck or stopped. Counts of messages are exact. Credit and operations are as of the owner's last
//! copy, which it makes within 100 ms of a change while it runs. Regions are read as they are now
//! where the ptrace rules allow it, and are otherwise as of that copy too.
//!
//! ```
//! use std::time::Duration;
//! use transom_linux::{Endpoint, inspect};
//!
//! let mut endpoint = Endpoint::bind("inspected-in-the-docs")?;
//! let itself = endpoint.loopback()?;
//! endpoint.send(itself, b"hello")?;
//!
//! let status = inspect::endpoint("inspected-in-the-docs", Duration::from_secs(1))?;
//! assert_eq!(status.counters.sent.total().bytes, 5);
//! # Ok::<(), std::io::Error>(())
//! ```

mod memory;
mod processes;
mod region;
mod status;

use std::time::Duration;

pub use memory::{MAX_REGIONS, Regions, dump, window};
pub use region::{Region, Usage, Wake};
pub use status::{Peer, Status};
pub use transom_core::layout::Capabilities;

use crate::SetupError;
use crate::transport::address::Address;
use crate::transport::local;
use processes::Process;

/// The endpoints of this user's processes, named or not, in the order of their process ids. It asks
/// none of them, and so leaves out a process whose descriptors `/proc` does not show.
pub fn endpoints() -> Result<Vec<Status>, SetupError> {
    let own = processes::all()?.into_iter().filter(Process::is_own_users);
    Ok(own.flat_map(|process| process.endpoints(|_| true).unwrap_or_default()).collect())
}

/// The endpoints of one process.
pub fn process(pid: u32) -> Result<Vec<Status>, SetupError> {
    Process(pid).endpoints(|_| true)
}

/// The endpoint that is bound to `address`. If `/proc` does not show it, this asks its owner, who
/// must run as the same user and has `timeout` to answer.
pub fn endpoint(address: &str, timeout: Duration) -> Result<Status, SetupError> {
    let (Address::Local(name) | Address::Socket(name)) = Address::parse(address)? else {
        let found = endpoints()?.into_iter().find(|status| status.name == address);
        return found.ok_or_else(|| SetupError::Absent(address.into()));
    };
    let identity = local::Name::parse(name)?.identity()?;
    // Another network namespace has plain names of its own.
    let sees_name = |process: &Process| name.contains('/') || process.shares_network();
    let mut all = processes::all().unwrap_or_default().into_iter().filter(sees_name);
    let found = all.find_map(|it| it.endpoints(|head| head.identity == identity).ok()?.pop());
    found.map_or_else(|| ask(name, timeout), Ok)
}

fn ask(name: &str, timeout: Duration) -> Result<Status, SetupError> {
    let (file, pid) = local::ask_for_status(name, timeout)?;
    let unreadable = SetupError::Handshake("its status is not one that this build can read");
    let head = status::head(&file).ok_or(unreadable)?;
    Ok(Status { asked: true, ..Status::read(&file, &head, pid, &|| None) })
}
