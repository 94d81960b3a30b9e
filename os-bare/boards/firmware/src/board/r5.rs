//! A Cortex-R5F on QEMU's Versatile board. A byte through the first UART is the doorbell.
//!
//! `xlnx-zcu102` has two such cores, but in QEMU 7.2 no interrupt controller for them.

use crate::pl011::{self, set};
pub use crate::pl011::{ring, take as acknowledge};

pub(crate) const UART: usize = 0x101F_1000;
const UART_SOURCE: u32 = 12;
const VIC_ENABLE: usize = 0x1014_0010;

/// Turns on the doorbell and its interrupt.
pub fn start_doorbell() {
    pl011::start();
    set(VIC_ENABLE, 1 << UART_SOURCE);
    // SAFETY: no critical section is open during start-up.
    unsafe { core::arch::asm!("cpsie i", options(nostack)) }
}

/// Sleeps until an interrupt comes.
pub fn sleep() {
    // SAFETY: it changes no register and no memory.
    unsafe { core::arch::asm!("wfi", options(nostack)) }
}

// The interrupt runs in IRQ mode, on the top 4 KiB of the stack.
core::arch::global_asm!(
    ".section .vectors, \"ax\"",
    ".arm",
    ".fpu vfpv3-d16",
    "b board_reset",
    ".rept 5",
    "b .",
    ".endr",
    "b 2f",
    "b .",
    ".global board_reset",
    "board_reset:",
    "cps #0x12",
    "ldr sp, =__stack_top",
    "cps #0x13",
    "ldr sp, =__stack_top - 4096",
    // Turn on the floating-point unit.
    "mov r0, #0xF00000",
    "mcr p15, 0, r0, c1, c0, 2",
    "isb",
    "mov r0, #0x40000000",
    "vmsr fpexc, r0",
    "ldr r0, =__bss_start",
    "ldr r1, =__bss_end",
    "mov r2, #0",
    "1: cmp r0, r1",
    "strlo r2, [r0], #4",
    "blo 1b",
    "b board_main",
    "2: push {{r0-r3, r12, lr}}",
    "vpush {{d0-d7}}",
    "bl board_interrupt",
    "vpop {{d0-d7}}",
    "pop {{r0-r3, r12, lr}}",
    "subs pc, lr, #4",
);
