//! Arm's PrimeCell PL081 DMA controller, from memory to memory and without interrupts.

#![allow(unsafe_code)]

use core::ptr::NonNull;

use transom_core::memory::{Device, Memory};
use transom_core::transfer::{Copying, Limits, Ticket};

use super::dma::Dma;

const CHANNELS: u32 = 2;

const ERROR_CLEAR: usize = 0x010;
const RAW_ERRORS: usize = 0x018;
const ENABLED_CHANNELS: usize = 0x01C;
const CONFIGURATION: usize = 0x030;

/// A channel's registers, from its own base.
const SOURCE: usize = 0x00;
const TARGET: usize = 0x04;
const NEXT_ITEM: usize = 0x08;
const CONTROL: usize = 0x0C;
const CHANNEL_CONFIGURATION: usize = 0x10;

const ENABLE: u32 = 1;
/// In `CONTROL`, above the count: bursts of four, words, and rising addresses, on both sides.
const WORD_COPY: u32 = 1 << 12 | 1 << 15 | 2 << 18 | 2 << 21 | 1 << 26 | 1 << 27;

/// A PL081 whose two channels are all this value's. It sees memory at this core's addresses.
#[derive(Debug)]
pub struct Pl081 {
    registers: Device,
    /// A bit for each channel whose ticket is out.
    busy: u32,
}

impl Pl081 {
    /// Enables the controller.
    ///
    /// # Safety
    /// `base` is the address of a PL081's registers, which nothing else uses, and the controller
    /// can reach the window and every buffer at the address that this core uses.
    pub unsafe fn new(base: NonNull<u8>) -> Self {
        // SAFETY: the registers take 4 KiB.
        let registers = unsafe { Device::from_raw(base, 0x1000) };
        registers.store(CONFIGURATION, ENABLE);
        Self { registers, busy: 0 }
    }

    fn set(&self, channel: u32, register: usize, value: u32) {
        self.registers.store(0x100 + 0x20 * channel as usize + register, value);
    }

    fn is_set(&self, register: usize, channel: u32) -> bool {
        self.registers.load(register) & bit(channel) != 0
    }
}

fn bit(channel: u32) -> u32 {
    1 << (channel % CHANNELS)
}

// SAFETY: a channel copies one item, and counts as ended only once the controller has disabled it.
unsafe impl Dma for Pl081 {
    // Below 64 bytes the set-up costs more than the copy. The count of words has 12 bits.
    const LIMITS: Option<Limits> = Some(Limits { align: 4, min: 64, max: 4 * 0xFFF });

    unsafe fn start(&mut self, from: usize, to: usize, len: usize) -> Option<Ticket> {
        let channel = (0..CHANNELS).find(|&channel| self.busy & bit(channel) == 0)?;
        self.registers.store(ERROR_CLEAR, bit(channel));
        self.set(channel, SOURCE, u32::try_from(from).ok()?);
        self.set(channel, TARGET, u32::try_from(to).ok()?);
        self.set(channel, NEXT_ITEM, 0);
        self.set(channel, CONTROL, WORD_COPY | (len / 4) as u32);
        self.set(channel, CHANNEL_CONFIGURATION, ENABLE);
        self.busy |= bit(channel);
        Some(Ticket(channel))
    }

    fn poll(&mut self, ticket @ Ticket(channel): Ticket) -> Copying {
        if self.is_set(ENABLED_CHANNELS, channel) {
            return Copying::Running(ticket);
        }
        self.busy &= !bit(channel);
        if self.is_set(RAW_ERRORS, channel) { Copying::Declined } else { Copying::Done }
    }

    fn finish(&mut self, ticket @ Ticket(channel): Ticket) {
        self.set(channel % CHANNELS, CHANNEL_CONFIGURATION, 0);
        // The channel stops after the burst that is on the bus.
        while self.poll(ticket) == Copying::Running(ticket) {}
    }
}
