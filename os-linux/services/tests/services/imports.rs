//! Segments on files that others have made.

use std::fs::{self, File};
use std::io::{Seek, SeekFrom, Write};
use std::os::fd::{AsRawFd, OwnedFd};
use std::process::Command;
use std::sync::Arc;
use std::{env, thread};

use rustix::fs::{MemfdFlags, SealFlags, fcntl_add_seals, memfd_create};
use transom_linux::{Config, Endpoint, Error, Filter, PeerId, Protocol, Segment};

use crate::support::{PATIENCE, Twin, name, noise, pair};

const LEN: usize = 1 << 20;

fn frame(seals: SealFlags) -> OwnedFd {
    let flags = MemfdFlags::ALLOW_SEALING | MemfdFlags::CLOEXEC;
    let mut file = File::from(memfd_create("frame", flags).unwrap());
    file.write_all(&noise(1, LEN)).unwrap();
    fcntl_add_seals(&file, seals | SealFlags::SHRINK).unwrap();
    file.into()
}

#[test]
fn a_read_only_import_is_viewed_and_read_but_never_written() {
    let open = frame(SealFlags::empty());
    let read_only = File::open(format!("/proc/self/fd/{}", open.as_raw_fd())).unwrap().into();
    let [sealed, frozen] = [SealFlags::FUTURE_WRITE, SealFlags::WRITE].map(frame);
    for (file, writable) in [(sealed, false), (frozen, false), (read_only, false), (open, true)] {
        match Segment::from_fd(file.try_clone().unwrap()) {
            Ok(_) => assert!(writable),
            Err(error) => assert!(!writable && error.to_string().contains("read-only import")),
        }
        let segment = Arc::new(Segment::from_fd_read_only(file).unwrap());
        let [(mut camera, viewer_id), (mut viewer, camera_id)] = pair(&Config::new());
        let (mut seen, sent) = (vec![0; LEN], noise(1, LEN));

        camera.post_segment(viewer_id, &segment, ..).unwrap();
        let message = viewer.within(PATIENCE).recv_from(Filter::UNTAGGED.view(), &mut []).unwrap();
        assert!(viewer.view(message.view.unwrap()).unwrap().copy_to(0, &mut seen) && seen == sent);
        viewer.release(message.view.unwrap()).unwrap();

        let at = camera_id.at(camera.register_segment(&segment, viewer_id).unwrap(), 8);
        viewer.within(PATIENCE).read(at, &mut seen[..4]).unwrap();
        assert_eq!(seen[..4], sent[8..12]);
        let writer = thread::spawn(move || viewer.within(PATIENCE).write(at, &[0; 100]));
        while !writer.is_finished() {
            camera.progress();
        }
        assert_eq!(writer.join().unwrap(), Err(Error::NotPermitted));
        segment.read(0, &mut seen);
        assert!(seen == sent);
    }
}

/// How often each step must call `DMA_BUF_IOCTL_SYNC`: once to begin an access, and once to end it.
const STEPS: [(&str, usize); 9] = [
    ("the owner writes", 2),
    ("the owner reads", 2),
    ("a peer copies", 2),
    ("a peer opens a view, and reads it again and again", 1),
    ("it releases the view", 1),
    ("it reads directly", 2),
    ("it writes directly", 2),
    ("a send to a peer that cannot map it", 2),
    ("an ordinary segment", 0),
];

fn transfer<A: 'static>(
    endpoint: &mut Endpoint,
    peer: PeerId,
    segment: &Arc<Segment<A>>,
) -> Vec<u8> {
    let send = endpoint.post_segment(peer, segment, ..).unwrap();
    let (bytes, _) = endpoint.within(PATIENCE).recv_vec(Filter::UNTAGGED, LEN).unwrap();
    endpoint.within(PATIENCE).wait(send).unwrap().result.unwrap();
    bytes
}

/// Takes the steps, each after a seek that shows in the trace.
fn use_dma_buf(path: &str) {
    let file = File::options().read(true).write(true).open(path).unwrap();
    let next_step = || _ = (&file).seek(SeekFrom::Start(7)).unwrap();
    let segment = Arc::new(Segment::from_fd(file.try_clone().unwrap().into()).unwrap());
    let (mut endpoint, sent, mut word) = (Endpoint::new().unwrap(), noise(1, LEN), [0; 4]);
    let itself = endpoint.loopback().unwrap();
    next_step();
    segment.write(0, &sent);
    next_step();
    segment.read(4, &mut word);
    next_step();
    assert!(transfer(&mut endpoint, itself, &segment) == sent && word == sent[4..8]);
    assert_eq!(endpoint.counters().received.by(Protocol::Segment).bytes, LEN as u64);
    next_step();
    endpoint.post_segment(itself, &segment, ..).unwrap();
    let view = endpoint.recv_from(Filter::UNTAGGED.view(), &mut []).unwrap().view.unwrap();
    (0..10).for_each(|at| assert_eq!(endpoint.view(view).unwrap().read(at), Some(sent[at])));
    endpoint.view_raw(view).unwrap();
    next_step();
    endpoint.release(view).unwrap();
    next_step();
    let at = itself.at(endpoint.register_segment(&segment, itself).unwrap(), 0);
    endpoint.read(at, &mut word).unwrap();
    next_step();
    endpoint.write(at, &word).unwrap();
    next_step();
    let address = format!("unix:{}", name());
    let mut far = Endpoint::bind(&address).unwrap();
    let receiver = thread::spawn(move || far.recv_vec(Filter::UNTAGGED, LEN).unwrap().0);
    let peer = endpoint.connect(&address).unwrap();
    let send = endpoint.post_segment(peer, &segment, ..).unwrap();
    endpoint.within(PATIENCE).wait(send).unwrap();
    assert!(receiver.join().unwrap() == sent);
    next_step();
    transfer(&mut endpoint, itself, &Arc::new(Segment::new(LEN).unwrap()));
}

// Few kernels let a test make a dma-buf. So strace has a file pose as one, and answers its ioctls.
#[test]
fn every_access_to_a_dma_buf_is_bracketed_once() {
    if let Some(path) = Twin::argument() {
        return use_dma_buf(&path);
    }
    let path = env::temp_dir().canonicalize().unwrap().join(name());
    File::create(&path).unwrap().set_len(LEN as u64).unwrap();
    let mut strace = Command::new("strace");
    strace.args(["-fqq", "-X", "raw", "-e", "trace=/fstatfs,ioctl,/lseek", "-P"]).arg(&path);
    // `DMA_BUF_MAGIC`, in a little-endian `f_type`.
    strace.args(["-e", "inject=fstatfs:poke_exit=@arg2=42414d44", "-e", "inject=ioctl:retval=0"]);
    let output = Twin::under(strace, path.to_str().unwrap()).output().unwrap();
    fs::remove_file(path).unwrap();
    let trace = String::from_utf8_lossy(&output.stderr);
    assert!(output.status.success(), "{trace}");
    let syncs = trace.split(", 7, 0").skip(1).map(|step| step.matches(", 0x40086200, ").count());
    assert_eq!(STEPS.iter().map(|step| step.0).zip(syncs).collect::<Vec<_>>(), STEPS, "{trace}");
}
