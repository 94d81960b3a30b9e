//! What the kernel's UIO devices need beyond `open` and `mmap`.

use std::fs::{self, File};
use std::os::fd::BorrowedFd;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use rustix::io::{self, Errno};

use crate::error::On;
use crate::sys::device;
use crate::{WindowError, units};

/// The command register in a PCI function's configuration, and its bit Interrupt Disable.
const PCI_COMMAND: u64 = 4;
const PCI_INTERRUPT_DISABLE: u16 = 1 << 10;

/// A device's folder in sysfs.
pub(super) struct Uio(PathBuf);

/// One of a device's maps. `mmap` always starts at its first page.
pub(super) struct Map {
    /// Where the memory starts in that page.
    pub skip: u64,
    pub size: u64,
}

impl Uio {
    /// Recognises `dev/uioN`, or a link to it. Its sysfs is the `sys` beside that `dev`.
    pub fn at(path: &Path) -> Option<Self> {
        let path = path.canonicalize().ok()?;
        let (name, root) = (path.file_name()?.to_str()?, path.parent()?.parent()?);
        name.strip_prefix("uio")?.parse::<u32>().ok()?;
        Some(Self(root.join("sys/class/uio").join(name)))
    }

    pub fn map(&self, index: u8) -> Result<Map, WindowError> {
        let read = |name| {
            let path = self.0.join(format!("maps/map{index}/{name}"));
            let text = fs::read_to_string(&path).on("find the map in", &path)?;
            units::size::<u64>(&text).or(Err(WindowError::Unsuitable(path, "holds no number")))
        };
        let (size, skip) = (read("size")?, read("offset")?);
        Ok(Map { skip, size: size.saturating_sub(skip) })
    }

    pub fn interrupt(&self) -> Result<Interrupt, WindowError> {
        let driver = fs::read_to_string(self.0.join("name")).unwrap_or_default();
        if driver.trim() != "uio_pci_generic" {
            return Ok(Interrupt::Device);
        }
        let path = self.0.join("device/config");
        device::open(&path).on("open", &path).map(|file| Interrupt::Pci(file.into()))
    }
}

/// How to let in an interrupt again, which the kernel masks each time that it comes.
pub(super) enum Interrupt {
    /// By writing 1 to the device.
    Device,
    /// In this PCI configuration space.
    Pci(File),
}

impl Interrupt {
    /// Whether the device has one. If not, the kernel fails each read before it looks for a count.
    pub fn exists(device: BorrowedFd) -> bool {
        io::read(device, &mut [0; 4]) != Err(Errno::IO)
    }

    pub fn enable(&self, device: BorrowedFd) -> std::io::Result<()> {
        match self {
            Self::Device => match io::write(device, &1_i32.to_ne_bytes()) {
                // A driver without this control masks nothing.
                Ok(_) | Err(Errno::NOSYS) => Ok(()),
                Err(errno) => Err(errno.into()),
            },
            Self::Pci(config) => {
                // The whole register: after a write to its high byte alone, QEMU 7.2 does not
                // raise an interrupt that came while it was disabled.
                let mut command = [0; 2];
                config.read_exact_at(&mut command, PCI_COMMAND)?;
                let command = u16::from_le_bytes(command) & !PCI_INTERRUPT_DISABLE;
                config.write_all_at(&command.to_le_bytes(), PCI_COMMAND)
            }
        }
    }
}
