//! RPMsg on the an386, with the addresses of `tests/kernel/board/board.dtsi`. The doorbell's UART is
//! the mailbox, on which Linux takes any byte for both rings.

use transom_bare::rpmsg::virtio::{Device, ResourceTable, Settings};
use transom_bare::rpmsg::{self, Channel, Role, Space, Stack};
use transom_bare::{Area, Builder, Geometry, Half, Interrupt, Signal, memory};

use crate::{board, buffer_area};

#[used]
#[unsafe(link_section = ".resource_table")]
static TABLE: ResourceTable = ResourceTable::new([0x2130_0000, 0x2130_8000], 256, 4096);

const RINGS: Area = Area { start: 0x2130_0000, size: 64 << 10 };
const BUFFERS: Area = Area { start: 0x2170_0000, size: 1 << 20 };
// The last is the address at which Linux has the buffers.
const SETTINGS: Settings = Settings::new(b"transom", &TABLE, RINGS, BUFFERS, 0xB840_0000);

const REGION: usize = if cfg!(feature = "small-regions") { 8 << 10 } else { 64 << 10 };
const BUFFER: usize = REGION / 8;
/// The most buffers that a carried link can have.
pub const MOST_BUFFERS: usize = REGION / BUFFER - 1;

/// The doorbell of a link on the stack `S`.
pub type Bell<S = Device> = rpmsg::Bell<'static, S, Interrupt<'static>>;

/// What links wait on.
pub static SIGNAL: Signal = Signal::new();

/// How they do so.
pub fn waiter() -> Interrupt<'static> {
    SIGNAL.doorbell(|| {})
}

/// The stack, which announces the channel `transom`.
///
/// # Safety
/// It is called once.
pub const unsafe fn device() -> Device {
    // SAFETY: the device tree sets both areas aside, and the caller makes only this device.
    unsafe { Device::new(SETTINGS, |_| board::ring()) }
}

/// Turns on the mailbox, and returns the link that the channel carries.
///
/// # Safety
/// It is called once.
pub unsafe fn carry<const COUNT: usize, S: Stack>(
    channel: &'static Channel<S>,
    role: Role,
) -> Builder<COUNT, memory::Device, Bell<S>> {
    board::start_doorbell();
    // The board's RAM is too small, and Linux has no use here for its share of the message buffers.
    let place = core::ptr::with_exposed_provenance_mut(buffer_area(Half::First).start as usize);
    // SAFETY: nothing else uses that megabyte, and any bytes are a `Space`.
    let space: &mut Space<REGION> = unsafe { &mut *place };
    let buffer_size = BUFFER as u32;
    let (slot_count, buffer_count) = (COUNT.next_power_of_two().max(8) as u32, COUNT as u32);
    let geometry = Geometry { line: 8, slot_size: 64, slot_count, buffer_size, buffer_count };
    channel.carry(space, geometry, memory::Device, waiter(), role)
}

/// The link of an image that has no window and no other stack.
///
/// # Safety
/// It is called once, in place of the two above.
pub unsafe fn start() -> Builder<4, memory::Device, Bell> {
    // SAFETY: the caller's promise.
    static CHANNEL: Channel<Device> = Channel::new(unsafe { device() });
    // SAFETY: as above.
    unsafe { carry(&CHANNEL, Role::Alone) }
}
