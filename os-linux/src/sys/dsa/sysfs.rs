//! The work queues that an administrator has set up for user programs.

use std::fs;
use std::path::{Path, PathBuf};

const DEVICES: &str = "/sys/bus/dsa/devices";

pub(super) struct Found {
    /// Such as `wq0.1`, the second queue of the first device.
    pub name: String,
    pub node: PathBuf,
    /// A shared queue says when it is full. A dedicated one drops what is beyond its `size`.
    pub is_shared: bool,
    pub size: usize,
    pub max_transfer: usize,
}

fn describe(name: String) -> Option<Found> {
    let devices = Path::new(DEVICES);
    let read = |attribute| {
        Some(fs::read_to_string(devices.join(&name).join(attribute)).ok()?.trim().to_owned())
    };
    // The compression accelerator has queues on the same bus.
    let device = name.strip_prefix("wq")?.split_once('.')?.0;
    let is_dsa = devices.join(format!("dsa{device}")).exists();
    (is_dsa && read("type")? == "user" && read("state")? == "enabled").then_some(())?;
    let number = |attribute| read(attribute)?.parse().ok().filter(|&number| number != 0);
    let (size, max_transfer) = (number("size")?, number("max_transfer_size")?);
    let (is_shared, node) = (read("mode")? == "shared", Path::new("/dev/dsa").join(&name));
    Some(Found { name, node, is_shared, size, max_transfer })
}

/// The shared ones come first, since opening a dedicated one takes it from every other process.
pub(super) fn work_queues() -> Vec<Found> {
    let entries = fs::read_dir(DEVICES).into_iter().flatten().flatten();
    let mut all: Vec<_> =
        entries.filter_map(|it| describe(it.file_name().into_string().ok()?)).collect();
    all.sort_by(|a, b| (!a.is_shared, &a.name).cmp(&(!b.is_shared, &b.name)));
    all
}
