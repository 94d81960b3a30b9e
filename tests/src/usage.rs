//! What a process holds, as `/proc` tells it.

use std::fs;

/// What a process holds. Sizes are in bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Usage {
    /// Its open descriptors.
    pub descriptors: usize,
    /// Its mappings of regions and segments, its own and its peers'.
    pub mappings: usize,
    /// The memory behind the memfds that it has mapped for writing.
    pub shared: u64,
    /// Its private memory that has been touched, and its page tables.
    pub private: u64,
}

impl Usage {
    /// Looks at a process of this user.
    pub fn of(pid: u32) -> Self {
        let read = |file| fs::read_to_string(format!("/proc/{pid}/{file}")).unwrap();
        let open = fs::read_dir(format!("/proc/{pid}/fd")).unwrap();
        let is_memfd = |text: &str| text.contains("/memfd:");
        let (mut shared, mut is_own) = (0, false);
        for line in read("smaps").lines() {
            let fields: Vec<_> = line.split_whitespace().collect();
            match fields[..] {
                ["Rss:", kib, _] if is_own => shared += kib.parse::<u64>().unwrap() << 10,
                [first, access, ..] if !first.ends_with(':') => {
                    is_own = access == "rw-s" && is_memfd(line)
                }
                _ => {}
            }
        }
        // `status` gives only an estimate of the first.
        let kib = |file, field| -> u64 {
            let text = read(file);
            let value = text.lines().find_map(|line| line.strip_prefix(field)).unwrap();
            value.trim_end_matches("kB").trim().parse().unwrap()
        };
        Self {
            descriptors: open.count(),
            mappings: read("maps").lines().filter(|line| is_memfd(line)).count(),
            shared,
            private: (kib("smaps_rollup", "Anonymous:") + kib("status", "VmPTE:")) << 10,
        }
    }
}
