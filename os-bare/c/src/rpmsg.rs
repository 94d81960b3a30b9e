//! The calls of `transom_rpmsg.h`.

use core::ffi::{c_char, c_void};
use core::mem::MaybeUninit;

use transom_bare::Area;
use transom_bare::rpmsg::virtio::{Device, Fault, ResourceTable, Settings};
use transom_bare::rpmsg::{Carrier, Channel, Exclusion, Role, Stack};
use transom_c_core::arguments::{self, Out};
use transom_c_core::{Status, status};

use crate::window::Described;

const OPEN: u32 = u32::from_le_bytes(*b"TrRp");

/// `TRANSOM_RPMSG_FALLBACK`.
const FALLBACK: u32 = 1;

/// `transom_rpmsg_hooks`. Only C makes one, and promises that each function takes the context.
#[repr(C)]
struct Hooks {
    context: *mut c_void,
    send: Option<unsafe extern "C" fn(*mut c_void, u32, *const c_void, usize) -> bool>,
    kick: Option<unsafe extern "C" fn(*mut c_void, u32)>,
    wake: Option<unsafe extern "C" fn(*mut c_void)>,
    lock: Option<unsafe extern "C" fn(*mut c_void) -> u32>,
    unlock: Option<unsafe extern "C" fn(*mut c_void, u32)>,
}

#[derive(Clone, Copy)]
struct Hooked(&'static Hooks);

impl Hooked {
    fn wake(self) {
        // SAFETY: see `Hooks`.
        self.0.wake.inspect(|wake| unsafe { wake(self.0.context) });
    }
}

impl Stack for Hooked {
    fn send(&mut self, to: u32, message: &[u8]) -> bool {
        let (bytes, len) = (message.as_ptr().cast(), message.len());
        // SAFETY: see `Hooks`.
        self.0.send.is_some_and(|send| unsafe { send(self.0.context, to, bytes, len) })
    }
}

// SAFETY: the header asks for the two hooks unless only one context calls.
unsafe impl Exclusion for Hooked {
    #[inline]
    fn with<R>(&self, work: impl FnOnce() -> R) -> R {
        let Hooks { context, lock, unlock, .. } = *self.0;
        // SAFETY: see `Hooks`.
        let state = lock.map_or(0, |lock| unsafe { lock(context) });
        let result = work();
        // SAFETY: as above.
        unlock.inspect(|unlock| unsafe { unlock(context, state) });
        result
    }
}

/// Either stack. Through a trait object, an image links only the one that it sets up.
struct AnyStack(*mut dyn Stack);

impl Stack for AnyStack {
    fn send(&mut self, to: u32, message: &[u8]) -> bool {
        // SAFETY: it lies in the same `Rpmsg` as the channel, which alone uses it.
        unsafe { (*self.0).send(to, message) }
    }

    fn queue(&mut self, to: u32, message: &[u8]) -> bool {
        // SAFETY: as above.
        unsafe { (*self.0).queue(to, message) }
    }

    fn flush(&mut self) {
        // SAFETY: as above.
        unsafe { (*self.0).flush() }
    }

    fn receive(&mut self, deliver: &mut dyn FnMut(u32, &[u8])) -> bool {
        // SAFETY: as above.
        unsafe { (*self.0).receive(deliver) }
    }

    fn signals_room(&self) -> bool {
        // SAFETY: as above.
        unsafe { (*self.0).signals_room() }
    }
}

struct Open {
    channel: Channel<AnyStack, Hooked>,
    hooks: Hooked,
    /// The device's own `fault`, if the stack is one.
    fault: Option<unsafe fn(*const c_void) -> Option<Fault>>,
}

/// `transom_rpmsg`.
#[repr(C)]
struct Rpmsg {
    stack: MaybeUninit<[u64; 8 + 2 * size_of::<usize>()]>,
    open: MaybeUninit<Open>,
    /// [`OPEN`] if the rest is set.
    state: u32,
}

const _: () = assert!(size_of::<Rpmsg>() <= 8 * (12 + 4 * size_of::<usize>()));
const _: () = assert!(size_of::<Carrier>() <= 8 * (108 + 12 * size_of::<usize>()));
const _: () = assert!(align_of::<Rpmsg>() <= 8 && align_of::<Carrier>() <= 8);

/// `transom_virtio`.
#[repr(C)]
struct Virtio {
    name: *const c_char,
    table: *const ResourceTable,
    rings: *mut c_void,
    rings_size: usize,
    buffers: *mut c_void,
    buffers_size: usize,
    buffers_at: u64,
}

/// # Safety
/// `rpmsg` is null or a `transom_rpmsg`, which stays where it is for as long as it is used.
unsafe fn opened<'a>(rpmsg: *const Rpmsg) -> Option<&'a Open> {
    // SAFETY: only `init` sets that state. The stack is not borrowed, since another context may have it.
    unsafe { (!rpmsg.is_null() && (*rpmsg).state == OPEN).then(|| (*rpmsg).open.assume_init_ref()) }
}

/// # Safety
/// As for [`opened`], and it is not null.
unsafe fn init<S: Stack + 'static>(
    rpmsg: *mut Rpmsg,
    hooks: Hooked,
    stack: S,
    fault: Option<unsafe fn(*const c_void) -> Option<Fault>>,
) -> Status {
    const { assert!(size_of::<S>() <= core::mem::offset_of!(Rpmsg, open) && align_of::<S>() <= 8) };
    if hooks.0.lock.is_some() != hooks.0.unlock.is_some() {
        return status::BAD_SETTING;
    }
    let place = rpmsg.cast::<S>();
    // SAFETY: the stack fits the first field, and the caller gives the whole value to the channel.
    unsafe {
        place.write(stack);
        (*rpmsg).open.write(Open {
            channel: Channel::with_lock(AnyStack(place), hooks),
            hooks,
            fault,
        });
        (*rpmsg).state = OPEN;
    }
    status::OK
}

#[unsafe(no_mangle)]
unsafe extern "C" fn transom_rpmsg_init(
    rpmsg: *mut Rpmsg,
    hooks: Option<&'static Hooks>,
) -> Status {
    match hooks.filter(|_| !rpmsg.is_null()).map(Hooked) {
        None => status::BAD_ARGUMENT,
        Some(Hooked(Hooks { send: None, .. })) => status::BAD_SETTING,
        // SAFETY: the caller's promise.
        Some(hooks) => unsafe { init(rpmsg, hooks, hooks, None) },
    }
}

/// # Safety
/// As for [`init`].
unsafe fn init_device<K: FnMut(u32) + 'static>(
    rpmsg: *mut Rpmsg,
    hooks: Hooked,
    device: Device<K>,
) -> Status {
    // SAFETY: the caller's promise. `fault` is given the place of this device.
    unsafe { init(rpmsg, hooks, device, Some(|it| (*it.cast::<Device<K>>()).fault())) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn transom_rpmsg_init_virtio(
    rpmsg: *mut Rpmsg,
    hooks: Option<&'static Hooks>,
    virtio: Option<&Virtio>,
) -> Status {
    let (false, Some(hooks), Some(virtio)) = (rpmsg.is_null(), hooks, virtio) else {
        return status::BAD_ARGUMENT;
    };
    let Virtio { name, table, rings, rings_size, buffers, buffers_size, buffers_at } = *virtio;
    let places = [table.addr(), rings.addr(), buffers.addr()];
    let is_placed = places.iter().all(|&at| at != 0 && at.is_multiple_of(4));
    // SAFETY: the name is a string, and this stops at its end.
    let len = (0..32).find(|&at| name.is_null() || unsafe { *name.add(at) } == 0);
    let (true, Some(len @ 1..), Some(kick)) = (is_placed, len, hooks.kick) else {
        return status::BAD_SETTING;
    };
    let area = |start: *mut c_void, size| Area {
        start: start.expose_provenance() as u64,
        size: size as u64,
    };
    let (rings, buffers) = (area(rings, rings_size), area(buffers, buffers_size));
    // SAFETY: the caller keeps the name, and gives the memory to the device. See also `Hooks`.
    unsafe {
        let name = core::slice::from_raw_parts(name.cast(), len);
        let settings = Settings::new(name, table, rings, buffers, buffers_at);
        init_device(
            rpmsg,
            Hooked(hooks),
            Device::new(settings, move |ring| kick(hooks.context, ring)),
        )
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn transom_rpmsg_carry(
    rpmsg: *const Rpmsg,
    carrier: Option<&'static mut MaybeUninit<Carrier>>,
    window: Option<Described>,
    flags: u32,
) -> Status {
    // SAFETY: the caller's promise.
    let Some(open) = (unsafe { opened(rpmsg) }) else { return status::UNKNOWN_ENDPOINT };
    let (Some(carrier), Some(window)) = (carrier, window) else { return status::BAD_ARGUMENT };
    // Both sides of this window run on one core, and dropping a line would lose the other's writes.
    let role = match flags {
        _ if window.hooks.keep_a_cache() => return status::BAD_SETTING,
        0 => Role::Alone,
        FALLBACK => Role::Fallback,
        _ => return status::BAD_SETTING,
    };
    let link = window.placement();
    if [link.own, link.peer].iter().any(|area| area.start == 0 || !area.start.is_multiple_of(4)) {
        return status::WINDOW_ERROR;
    }
    // SAFETY: the caller gives both regions to the link and its carrier.
    unsafe { open.channel.carry_between(carrier, link, role) };
    status::OK
}

#[unsafe(no_mangle)]
unsafe extern "C" fn transom_rpmsg_receive(
    rpmsg: *const Rpmsg,
    from: u32,
    bytes: *const c_void,
    len: usize,
) -> Status {
    // SAFETY: the caller's promise.
    let Some(open) = (unsafe { opened(rpmsg) }) else { return status::UNKNOWN_ENDPOINT };
    let Ok(bytes) = arguments::bytes(bytes, len) else { return status::BAD_ARGUMENT };
    // SAFETY: the caller lends them for the call.
    open.channel.receive(from, unsafe { &*bytes });
    open.hooks.wake();
    status::OK
}

/// Runs a call that says whether the firmware may sleep, and wakes it if not.
///
/// # Safety
/// As for [`opened`].
#[inline(always)]
unsafe fn drive(
    rpmsg: *const Rpmsg,
    call: impl FnOnce(&Channel<AnyStack, Hooked>) -> bool,
) -> bool {
    // SAFETY: the caller makes the same promise.
    let Some(open) = (unsafe { opened(rpmsg) }) else { return true };
    let quiet = call(&open.channel);
    if !quiet {
        open.hooks.wake();
    }
    quiet
}

#[unsafe(no_mangle)]
unsafe extern "C" fn transom_rpmsg_ring(rpmsg: *const Rpmsg) {
    // SAFETY: the caller's promise.
    unsafe { drive(rpmsg, |channel| channel.ring(true)) };
}

#[unsafe(no_mangle)]
unsafe extern "C" fn transom_rpmsg_transmit(rpmsg: *const Rpmsg) {
    // SAFETY: the caller's promise.
    unsafe { drive(rpmsg, |channel| channel.ring(false)) };
}

#[unsafe(no_mangle)]
unsafe extern "C" fn transom_rpmsg_poll(rpmsg: *const Rpmsg) -> bool {
    // SAFETY: the caller's promise.
    unsafe { drive(rpmsg, Channel::poll) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn transom_rpmsg_restart(rpmsg: *const Rpmsg) {
    // SAFETY: the caller's promise.
    if let Some(open) = unsafe { opened(rpmsg) } {
        open.channel.restart();
        open.hooks.wake();
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn transom_rpmsg_fault(rpmsg: *const Rpmsg, value: Out<u32>) -> *const c_char {
    // SAFETY: the caller's promise, which is also that no other call has the device.
    let fault = unsafe { opened(rpmsg).and_then(|open| open.fault?(rpmsg.cast())) };
    let (text, found) = match fault {
        Some(Fault::Ring(at)) => (c"the ring at this address does not fit rings", at),
        Some(Fault::Index(index)) => (c"a ring holds this index, which is out of range", index),
        Some(Fault::Buffer(at)) => (c"the buffer at this address does not fit buffers", at),
        _ => return core::ptr::null(),
    };
    value.put(found);
    text.as_ptr()
}
