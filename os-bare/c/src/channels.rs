//! The calls of `transom_channels.h`.

use core::cell::Cell;
use core::ffi::{c_char, c_void};
use core::task::Poll;

use transom_bare::channel::{self, Channel, Client, Conversation, End, Error};
use transom_bare::{Doorbell, Heartbeat, Port};
use transom_c_core::arguments::{self, Out};
use transom_c_core::{Status, status};

use crate::arena::{Arena, fill};
use crate::monitor::{Held, Monitor};
use crate::window::{self, Described, MAX_BUFFERS, Mapping};

const MARK: u32 = u32::from_le_bytes(*b"TrCh");
/// The most packets that a call takes once its time is over.
const LOOKS: u32 = 16;

type Link = channel::Channels<'static, Port<MAX_BUFFERS, Mapping, Bell>>;

/// `transom_channel`.
#[repr(C)]
struct Room {
    clients: u32,
    unread: u32,
}

/// What a `transom_channels *` points to. The lock hook guards all of it.
#[repr(C)]
struct Channels {
    monitor: Monitor,
    news: &'static Cell<u32>,
    link: Link,
    heartbeat: Cell<Option<Heartbeat>>,
}

// What the header's macros allow, with padding.
const _: () = {
    const WORD: usize = size_of::<usize>();
    assert!(size_of::<Channels>() + 24 <= 416 + 32 * WORD);
    assert!(size_of::<Channel>() + 16 <= 16 + 8 * WORD);
    assert!(size_of::<Conversation>() <= 24 + 4 * WORD);
};

/// It rings, and counts the wake-ups that the link asks for. Each call then wakes and waits by itself.
#[derive(Clone, Copy)]
struct Bell(Described, &'static Cell<u32>);

impl Doorbell for Bell {
    fn ring(&self) {
        self.0.hooks.ring();
    }

    fn wait(&self) {}

    fn wake(&self) {
        self.1.set(self.1.get().wrapping_add(1));
    }
}

fn status_of(error: Error) -> Status {
    match error {
        Error::WouldBlock | Error::TimedOut => status::TIMED_OUT,
        Error::Ended(End::Closed) => status::PEER_GONE,
        Error::Ended(End::Aborted) => status::ABORTED,
        Error::Ended(_) => status::LINK_ERROR,
        Error::UnknownClient => status::UNKNOWN_PEER,
        Error::BadName => status::BAD_NAME,
        Error::Offered => status::NAME_TAKEN,
        Error::UnknownChannel | Error::BadStorage => status::BAD_ARGUMENT,
        _ => status::FAILED,
    }
}

type Handle = Option<&'static Channels>;

fn find(handle: Handle) -> Result<&'static Channels, Status> {
    handle.filter(|it| it.monitor.is_live(MARK)).ok_or(status::UNKNOWN_ENDPOINT)
}

fn enter(handle: Handle) -> Result<(&'static Channels, Held), Status> {
    let channels = find(handle)?;
    Ok((channels, channels.monitor.enter(MARK)?))
}

/// Repeats `attempt` while it would block, and sleeps in between.
#[inline(never)]
fn run(
    handle: Handle,
    timeout: u64,
    attempt: &mut dyn FnMut(&'static Channels) -> Result<(), Error>,
) -> Status {
    let (channels, mut held) = match enter(handle) {
        Ok(entered) => entered,
        Err(status) => return status,
    };
    let (hooks, deadline) = (held.hooks(), held.hooks().deadline(timeout));
    // A call that cannot wait still looks past the packets of other clients.
    let mut looks = LOOKS;
    loop {
        let before = channels.news.get();
        let result = attempt(channels);
        let (has_news, left) = (channels.news.get() != before, hooks.left(deadline));
        looks -= u32::from(left == 0);
        if result == Err(Error::WouldBlock) && (left != 0 || has_news && looks != 0) {
            held.pause(if has_news { 0 } else { left });
            continue;
        }
        if !has_news {
            held.leave_quietly();
        }
        return result.map_or_else(status_of, |()| status::OK);
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn transom_channels_init(
    window: Option<Described>,
    table: *const Room,
    count: usize,
    storage: *mut c_void,
    size: usize,
    channels: Out<*mut Channels>,
) -> Status {
    let (Some(window), Ok(rooms), false, Ok(out)) =
        (window, arguments::array(table, count), storage.is_null(), channels.required())
    else {
        return status::BAD_ARGUMENT;
    };
    out.put(core::ptr::null_mut());
    // SAFETY: the table is so long.
    let rooms = unsafe { &*rooms };
    let is_sound = |&Room { clients, unread }: &Room| {
        (1..=channel::MAX_CLIENTS).contains(&(clients as usize))
            && unread as usize >= channel::MIN_BUFFER
    };
    if !(1..=channel::MAX_CHANNELS).contains(&count) || !rooms.iter().all(is_sound) {
        return status::BAD_SETTING;
    }
    let mut arena = Arena::new(storage.cast());
    let (place, news) =
        (arena.take::<Channels>(1).cast::<Channels>(), arena.take::<Cell<u32>>(1).cast());
    let table = arena.take::<Channel>(count);
    for (index, room) in rooms.iter().enumerate() {
        let clients = room.clients as usize;
        let conversations = arena.take(clients);
        let unread = arena.take(clients.saturating_mul(room.unread as usize));
        if !arena.fits(size) {
            return status::OVER_LIMIT;
        }
        // SAFETY: all that has been taken fits the storage, which the caller gives to the link.
        unsafe {
            let conversations = fill(conversations, || Conversation::UNUSED);
            let channel = Channel::new(conversations, fill(unread, || 0));
            table.cast::<Channel>().add(index).write(channel);
        }
    }
    // SAFETY: as above, and so for the window.
    unsafe {
        core::ptr::write(news, Cell::new(0));
        let (news, table) = (&*news, &mut *table);
        let builder = window.builder().map(|builder| builder.doorbell(Bell(window, news)));
        let link = match builder.and_then(|it| it.channels(table).map_err(window::status_of)) {
            Ok(link) => link,
            Err(status) => return status,
        };
        let monitor = Monitor::new(MARK, &window.hooks);
        place.write(Channels { monitor, news, link, heartbeat: Cell::new(None) });
    }
    out.put(place);
    status::OK
}

#[unsafe(no_mangle)]
unsafe extern "C" fn transom_channel_offer(
    handle: Handle,
    channel: usize,
    name: *const c_char,
) -> Status {
    if name.is_null() {
        return status::BAD_ARGUMENT;
    }
    // SAFETY: it is a string that lasts while it is offered. No more of it is read than a name has.
    let name = unsafe {
        let len = (0..=channel::MAX_NAME).take_while(|&at| *name.add(at) != 0).count();
        core::slice::from_raw_parts(name.cast::<u8>(), len)
    };
    if !name.iter().all(u8::is_ascii) {
        return status::BAD_NAME;
    }
    // SAFETY: ASCII is UTF-8. The check for that would take far more flash.
    let name = unsafe { core::str::from_utf8_unchecked(name) };
    run(handle, 0, &mut |it| it.link.offer(channel, name))
}

#[unsafe(no_mangle)]
extern "C" fn transom_channel_withdraw(handle: Handle, channel: usize) -> Status {
    run(handle, 0, &mut |it| it.link.withdraw(channel))
}

fn to_client(id: u64) -> Client {
    Client::from_bits(id.wrapping_sub(1))
}

#[unsafe(no_mangle)]
extern "C" fn transom_channel_accept(
    handle: Handle,
    channel: usize,
    timeout: u64,
    client: Out<u64>,
) -> Status {
    let Ok(client) = client.required() else { return status::BAD_ARGUMENT };
    run(handle, timeout, &mut |it| {
        it.link.try_accept(channel).map(|new| client.put(new.to_bits() + 1))
    })
}

#[unsafe(no_mangle)]
extern "C" fn transom_channel_client_index(client: u64) -> usize {
    to_client(client).index()
}

#[unsafe(no_mangle)]
unsafe extern "C" fn transom_channel_write(
    handle: Handle,
    client: u64,
    bytes: *const c_void,
    len: usize,
    last: bool,
    timeout: u64,
    written: Out<usize>,
) -> Status {
    let Ok(bytes) = arguments::bytes(bytes, len) else { return status::BAD_ARGUMENT };
    // SAFETY: the caller lends them for the call.
    let (bytes, mut done) = (unsafe { &*bytes }, 0);
    loop {
        let (status, more, is_all) = write(handle, client, (bytes, done), last, timeout);
        done += more;
        if status != status::OK || is_all {
            written.put(done);
            return status;
        }
    }
}

/// How many bytes one frame has moved, and whether they are the last.
type Step = (Status, usize, bool);

/// Sends one frame of the bytes, from an offset on.
fn write(handle: Handle, client: u64, from: (&[u8], usize), last: bool, timeout: u64) -> Step {
    let (rest, mut len) = (from.0.get(from.1..).unwrap_or_default(), 0);
    let status = run(handle, timeout, &mut |it| {
        it.link.try_write(to_client(client), rest, last).map(|sent| len = sent)
    });
    (status, len, len == rest.len())
}

#[unsafe(no_mangle)]
unsafe extern "C" fn transom_channel_read(
    handle: Handle,
    client: u64,
    buffer: *mut c_void,
    len: usize,
    timeout: u64,
    received: Out<usize>,
    last: Out<bool>,
) -> Status {
    let (Ok(buffer), Ok(received)) = (arguments::bytes(buffer, len), received.required()) else {
        return status::BAD_ARGUMENT;
    };
    // SAFETY: the caller lends it for the call.
    let (status, len, is_last) = read(handle, client, unsafe { &mut *buffer }, timeout);
    received.put(len);
    last.put(is_last);
    status
}

fn read(handle: Handle, client: u64, buffer: &mut [u8], timeout: u64) -> Step {
    let mut found = (0, false);
    let status = run(handle, timeout, &mut |it| {
        it.link.try_read(to_client(client), buffer).map(|piece| found = (piece.len, piece.is_last))
    });
    (status, found.0, found.1)
}

/// Moves a whole message by steps, each from an offset on. Returns how many bytes have moved.
fn whole(handle: Handle, client: u64, step: &mut dyn FnMut(usize) -> Step) -> (Status, usize) {
    let (mut done, mut is_late) = (0usize, false);
    loop {
        let (status, more, is_last) = step(done);
        done = done.saturating_add(more);
        match status {
            status::OK if !is_last => is_late = false,
            // On a clock that ticks, a timeout may be over as it begins. The next starts with a tick.
            status::TIMED_OUT if done != 0 && !is_late => is_late = true,
            // The next message would be taken for the rest of this one.
            status::TIMED_OUT if done != 0 => {
                transom_channel_abort(handle, client);
                return (status::ABORTED, done);
            }
            _ => return (status, done),
        }
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn transom_channel_send(
    handle: Handle,
    client: u64,
    bytes: *const c_void,
    len: usize,
    timeout: u64,
) -> Status {
    let Ok(bytes) = arguments::bytes(bytes, len) else { return status::BAD_ARGUMENT };
    // SAFETY: the caller lends them for the call.
    let bytes = unsafe { &*bytes };
    whole(handle, client, &mut |done| write(handle, client, (bytes, done), true, timeout)).0
}

#[unsafe(no_mangle)]
unsafe extern "C" fn transom_channel_recv(
    handle: Handle,
    client: u64,
    buffer: *mut c_void,
    len: usize,
    timeout: u64,
    received: Out<usize>,
) -> Status {
    let Ok(buffer) = arguments::bytes(buffer, len) else { return status::BAD_ARGUMENT };
    // SAFETY: the caller lends it for the call.
    let (buffer, mut excess) = (unsafe { &mut *buffer }, [0; 32]);
    let (status, done) = whole(handle, client, &mut |done| {
        let room = buffer.get_mut(done..).filter(|it| !it.is_empty()).unwrap_or(&mut excess);
        read(handle, client, room, timeout)
    });
    received.put(done);
    if status == status::OK && done > len { status::TRUNCATED } else { status }
}

#[unsafe(no_mangle)]
extern "C" fn transom_channel_abort(handle: Handle, client: u64) -> Status {
    run(handle, 0, &mut |it| it.link.abort(to_client(client)))
}

#[unsafe(no_mangle)]
extern "C" fn transom_channel_close_client(handle: Handle, client: u64) -> Status {
    run(handle, 0, &mut |it| it.link.close(to_client(client)))
}

#[unsafe(no_mangle)]
extern "C" fn transom_channels_wait(
    handle: Handle,
    seen: Option<&mut u32>,
    timeout: u64,
) -> Status {
    let Some(seen) = seen else { return status::BAD_ARGUMENT };
    let mut has_paused = false;
    let status = run(handle, timeout, &mut |it| {
        it.link.progress();
        let is_new = core::mem::replace(seen, it.news.get()) != it.news.get();
        // A ring for room brings no packet, so any end of a sleep counts.
        let is_over = core::mem::replace(&mut has_paused, true) || is_new;
        is_over.then_some(()).ok_or(Error::WouldBlock)
    });
    if status == status::TIMED_OUT { status::OK } else { status }
}

#[unsafe(no_mangle)]
extern "C" fn transom_channels_beat(handle: Handle, period: u64, patience: u64) -> Status {
    let hooks = match find(handle) {
        Ok(channels) => channels.monitor.hooks,
        Err(status) => return status,
    };
    if period == 0 || !hooks.have_a_clock() {
        return status::BAD_SETTING;
    }
    let new = || Heartbeat::every(period).patience(if patience == 0 { u64::MAX } else { patience });
    run(handle, 0, &mut |it| {
        let mut heartbeat = it.heartbeat.take().unwrap_or_else(new);
        it.link.beat(&mut heartbeat, hooks.now());
        it.heartbeat.set(Some(heartbeat));
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn transom_channels_close_window(handle: Handle, timeout: u64) -> Status {
    let (channels, mut held) = match enter(handle) {
        Ok(entered) => entered,
        Err(status) => return status,
    };
    if let Err(status) = held.shut() {
        return status;
    }
    let (hooks, deadline) = (held.hooks(), held.hooks().deadline(timeout));
    loop {
        match channels.link.close_window(hooks.now(), deadline) {
            Poll::Ready(result) => return result.map_or(status::TIMED_OUT, |()| status::OK),
            Poll::Pending => held.pause(hooks.left(deadline)),
        }
    }
}
