//! Intel's Data Streaming Accelerator (DSA): a device that copies while the CPU does other things.
//!
//! | Part | Job |
//! |---|---|
//! | `records` | what the device reads and writes |
//! | `sysfs` | which work queues there are |
//! | `queue` | submitting to one of them, for the whole process |
//! | `copier` | one link's copies, each cut into descriptors |

mod copier;
mod queue;
pub mod records;
mod sysfs;

pub(crate) use copier::{Copier, SHORTEST};
