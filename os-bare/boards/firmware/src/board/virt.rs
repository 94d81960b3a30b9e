//! QEMU's RISC-V `virt` board. A byte through the UART is the doorbell, in each direction.

use core::ptr::with_exposed_provenance_mut as register;

pub use riscv::asm::wfi as sleep;
use riscv::interrupt::{self, Interrupt};
pub use riscv_rt::entry;

const DATA: usize = 0x1000_0000;
const UART_INTERRUPTS: usize = DATA + 1;
const UART_SOURCE: u32 = 10;

/// The interrupt controller, for hart 0 in machine mode.
const PRIORITY: usize = 0x0C00_0000 + 4 * UART_SOURCE as usize;
const SOURCES: usize = 0x0C00_2000;
const CLAIM: usize = 0x0C20_0004;

const SECOND_HART: usize = 0x0200_0004;
const ALARM: usize = 0x0200_4000;
const TIME: usize = 0x0200_BFF8;
const NANOSECONDS_PER_COUNT: u64 = 100;

fn get<T>(address: usize) -> T {
    // SAFETY: each caller names one of the registers above, with its width.
    unsafe { register::<T>(address).read_volatile() }
}

fn set<T>(address: usize, value: T) {
    // SAFETY: as in `get`.
    unsafe { register::<T>(address).write_volatile(value) }
}

fn enable(source: Interrupt) {
    // SAFETY: no critical section is open during start-up.
    unsafe {
        interrupt::enable_interrupt(source);
        interrupt::enable();
    }
}

/// Turns on the doorbell and its interrupt.
pub fn start_doorbell() {
    set(PRIORITY, 1u32);
    set(SOURCES, 1u32 << UART_SOURCE);
    set(UART_INTERRUPTS, 1u8);
    enable(Interrupt::MachineExternal);
}

/// Rings the peer. A full transmitter drops a byte, and holds one that will ring.
pub fn ring() {
    set(DATA, 1u8);
}

/// Ends the doorbell's interrupt.
pub fn acknowledge() {
    let source: u32 = get(CLAIM);
    get::<u8>(DATA);
    set(CLAIM, source);
}

/// Turns on an interrupt for each [`TICK`](crate::TICK).
pub fn start_timer() {
    set_alarm();
    enable(Interrupt::MachineTimer);
}

/// Ends the timer's interrupt, and asks for the next.
pub fn set_alarm() {
    // A carry between the two reads gives an early alarm, never a late one.
    let time = u64::from(get::<u32>(TIME + 4)) << 32 | u64::from(get::<u32>(TIME));
    let alarm = time + crate::TICK / NANOSECONDS_PER_COUNT;
    set(ALARM, alarm as u32);
    set(ALARM + 4, (alarm >> 32) as u32);
}

/// Lets hart 1 run `main` too, with all that has been written so far.
pub fn start_second_hart() {
    riscv::asm::fence();
    set(SECOND_HART, 1u32);
}

// Hart 0 sets up memory. Hart 1 waits for its software interrupt, and then skips that.
core::arch::global_asm!(
    ".section .text._mp_hook, \"ax\"",
    ".global _mp_hook",
    "_mp_hook:",
    "beqz a0, 2f",
    "csrsi mie, 8",
    "1: wfi",
    "csrr t0, mip",
    "andi t0, t0, 8",
    "beqz t0, 1b",
    "csrci mie, 8",
    "fence",
    "2: seqz a0, a0",
    "ret",
);

/// Defines what the doorbell's interrupt does, and the timer's.
#[macro_export]
macro_rules! handlers {
    (doorbell: $doorbell:expr $(, timer: $timer:expr)?) => {
        #[riscv_rt::core_interrupt(riscv::interrupt::Interrupt::MachineExternal)]
        fn on_external() {
            $crate::board::acknowledge();
            $doorbell;
        }
        $(
            #[riscv_rt::core_interrupt(riscv::interrupt::Interrupt::MachineTimer)]
            fn on_timer() {
                $crate::board::set_alarm();
                $timer;
            }
        )?
    };
}
