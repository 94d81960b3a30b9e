//! The orderings that the protocols ask for, and the instructions that give them.

#![allow(unsafe_code)]

use core::sync::atomic::{Ordering, compiler_fence, fence};

/// An ordering between this side's accesses to shared memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
pub enum Barrier {
    /// Earlier loads come before all later accesses.
    Acquire,
    /// All earlier accesses come before later stores.
    Release,
    /// All earlier accesses come before all later ones.
    Full,
    /// Holds back the compiler only. The peer's timer makes up for the missing fence.
    Compiler,
}

impl Barrier {
    /// The language's ordering for this barrier, or `None` if it needs no fence.
    #[inline]
    pub const fn ordering(self) -> Option<Ordering> {
        match self {
            Self::Acquire => Some(Ordering::Acquire),
            Self::Release => Some(Ordering::Release),
            Self::Full => Some(Ordering::SeqCst),
            Self::Compiler => None,
        }
    }

    /// Issues the barrier for cores that one operating system runs.
    #[inline]
    pub fn between_cores(self) {
        match self.ordering() {
            Some(ordering) => fence(ordering),
            None => compiler_fence(Ordering::SeqCst),
        }
    }

    /// Issues a full barrier that also reaches devices and cores outside this one's cluster, which
    /// the language's fences (`dmb ish`, `fence rw,rw`) do not.
    #[inline]
    pub fn system() {
        // SAFETY: a barrier instruction changes no register and no memory.
        #[cfg(target_arch = "aarch64")]
        unsafe {
            core::arch::asm!("dmb sy", options(nostack, preserves_flags));
        }
        // SAFETY: as above. Before ARMv8, only `dsb` keeps a doorbell's register behind memory.
        #[cfg(target_arch = "arm")]
        unsafe {
            core::arch::asm!("dsb sy", options(nostack, preserves_flags));
        }
        // SAFETY: as above.
        #[cfg(any(target_arch = "riscv32", target_arch = "riscv64"))]
        unsafe {
            core::arch::asm!("fence iorw, iorw", options(nostack, preserves_flags));
        }
        // SAFETY: as above. Unlike a locked instruction, it also drains write-combining buffers.
        #[cfg(any(target_arch = "x86", target_arch = "x86_64"))]
        unsafe {
            core::arch::asm!("mfence", options(nostack, preserves_flags));
        }
        #[cfg(not(any(
            any(target_arch = "arm", target_arch = "aarch64"),
            any(target_arch = "riscv32", target_arch = "riscv64"),
            any(target_arch = "x86", target_arch = "x86_64"),
        )))]
        fence(Ordering::SeqCst);
    }
}
