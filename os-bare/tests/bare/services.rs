//! Segments in apertures, and services that a side lacks. The others run in QEMU and under C.

use std::ptr::slice_from_raw_parts;

use transom_bare::copy::{Aperture, Copier, NoDma};
use transom_bare::memory::{Coherent, NoCache};
use transom_bare::services::{
    ACTIVE, KeyEntry, LOANS, Operation, RMA, Rights, SEGMENTS, Services, TargetEntry,
};
use transom_bare::{Error, Filter, Message, OpId, PeerId, Port, Spans, Status, Storage};

use crate::support::*;

const SHARED: u64 = 0x2000_0000;
const SIZE: usize = 8192;

type Side<const S: u32> = transom_bare::Endpoint<'static, Port<4, Coherent, Bell, Copier, S>>;

#[repr(align(64))]
struct Aligned([u8; SIZE]);

fn side<const S: u32>(window: &'static Window, index: usize, engine: Copier) -> Side<S> {
    let link = window.builder(index, LARGE).memory(Coherent).engine(engine).services::<S>();
    let services = Services::new()
        .active(&mut [], leak([0; 128]), 64)
        .memory(leak([KeyEntry::uninit()]), leak([TargetEntry::uninit()]));
    let storage = leak(Storage::<_, 8, { CONFIG.store_entries(1, 0) }>::UNUSED);
    Side::with_services([link], storage, CONFIG, services).unwrap()
}

/// An owner of some memory, and a user that has borrowed it.
struct Rig<const OWNER: u32, const USER: u32> {
    owner: Side<OWNER>,
    user: Side<USER>,
    to_owner: PeerId,
    to_user: PeerId,
    owners_bell: Bell,
}

impl<const OWNER: u32, const USER: u32> Rig<OWNER, USER> {
    fn new() -> (Self, &'static mut [u8]) {
        let (window, memory) = (Window::new(1), &mut leak(Aligned([0; SIZE])).0);
        memory.copy_from_slice(&pattern(1, SIZE));
        let local = memory.as_mut_ptr().expose_provenance();
        let aperture = &*leak([Aperture { local, shared: SHARED, size: SIZE }]);
        let owner = side(window, 0, Copier::new(NoDma, NoCache).lend(aperture));
        // SAFETY: the memory is leaked, and one thread uses it.
        let user = side(window, 1, unsafe { Copier::new(NoDma, NoCache).borrow_mut(aperture) });
        let (to_user, to_owner) = until(|| {
            let _ = (owner.progress(), user.progress());
            match (owner.status(0), user.status(0)) {
                (Some(Status::Up(a)), Some(Status::Up(b))) => Some((a, b)),
                _ => None,
            }
        });
        (Self { owner, user, to_owner, to_user, owners_bell: window.bell(0) }, memory)
    }

    fn run(&self, result: impl Fn() -> Option<Result<Message, Error>>) -> Result<Message, Error> {
        until(|| (self.owner.progress(), self.user.progress(), result()).2)
    }

    fn finish(&self, users: OpId) -> Result<Message, Error> {
        self.run(|| self.user.take_result(users))
    }
}

#[test]
fn a_message_in_an_aperture_is_read_in_place_and_sent_once_it_is_released() {
    let (rig, memory) = Rig::<SEGMENTS, SEGMENTS>::new();
    let bytes = slice_from_raw_parts(memory[64..].as_ptr(), 5000);
    // SAFETY: the memory is leaked, and nothing writes it.
    let send = unsafe { rig.owner.post_from_segment(rig.to_user, bytes) }.unwrap();
    let receive = Posted::new(&mut [], |none| rig.user.post_recv(Filter::UNTAGGED.view(), none));
    let view = rig.finish(receive.unwrap().op).unwrap().view.unwrap();

    let seen = rig.user.view(view, |it| it.as_ptr().unwrap().as_ptr().cast_const());
    assert_eq!(seen, Ok(bytes));
    while rig.owner.progress() {}
    assert_eq!(rig.owner.take_result(send), None);
    rig.user.release(view).unwrap();
    assert_eq!(rig.run(|| rig.owner.take_result(send)).map(|it| it.len), Ok(5000));
}

#[test]
fn rma_on_an_aperture_needs_no_progress_by_its_owner() {
    let (rig, memory) = Rig::<{ RMA | SEGMENTS }, { RMA | SEGMENTS }>::new();
    let registered = rig.owner.register(memory, Rights::all(), None).unwrap();
    let at = |offset| rig.to_owner.at(registered.key().with_segment(SHARED), offset);
    let (mut turns, mut back) = (0..TURNS, [0; 3000]);
    let mut expired = || turns.next().is_none();

    assert_eq!(rig.user.read_until(at(5), &mut back, &mut expired), Ok(()));
    assert_eq!(back, pattern(1, SIZE)[5..3005]);
    assert_eq!(rig.user.write_until(at(7), b"direct", &mut expired), Ok(()));
    assert_eq!(registered.with(|bytes| bytes[7..13] == *b"direct"), Ok(true));
    let beyond = rig.user.write_until(at(SIZE as u64 - 1), b"ab", &mut expired);
    assert_eq!(beyond, Err(Error::OutOfBounds));
}

#[test]
fn a_service_that_the_peer_lacks_is_refused_at_once() {
    let (rig, memory) = Rig::<0, { ACTIVE | RMA | LOANS }>::new();
    let (user, peer, at_once) = (&rig.user, rig.to_owner, || true);
    let at = peer.at(user.register(memory, Rights::all(), None).unwrap().key(), 0);
    let refused = Err(Error::Unsupported);
    assert_eq!(user.send_until(peer.active(0, 0), &[], at_once), refused);
    assert_eq!(user.write_until(at, &[1], at_once), refused);
    assert_eq!(user.atomic_until(at, Operation::Sum, &[1u32], &mut [], at_once), refused);
    assert_eq!(user.lend(peer, 8).map(drop), refused);
}

#[test]
fn taking_a_result_wakes_whoever_can_now_serve_a_write() {
    for waits in [false, true] {
        let (rig, memory) = Rig::<RMA, RMA>::new();
        let owner = &rig.owner;
        let registered = owner.register(memory, Rights::all(), None).unwrap();
        // The write's event needs an entry, and these take them all.
        let ops = [(); 8].map(|()| owner.post_recv(Filter::UNTAGGED, Spans::default()).unwrap());
        owner.cancel(ops[0]);
        let at = rig.to_owner.at(registered.key(), 0).data(7);
        rig.user.post_write(at, Spans::default()).unwrap();
        until(|| (!owner.progress() && owner.arm()).then_some(()));
        assert_eq!(owner.take_written(), None);

        rig.owners_bell.take();
        let result =
            if waits { Some(owner.finish(ops[0], || true)) } else { owner.take_result(ops[0]) };
        assert_eq!(result, Some(Err(Error::Cancelled)));
        assert!(rig.owners_bell.take());
        assert_eq!(until(|| (owner.progress(), owner.take_written()).1).data, 7);
    }
}
