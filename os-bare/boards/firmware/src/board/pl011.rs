//! Arm's PL011 UART as a doorbell, and the handlers of the boards that have one.

use core::ptr::with_exposed_provenance_mut as register;

use crate::board::UART;

const DATA: usize = UART;
const CONTROL: usize = UART + 0x30;
const INTERRUPTS: usize = UART + 0x38;

pub fn get(address: usize) -> u32 {
    // SAFETY: each caller names a register of the board's.
    unsafe { register::<u32>(address).read_volatile() }
}

pub fn set(address: usize, value: u32) {
    // SAFETY: as in `get`.
    unsafe { register::<u32>(address).write_volatile(value) }
}

/// Turns on the transmitter, the receiver, and its interrupt.
pub fn start() {
    set(CONTROL, 0x301);
    set(INTERRUPTS, 1 << 4);
}

/// Rings the peer.
pub fn ring() {
    set(DATA, 1);
}

/// Takes the byte that has rung, which ends the interrupt.
pub fn take() {
    get(DATA);
}

/// Defines what the doorbell's interrupt does. It is the only one that is on.
#[macro_export]
macro_rules! handlers {
    (doorbell: $doorbell:expr) => {
        #[unsafe(no_mangle)]
        extern "C" fn board_interrupt() {
            $crate::board::acknowledge();
            $doorbell;
        }
    };
}
