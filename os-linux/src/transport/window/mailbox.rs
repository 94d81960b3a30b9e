//! A doorbell made of a mailbox's registers, which the address describes step by step.

#![allow(unsafe_code)]

use transom_core::memory::{Barrier, Device, Memory};

use super::place::Place;
use super::source::{Mapped, Source};
use crate::options::Options;
use crate::{WindowError, units};

/// One access to the 32-bit register at an offset. `Set` and `Clear` read it first.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Step {
    Read(u32),
    Write(u32, u32),
    Set(u32, u32),
    Clear(u32, u32),
}

impl Step {
    fn parse(text: &str) -> Result<Self, &'static str> {
        let mut parts = text.split(':');
        let verb = parts.next();
        let numbers = parts.map(units::address).collect::<Result<Vec<u32>, _>>()?;
        match (verb, &numbers[..]) {
            (_, [at, ..]) if at % 4 != 0 => Err("a register is misaligned"),
            (Some("read"), &[at]) => Ok(Self::Read(at)),
            (Some("write"), &[at, value]) => Ok(Self::Write(at, value)),
            (Some("set"), &[at, bits]) => Ok(Self::Set(at, bits)),
            (Some("clear"), &[at, bits]) => Ok(Self::Clear(at, bits)),
            _ => Err("one is none of these"),
        }
    }

    fn offset(&self) -> u32 {
        let (Self::Read(at) | Self::Write(at, _) | Self::Set(at, _) | Self::Clear(at, _)) = *self;
        at
    }

    fn run(&self, registers: &Device) {
        let at = self.offset() as usize;
        match *self {
            Self::Read(_) => _ = registers.load(at),
            Self::Write(_, value) => registers.store(at, value),
            Self::Set(_, bits) => registers.store(at, registers.load(at) | bits),
            Self::Clear(_, bits) => registers.store(at, registers.load(at) & !bits),
        }
    }
}

fn steps(text: &str) -> Result<Vec<Step>, String> {
    text.split('+').map(Step::parse).collect::<Result<_, _>>().map_err(|why| {
        format!(
            "must be steps joined by +, each read:AT, write:AT:VALUE, set:AT:BITS or \
             clear:AT:BITS, with 32-bit numbers and AT a multiple of 4: {why}"
        )
    })
}

/// A mailbox as an address describes it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Plan {
    place: Place,
    open: Vec<Step>,
    ring: Vec<Step>,
    ack: Vec<Step>,
}

impl Plan {
    pub fn take(options: &mut Options) -> Result<Option<Self>, String> {
        let mut take = |key| options.take(key, steps).map(Option::unwrap_or_default);
        let (open, ring, ack) = (take("on-open")?, take("on-ring")?, take("on-ack")?);
        let end = [&open, &ring, &ack].into_iter().flatten().map(Step::offset).max();
        match (Place::take_named(options, "mailbox")?, end.map(|last| u64::from(last) + 4)) {
            (None, None) => Ok(None),
            (None, Some(_)) => Err("on-open, on-ring and on-ack need mailbox".into()),
            (Some(_), None) => Err("mailbox needs on-ring or on-ack".into()),
            (Some(Place { size: Some(size), .. }), Some(end)) if size < end => {
                Err(format!("mailbox-size is {size}, but the registers take {end} bytes"))
            }
            (Some(place), size) => {
                Ok(Some(Self { place: Place { size, ..place }, open, ring, ack }))
            }
        }
    }
}

pub(super) struct Mailbox {
    plan: Plan,
    registers: Mapped,
}

impl Mailbox {
    pub fn open(plan: &Plan) -> Result<Self, WindowError> {
        let source = Source::open(&plan.place, true, Some(true))?;
        let mailbox = Self { registers: source.map(source.area, true)?, plan: plan.clone() };
        mailbox.run(&plan.open);
        // A ring from before this process would hold the interrupt up.
        mailbox.acknowledge();
        Ok(mailbox)
    }

    pub fn ring(&self) {
        self.run(&self.plan.ring);
    }

    pub fn acknowledge(&self) {
        self.run(&self.plan.ack);
    }

    /// The barriers keep a ring behind the frame that it tells of, and the next look at the window
    /// behind an acknowledgement.
    fn run(&self, steps: &[Step]) {
        // SAFETY: the mapping is writable, of aligned words, and outlives this call.
        let registers = unsafe { Device::from_raw(self.registers.base(), self.registers.len()) };
        for step in steps {
            Barrier::system();
            step.run(&registers);
        }
        Barrier::system();
    }
}
