//! Files for shared memory, whose mappings stay good whatever another process does.

use std::os::fd::OwnedFd;

use rustix::fs::{self, FallocateFlags, MemfdFlags, SealFlags, SeekFrom};
use rustix::io::{Errno, Result};
use rustix::process::{Resource, getrlimit};

use crate::sys::mapping::Mapping;

const DMA_BUF_MAGIC: u32 = 0x444d_4142;

/// The seals that fix a file's size for good.
pub(crate) const FIXED: SealFlags = SealFlags::SHRINK.union(SealFlags::GROW).union(SealFlags::SEAL);

/// Makes a memfd without any pages, maps it for writing, and then seals it.
pub(crate) fn create(name: &str, size: usize, seals: SealFlags) -> Result<(OwnedFd, Mapping)> {
    // The kernel would answer with a signal that ends the process.
    if getrlimit(Resource::Fsize).current.is_some_and(|limit| limit < size as u64) {
        return Err(Errno::FBIG);
    }
    // Linux 6.3 brought this flag, and its first kernels can be set to refuse a memfd without it.
    let flags = MemfdFlags::CLOEXEC | MemfdFlags::ALLOW_SEALING;
    let file = match fs::memfd_create(name, flags | MemfdFlags::NOEXEC_SEAL) {
        Err(Errno::INVAL) => fs::memfd_create(name, flags),
        result => result,
    }?;
    let file = super::fd::raise(file)?;
    fs::ftruncate(&file, size as u64)?;
    let mapping = Mapping::shared(&file, 0, size, true)?;
    fs::fcntl_add_seals(&file, seals)?;
    Ok((file, mapping))
}

/// Gets pages now, when their lack is an error and not a SIGBUS. At a cgroup's memory limit, or
/// when the machine has none left, the kernel calls its OOM killer instead, as for any other page.
pub(crate) fn commit(file: &OwnedFd, offset: u64, len: u64) -> Result<()> {
    in_steps(offset, len, |at, len| fs::fallocate(file, FallocateFlags::empty(), at, len))
}

/// An older tmpfs undoes all of a call that a signal interrupts. Under a profiler's timer, a long one
/// would never succeed however often it is repeated.
fn in_steps(offset: u64, len: u64, mut call: impl FnMut(u64, u64) -> Result<()>) -> Result<()> {
    let (mut done, mut step) = (0, len);
    while done < len {
        step = step.min(len - done);
        match call(offset + done, step) {
            Ok(()) => done += step,
            Err(Errno::INTR) => step = (step / 2).max(4096),
            Err(errno) => return Err(errno),
        }
    }
    Ok(())
}

fn is_on(file: &OwnedFd, magic: u32) -> Result<bool> {
    fs::fstatfs(file).map(|stat| stat.f_type as u32 == magic)
}

/// Whether this is an ordinary memfd with these seals. A file of huge pages takes seals too, but
/// faults when the system has none left.
pub(crate) fn is_sealed(file: &OwnedFd, seals: SealFlags) -> Result<bool> {
    // The seals come first: any other question would reach a file system, which may never answer.
    Ok(fs::fcntl_get_seals(file).is_ok_and(|found| found.contains(seals))
        && is_on(file, libc::TMPFS_MAGIC as u32)?)
}

pub(crate) fn is_dma_buf(file: &OwnedFd) -> bool {
    is_on(file, DMA_BUF_MAGIC) == Ok(true)
}

/// The size of a dma-buf, or of a memfd that cannot shrink, unless it is empty.
pub(crate) fn fixed_size(file: &OwnedFd) -> Option<usize> {
    let size = if is_sealed(file, SealFlags::SHRINK).ok()? {
        fs::fstat(file).ok()?.st_size as u64
    } else {
        is_dma_buf(file).then(|| fs::seek(file, SeekFrom::End(0)).ok())??
    };
    isize::try_from(size).ok().filter(|&size| size != 0).map(isize::cast_unsigned)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_commit_ends_although_every_long_call_is_interrupted() {
        let (start, len) = (8192, (1 << 30) + 5);
        let mut next = start;
        let call = |at, len| {
            assert_eq!(at, next);
            if len > 1 << 20 {
                return Err(Errno::INTR);
            }
            next += len;
            Ok(())
        };
        assert_eq!(in_steps(start, len, call), Ok(()));
        assert_eq!(next, start + len);
        assert_eq!(in_steps(start, len, |_, _| Err(Errno::NOSPC)), Err(Errno::NOSPC));
    }
}
