//! A Cortex-A53 at EL1 on QEMU's `virt` board. A byte through the UART is the doorbell.
//!
//! The MMU is off, so all memory is Device memory.

pub use crate::pl011::ring;
use crate::pl011::{self, get, set};

pub(crate) const UART: usize = 0x0900_0000;
const UART_SOURCE: usize = 33;

/// The two parts of the GICv2.
const DISTRIBUTOR: usize = 0x0800_0000;
const ENABLE: usize = DISTRIBUTOR + 0x100;
const INTERFACE: usize = 0x0801_0000;
const PRIORITY_MASK: usize = INTERFACE + 0x04;
const CLAIM: usize = INTERFACE + 0x0C;
const END: usize = INTERFACE + 0x10;

/// Turns on the doorbell and its interrupt.
pub fn start_doorbell() {
    pl011::start();
    set(ENABLE + UART_SOURCE / 32 * 4, 1 << (UART_SOURCE % 32));
    set(PRIORITY_MASK, 0xFF);
    set(DISTRIBUTOR, 1);
    set(INTERFACE, 1);
    // SAFETY: no critical section is open during start-up.
    unsafe { core::arch::asm!("msr DAIFClr, #2", options(nostack)) }
}

/// Ends the doorbell's interrupt.
pub fn acknowledge() {
    let source = get(CLAIM);
    pl011::take();
    set(END, source);
}

/// Sleeps until an interrupt comes.
pub fn sleep() {
    // SAFETY: it changes no register and no memory.
    unsafe { core::arch::asm!("wfi", options(nostack)) }
}

// Of the sixteen vectors, only the sixth is expected: an IRQ from this level.
core::arch::global_asm!(
    ".section .vectors, \"ax\"",
    "0:",
    ".irp target, ., ., ., ., ., 3f, ., ., ., ., ., ., ., ., ., .",
    "b \\target",
    ".balign 128",
    ".endr",
    ".global board_reset",
    "board_reset:",
    "adr x0, 0b",
    "msr VBAR_EL1, x0",
    // Turn on the floating-point unit.
    "mov x0, #0x300000",
    "msr CPACR_EL1, x0",
    "isb",
    "ldr x0, =__stack_top",
    "mov sp, x0",
    "ldr x0, =__bss_start",
    "ldr x1, =__bss_end",
    "1: cmp x0, x1",
    "b.hs 2f",
    "str xzr, [x0], #8",
    "b 1b",
    "2: b board_main",
    "3: sub sp, sp, #1024",
    ".irp n, 0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15,16,17,18,30",
    "str x\\n, [sp, #8 * \\n]",
    ".endr",
    ".irp n, 0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15,16,17,18,19,20,21,22,23,24,25,26,27,28,29,30,31",
    "str q\\n, [sp, #256 + 16 * \\n]",
    ".endr",
    "bl board_interrupt",
    ".irp n, 0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15,16,17,18,19,20,21,22,23,24,25,26,27,28,29,30,31",
    "ldr q\\n, [sp, #256 + 16 * \\n]",
    ".endr",
    ".irp n, 0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15,16,17,18,30",
    "ldr x\\n, [sp, #8 * \\n]",
    ".endr",
    "add sp, sp, #1024",
    "eret",
);
