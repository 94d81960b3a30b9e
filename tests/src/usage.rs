//! What a process holds, as `/proc` tells it.

use std::fs;
use std::os::unix::fs::MetadataExt;

/// What a process holds. Sizes are in bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Usage {
    /// Its open descriptors.
    pub descriptors: usize,
    /// Its mappings of regions and segments, its own and its peers'.
    pub mappings: usize,
    /// The memory behind the memfds that it has open.
    pub shared: u64,
    /// Its private memory that has been touched, and its page tables.
    pub private: u64,
}

impl Usage {
    /// Looks at a process of this user.
    pub fn of(pid: u32) -> Self {
        let read = |file| fs::read_to_string(format!("/proc/{pid}/{file}")).unwrap();
        let open = fs::read_dir(format!("/proc/{pid}/fd")).unwrap();
        let open: Vec<_> = open.map(|entry| entry.unwrap().path()).collect();
        let is_memfd = |text: &str| text.contains("/memfd:");
        let memfds = open
            .iter()
            .filter(|path| path.read_link().is_ok_and(|to| is_memfd(&to.to_string_lossy())));
        // `status` gives only an estimate of the first.
        let kib = |file, field| -> u64 {
            let text = read(file);
            let value = text.lines().find_map(|line| line.strip_prefix(field)).unwrap();
            value.trim_end_matches("kB").trim().parse().unwrap()
        };
        Self {
            descriptors: open.len(),
            mappings: read("maps").lines().filter(|line| is_memfd(line)).count(),
            shared: memfds.flat_map(fs::metadata).map(|file| file.blocks() * 512).sum(),
            private: (kib("smaps_rollup", "Anonymous:") + kib("status", "VmPTE:")) << 10,
        }
    }
}
