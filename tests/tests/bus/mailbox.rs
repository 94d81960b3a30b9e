//! The mailbox settings in `docs/windows.md`, against models of those mailboxes.
//!
//! The registers are a watched file. The interrupt is level-triggered, behind a socket that behaves
//! as a UIO device: it masks the interrupt each time that it comes, until a 1 is written.

use std::fs::{self, File};
use std::io::{Read, Write};
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::fs::FileExt;
use std::os::unix::net::{UnixListener, UnixStream};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use transom_linux::{Attachment, Config, Doorbell, Waiting};
use transom_tests::memory::trap::{Access, Watch};

use crate::{PATIENCE, echo, mapping, round_trip};

/// The offset of a register, and one bit in it.
type Bit = (usize, u32);

/// One channel of a mailbox, as Linux sees it.
struct Chip {
    name: &'static str,
    /// The registers that are not 0 at first.
    reset: &'static [(usize, u32)],
    /// The interrupt comes only while each of these bits has this value.
    enable: &'static [(Bit, bool)],
    /// Writing 1 to one rings the firmware, and to the other takes back its ring.
    request: Bit,
    acknowledge: Bit,
    /// A FIFO that must be read before the acknowledgement counts.
    fifo: Option<usize>,
}

const IMX8M_MU: Chip = Chip {
    name: "i.MX8M",
    reset: &[],
    enable: &[((0x24, 1 << 31), true)],
    request: (0x24, 1 << 19),
    acknowledge: (0x20, 1 << 31),
    fifo: None,
};

const STM32MP1_IPCC: Chip = Chip {
    name: "STM32MP1",
    reset: &[(0x4, u32::MAX)],
    enable: &[((0x0, 1), true), ((0x4, 1), false)],
    request: (0x8, 1 << 16),
    acknowledge: (0x8, 1),
    fifo: None,
};

const AM64X_CLUSTER: Chip = Chip {
    name: "AM64x",
    reset: &[],
    enable: &[((0x128, 1), true)],
    request: (0x44, 1),
    acknowledge: (0x124, 1),
    fifo: Some(0x40),
};

const ZYNQMP_IPI: Chip = Chip {
    name: "Zynq UltraScale+",
    reset: &[],
    enable: &[((0x18, 1 << 8), true)],
    request: (0x0, 1 << 8),
    acknowledge: (0x10, 1 << 8),
    fifo: None,
};

struct Model {
    chip: &'static Chip,
    registers: File,
    uio: UnixStream,
    firmware: UnixStream,
    /// The firmware has rung, and Linux has not acknowledged that.
    pending: bool,
    /// The words in the FIFO, if the chip has one.
    queued: usize,
    masked: bool,
    rises: usize,
    interrupts: usize,
    strays: Vec<(usize, Access)>,
}

impl Model {
    fn register(&self, at: usize) -> u32 {
        let mut word = [0; 4];
        self.registers.read_exact_at(&mut word, at as u64).unwrap();
        u32::from_le_bytes(word)
    }

    /// The kernel's part.
    fn settle(&mut self) {
        let mut word = [0; 4];
        while let Ok(4) = self.uio.read(&mut word) {
            self.masked = u32::from_ne_bytes(word) == 0;
        }
        let is_so = |&((at, bit), value): &(Bit, bool)| (self.register(at) & bit != 0) == value;
        if self.pending && !self.masked && self.chip.enable.iter().all(is_so) {
            (self.masked, self.interrupts) = (true, self.interrupts + 1);
            let _ = self.uio.write(&(self.interrupts as u32).to_ne_bytes());
        }
    }

    fn access(&mut self, at: usize, access: Access) {
        // An unmasking that came too early finds the level still high.
        self.settle();
        let Chip { request, acknowledge, fifo, .. } = *self.chip;
        match access {
            Access::Store(word) | Access::Update(word)
                if at == request.0 && word & request.1 != 0 =>
            {
                let _ = self.firmware.write(&[1]);
            }
            Access::Store(word) if (at, word) == acknowledge => self.pending = self.queued != 0,
            Access::Load if Some(at) == fifo => self.queued = self.queued.saturating_sub(1),
            Access::Load if at == request.0 => {}
            _ => self.strays.push((at, access)),
        }
    }
}

/// The other end of the mailbox.
struct Firmware(Arc<Mutex<Model>>, UnixStream);

impl Doorbell for Firmware {
    fn ring(&mut self) {
        let model = &mut *self.0.lock().unwrap();
        let is_queued = model.chip.fifo.is_some() && model.queued < 4;
        model.queued += usize::from(is_queued);
        model.rises += usize::from(!std::mem::replace(&mut model.pending, true) || is_queued);
        model.settle();
    }

    fn descriptor(&self) -> Option<BorrowedFd<'_>> {
        Some(self.1.as_fd())
    }

    fn acknowledge(&mut self) {
        while let Ok(1..) = self.1.read(&mut [0; 64]) {}
    }
}

/// The `on-` options of the first address under a chip's heading in the manual.
fn documented_steps(chip: &Chip) -> String {
    let manual = include_str!("../../../docs/windows.md");
    let (_, section) = manual.split_once(&format!("### {}", chip.name)).unwrap();
    let line = section.lines().find(|line| line.contains("on-ring=")).unwrap();
    line[line.find("on-").unwrap()..].into()
}

fn exchange(chip: &'static Chip) {
    let folder = tempfile::tempdir().unwrap();
    let [window, image, uio] = ["window", "registers", "dev/uio1"].map(|it| folder.path().join(it));
    fs::create_dir(uio.parent().unwrap()).unwrap();
    fs::write(&window, [0xA5; 1024]).unwrap();
    fs::write(&image, [0; 4096]).unwrap();
    let registers = File::options().read(true).write(true).open(&image).unwrap();
    for &(at, word) in chip.reset {
        registers.write_all_at(&word.to_le_bytes(), at as u64).unwrap();
    }
    let listener = UnixListener::bind(&uio).unwrap();

    // Neither side spins or polls, so only an interrupt can wake it.
    let config = Config::new().waiting(Waiting::Sleep);
    let base = format!("window:{},poll=1000s", window.display());
    let steps = documented_steps(chip);
    let address = format!("{base},wait={},mailbox={},{steps}", uio.display(), image.display());
    let mut linux = config.clone().bind(&address).unwrap();

    let (uio, (firmware, rings)) = (listener.accept().unwrap().0, UnixStream::pair().unwrap());
    [&uio, &firmware, &rings].iter().for_each(|socket| socket.set_nonblocking(true).unwrap());
    let (pending, queued, rises, interrupts, strays) = Default::default();
    let model = Model {
        chip,
        registers,
        uio,
        firmware,
        pending,
        queued,
        masked: true,
        rises,
        interrupts,
        strays,
    };
    let model = Arc::new(Mutex::new(model));
    let (bus, kernel) = (model.clone(), Arc::downgrade(&model));
    let observe = move |at, access| bus.lock().unwrap().access(at, access);
    // SAFETY: the endpoint stays in this thread, and outlives the watch.
    let watch = unsafe { Watch::new(mapping(&image, "rw-s"), observe) };
    std::thread::spawn(move || {
        while kernel.upgrade().map(|model| model.lock().unwrap().settle()).is_some() {
            std::thread::sleep(Duration::from_micros(200));
        }
    });

    let (mut other, second) = (config.open().unwrap(), format!("{base},half=second"));
    other.attach(Attachment::new(&second).doorbell(Firmware(model.clone(), rings))).unwrap();
    let other = std::thread::spawn(move || echo(other, &second));
    let start = Instant::now();
    let peer = linux.within(PATIENCE).connect(&address).unwrap();
    for len in (0..200).chain([5000]) {
        round_trip(&mut linux, peer, len);
        assert!(start.elapsed() < PATIENCE, "only the deadline woke a side");
    }
    linux.disconnect(peer);
    drop(watch);
    other.join().unwrap();

    let Model { rises, interrupts, strays, .. } = &*model.lock().unwrap();
    assert!((1..=*rises).contains(interrupts), "{interrupts} interrupts for {rises} rings");
    assert_eq!(strays, &[]);
}

#[test]
fn an_imx8m_messaging_unit_carries_the_rings() {
    exchange(&IMX8M_MU);
}

#[test]
fn an_stm32mp1_ipcc_carries_the_rings() {
    exchange(&STM32MP1_IPCC);
}

#[test]
fn an_am64x_mailbox_carries_the_rings() {
    exchange(&AM64X_CLUSTER);
}

#[test]
fn a_zynq_ultrascale_ipi_carries_the_rings() {
    exchange(&ZYNQMP_IPI);
}
