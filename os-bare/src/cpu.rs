//! Masking interrupts and sleeping: on Arm in a privileged mode, and on RISC-V in machine mode.
//! Elsewhere, as in tests on a host, nothing is masked and a sleep is one turn of a spin.

#![allow(unsafe_code)]

/// Runs `work` with this core's interrupts masked. Unlike a critical section, it holds up no other
/// core, so `work` may sleep.
#[inline(always)]
pub(crate) fn masked<R>(work: impl FnOnce() -> R) -> R {
    // SAFETY: the mask is put back as it was, and each block also holds back the compiler.
    #[cfg(all(target_arch = "arm", target_os = "none", not(has_cpsr)))]
    unsafe {
        let before: u32;
        core::arch::asm!("mrs {}, PRIMASK", "cpsid i", out(reg) before, options(nostack));
        let result = work();
        core::arch::asm!("msr PRIMASK, {}", "isb", in(reg) before, options(nostack));
        return result;
    }
    // SAFETY: as above. A doorbell may be an IRQ or an FIQ, so both are masked.
    #[cfg(all(target_arch = "arm", target_os = "none", has_cpsr))]
    unsafe {
        let before: u32;
        core::arch::asm!("mrs {}, CPSR", "cpsid if", out(reg) before, options(nostack));
        let result = work();
        core::arch::asm!("msr CPSR_c, {}", "isb", in(reg) before, options(nostack));
        return result;
    }
    // SAFETY: as above.
    #[cfg(all(target_arch = "aarch64", target_os = "none"))]
    unsafe {
        let before: u64;
        core::arch::asm!("mrs {}, DAIF", "msr DAIFSet, #3", out(reg) before, options(nostack));
        let result = work();
        core::arch::asm!("msr DAIF, {}", "isb", in(reg) before, options(nostack));
        return result;
    }
    // SAFETY: as above. Bit 3 of `mstatus` enables interrupts.
    #[cfg(all(any(target_arch = "riscv32", target_arch = "riscv64"), target_os = "none"))]
    unsafe {
        let before: usize;
        core::arch::asm!("csrrci {}, mstatus, 8", out(reg) before, options(nostack));
        let result = work();
        core::arch::asm!("csrs mstatus, {}", in(reg) before & 8, options(nostack));
        return result;
    }
    #[allow(unreachable_code)]
    work()
}

/// Sleeps until an interrupt is pending, also one that is masked.
#[inline(always)]
pub(crate) fn wait_for_interrupt() {
    // SAFETY: the instructions change no register and no memory. A ring must not be left in the
    // write buffer of a core that sleeps.
    #[cfg(all(any(target_arch = "arm", target_arch = "aarch64"), target_os = "none"))]
    unsafe {
        return core::arch::asm!("dsb sy", "wfi", options(nostack, preserves_flags));
    }
    // SAFETY: as above.
    #[cfg(all(any(target_arch = "riscv32", target_arch = "riscv64"), target_os = "none"))]
    unsafe {
        return core::arch::asm!("wfi", options(nostack, preserves_flags));
    }
    #[allow(unreachable_code)]
    core::hint::spin_loop();
}
