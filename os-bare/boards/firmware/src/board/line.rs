//! The second UART of the MPS2 boards as a carrier, driven from its interrupts and the timer's.

use core::cell::Cell;
use core::convert::Infallible;
use core::ptr::with_exposed_provenance_mut;

use critical_section::Mutex;
use embedded_io::{ErrorType, Read, ReadReady, Write, WriteReady};
use transom_bare::memory::Device;
use transom_bare::serial::{Carrier, Settings, Space};
use transom_bare::{Builder, Geometry, Interrupt, Signal};

use crate::{TICK, board, keep};

const AN521: bool = cfg!(feature = "an521");
const UART: usize = if AN521 { 0x5020_1000 } else { 0x4000_5000 };
/// For a byte that has come. The next is for one that has gone.
const IRQ: usize = if AN521 { 34 } else { 2 };

const DATA: usize = UART;
const STATE: usize = UART + 0x04;
const CONTROL: usize = UART + 0x08;
const INTERRUPT_CLEAR: usize = UART + 0x0C;
const DIVIDER: usize = UART + 0x10;
const NVIC_ENABLE: usize = 0xE000_E100 + IRQ / 32 * 4;
const NVIC_PEND: usize = 0xE000_E200 + IRQ / 32 * 4;

const REGION: usize = 2048;
const GEOMETRY: Geometry =
    Geometry { line: 8, slot_size: 64, slot_count: 8, buffer_size: 256, buffer_count: 4 };

/// What links wait on.
pub static SIGNAL: Signal = Signal::new();
static CARRIER: Mutex<Cell<Option<&mut Line>>> = Mutex::new(Cell::new(None));
static NOW: Mutex<Cell<u64>> = Mutex::new(Cell::new(0));

type Line = Carrier<Uart, Device, Interrupt<'static>>;

fn get(register: usize) -> u32 {
    // SAFETY: each caller names one of the registers above.
    unsafe { with_exposed_provenance_mut::<u32>(register).read_volatile() }
}

fn set(register: usize, value: u32) {
    // SAFETY: as in `get`.
    unsafe { with_exposed_provenance_mut::<u32>(register).write_volatile(value) }
}

/// It holds one byte each way.
struct Uart;

impl ErrorType for Uart {
    type Error = Infallible;
}

impl ReadReady for Uart {
    fn read_ready(&mut self) -> Result<bool, Infallible> {
        Ok(get(STATE) & 0b10 != 0)
    }
}

impl Read for Uart {
    fn read(&mut self, to: &mut [u8]) -> Result<usize, Infallible> {
        let Some(byte) = to.first_mut() else { return Ok(0) };
        while !self.read_ready()? {}
        *byte = get(DATA) as u8;
        Ok(1)
    }
}

impl WriteReady for Uart {
    fn write_ready(&mut self) -> Result<bool, Infallible> {
        Ok(get(STATE) & 0b01 == 0)
    }
}

impl Write for Uart {
    fn write(&mut self, from: &[u8]) -> Result<usize, Infallible> {
        let Some(&byte) = from.first() else { return Ok(0) };
        self.flush()?;
        set(DATA, byte.into());
        Ok(1)
    }

    fn flush(&mut self) -> Result<(), Infallible> {
        while !self.write_ready()? {}
        Ok(())
    }
}

/// Turns on the UART and the timer, and returns the link that the line carries.
///
/// # Safety
/// It is called once.
pub unsafe fn start(settings: Settings) -> Builder<4, Device, Interrupt<'static>> {
    let doorbell = SIGNAL.doorbell(pend as fn());
    // SAFETY: the caller's promise.
    let (carrier, link) = unsafe {
        let space = keep!(Space<REGION>, Space::UNUSED);
        let (carrier, link) = Carrier::new(Uart, space, GEOMETRY, Device, doorbell, settings);
        (keep!(Line, carrier), link)
    };
    critical_section::with(|cs| CARRIER.borrow(cs).set(Some(carrier)));
    set(DIVIDER, 16);
    // Transmit, receive, and the interrupt of each.
    set(CONTROL, 0b1111);
    // QEMU delivers nothing before the first read.
    get(DATA);
    set(NVIC_ENABLE, 0b11 << (IRQ % 32));
    board::start_timer();
    link
}

fn pend() {
    set(NVIC_PEND, 1 << (IRQ % 32));
}

/// The handler of the UART's interrupts.
pub fn serve() {
    set(INTERRUPT_CLEAR, 0b11);
    critical_section::with(|cs| {
        let Some(carrier) = CARRIER.borrow(cs).take() else { return };
        if carrier.poll(NOW.borrow(cs).get()) == Ok(true) {
            pend();
        }
        CARRIER.borrow(cs).set(Some(carrier));
    });
}

/// The timer's handler.
pub fn tick() {
    critical_section::with(|cs| NOW.borrow(cs).update(|now| now + TICK));
    pend();
}
