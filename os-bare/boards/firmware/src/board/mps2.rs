//! Arm's MPS2 boards. A byte through the first UART is the doorbell, in each direction.

use core::ptr::with_exposed_provenance_mut;

pub use cortex_m::asm::wfi as sleep;
pub use cortex_m_rt::entry;
use transom_bare::memory::Cache;

const AN521: bool = cfg!(feature = "an521");
const UART: usize = if AN521 { 0x5020_0000 } else { 0x4000_4000 };
const UART_IRQ: usize = if AN521 { 32 } else { 0 };
const HERTZ: u64 = if AN521 { 20_000_000 } else { 25_000_000 };

const DATA: usize = UART;
const CONTROL: usize = UART + 0x08;
const INTERRUPT_CLEAR: usize = UART + 0x0C;
const DIVIDER: usize = UART + 0x10;
const NVIC_ENABLE: usize = 0xE000_E100;
const SYSTICK_CONTROL: usize = 0xE000_E010;
const SYSTICK_RELOAD: usize = 0xE000_E014;
const INVALIDATE_LINE: usize = 0xE000_EF5C;
const CLEAN_LINE: usize = 0xE000_EF68;

#[inline(always)]
fn set(register: usize, value: u32) {
    // SAFETY: each caller names one of the registers above.
    unsafe { with_exposed_provenance_mut::<u32>(register).write_volatile(value) }
}

/// Turns on the doorbell and its interrupt.
pub fn start_doorbell() {
    set(DIVIDER, 16);
    // Transmit, receive, and the receive interrupt.
    set(CONTROL, 0b1011);
    // QEMU delivers nothing before the first read.
    acknowledge();
    set(NVIC_ENABLE + UART_IRQ / 32 * 4, 1 << (UART_IRQ % 32));
}

/// Rings the peer. A full transmitter drops the byte, and holds one that will ring.
pub fn ring() {
    set(DATA, 1);
}

/// Ends the doorbell's interrupt.
#[inline(always)]
pub fn acknowledge() {
    set(INTERRUPT_CLEAR, 0b10);
    // SAFETY: it is the UART's data register.
    unsafe { with_exposed_provenance_mut::<u32>(DATA).read_volatile() };
}

/// Turns on an interrupt for each [`TICK`](crate::TICK).
pub fn start_timer() {
    set(SYSTICK_RELOAD, (HERTZ * crate::TICK / 1_000_000_000 - 1) as u32);
    set(SYSTICK_CONTROL, 0b111);
}

/// The cache upkeep of a Cortex-M7. QEMU takes the writes, and has no cache.
#[derive(Clone, Copy)]
pub struct DataCache;

impl DataCache {
    fn each_line(register: usize, address: usize, len: usize) {
        cortex_m::asm::dsb();
        let mut line = address & !(Self::LINE - 1);
        while line < address + len {
            set(register, line as u32);
            line += Self::LINE;
        }
        cortex_m::asm::dsb();
    }
}

impl Cache for DataCache {
    const LINE: usize = 32;

    fn clean(&self, address: usize, len: usize) {
        Self::each_line(CLEAN_LINE, address, len);
    }

    unsafe fn invalidate(&self, address: usize, len: usize) {
        Self::each_line(INVALIDATE_LINE, address, len);
    }
}

/// Defines what the doorbell's interrupt does, and the timer's.
#[macro_export]
macro_rules! handlers {
    (doorbell: $doorbell:expr $(, timer: $timer:expr)?) => {
        // The doorbell's is the only external interrupt that is on.
        #[cortex_m_rt::exception]
        unsafe fn DefaultHandler(_: i16) {
            $crate::board::acknowledge();
            $doorbell;
        }
        $(
            #[cortex_m_rt::exception]
            fn SysTick() {
                $timer;
            }
        )?
    };
}
