//! Local peers that cannot share regions. A seccomp filter on one thread takes the calls away.

#![allow(unsafe_code)]

use std::sync::Barrier;
use std::thread;

use transom_linux::{End, PeerCopy, PeerPath};

use crate::support::*;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Lack {
    Nothing,
    Creating,
    Mapping,
}

const PAIRS: [[Lack; 2]; 6] = {
    use Lack::*;
    [
        [Creating, Nothing],
        [Nothing, Creating],
        [Mapping, Nothing],
        [Nothing, Mapping],
        [Creating, Mapping],
        [Mapping, Mapping],
    ]
};

impl Lack {
    /// Makes `memfd_create` fail in this thread, or each read-only `mmap`.
    fn impose(self) {
        #[cfg(target_pointer_width = "64")]
        use libc::SYS_mmap as MMAP;
        #[cfg(target_pointer_width = "32")]
        use libc::SYS_mmap2 as MMAP;
        use libc::{BPF_ABS, BPF_JEQ, BPF_JMP, BPF_LD, BPF_RET, BPF_W};
        // Offsets in `seccomp_data`.
        const CALL: u32 = 0;
        const PROTECTION: u32 = 32;
        let (call, at, value) = match self {
            Self::Nothing => return,
            Self::Creating => (libc::SYS_memfd_create, CALL, libc::SYS_memfd_create as u32),
            Self::Mapping => (MMAP, PROTECTION, libc::PROT_READ as u32),
        };
        let mut filter = [
            (BPF_LD | BPF_W | BPF_ABS, 0, CALL),
            (BPF_JMP | BPF_JEQ, 3, call as u32),
            (BPF_LD | BPF_W | BPF_ABS, 0, at),
            (BPF_JMP | BPF_JEQ, 1, value),
            (BPF_RET, 0, libc::SECCOMP_RET_ERRNO | libc::ENOMEM as u32),
            (BPF_RET, 0, libc::SECCOMP_RET_ALLOW),
        ]
        .map(|(code, jf, k)| libc::sock_filter { code: code as u16, jt: 0, jf, k });
        let program = libc::sock_fprog { len: filter.len() as u16, filter: filter.as_mut_ptr() };
        // SAFETY: the kernel only reads the program.
        unsafe {
            assert_eq!(libc::prctl(libc::PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0), 0);
            assert_eq!(libc::prctl(libc::PR_SET_SECCOMP, libc::SECCOMP_MODE_FILTER, &program), 0);
        }
    }
}

/// Runs two sides, each in a thread with its lack and with both names.
fn run(lacks: [Lack; 2], side: impl Fn(usize, [&str; 2], &Barrier) + Sync) {
    let (folder, barrier) = (tempfile::tempdir().unwrap(), Barrier::new(2));
    let names = ["a", "b"].map(|name| folder.path().join(name).to_str().unwrap().to_owned());
    thread::scope(|scope| {
        for (index, lack) in lacks.into_iter().enumerate() {
            let (side, names, barrier) = (&side, [&*names[0], &*names[1]], &barrier);
            let builder = thread::Builder::new().name(format!("side {index} of {lacks:?}"));
            let run = move || {
                lack.impose();
                side(index, names, barrier);
            };
            builder.spawn_scoped(scope, run).unwrap();
        }
    });
}

#[test]
fn either_side_may_lack_either_thing() {
    for lacks in PAIRS {
        run(lacks, |side, [_, name], barrier| {
            if side == 1 {
                let _echo = echo(config().bind(name).unwrap());
                barrier.wait();
                return;
            }
            let mut client = config().open().unwrap();
            let peer = client.connect(name).unwrap();
            let info = client.peer_info(peer).unwrap();
            assert_eq!((info.path, info.peer_copy), (PeerPath::Socket, PeerCopy::Off));
            assert_eq!(client.connect(name).unwrap(), peer);
            check_echo(&mut client, peer);
            barrier.wait();
            assert_eq!(end_of(&mut client, peer), End::Closed);
        });
    }
}

/// The server has read from the shared region by the time the client fails to map the server's.
#[test]
fn what_was_sent_before_a_late_fallback_arrives_once() {
    run([Lack::Mapping, Lack::Nothing], |side, [_, name], barrier| {
        let mut endpoint = if side == 1 { config().bind(name) } else { config().open() }.unwrap();
        barrier.wait();
        let peer = if side == 0 {
            let peer = endpoint.start_connect(name).unwrap();
            send_numbers(&mut endpoint, peer);
            barrier.wait();
            barrier.wait();
            expect_numbers(&mut endpoint);
            (0..5).for_each(|_| send_numbers(&mut endpoint, peer));
            peer
        } else {
            barrier.wait();
            let peer = joined(&mut endpoint);
            assert_eq!(endpoint.peer_info(peer).unwrap().path, PeerPath::SharedMemory);
            expect_numbers(&mut endpoint);
            send_numbers(&mut endpoint, peer);
            // On a socket a ring is what transmits, so the fallback must end this.
            endpoint.cork(peer);
            barrier.wait();
            (0..5).for_each(|_| expect_numbers(&mut endpoint));
            peer
        };
        assert_eq!(endpoint.peer_info(peer).unwrap().path, PeerPath::Socket);
        barrier.wait();
        if side == 1 {
            assert_eq!(end_of(&mut endpoint, peer), End::Closed);
        }
    });
}

#[test]
fn two_that_connect_at_once_end_with_one_link() {
    for lacks in PAIRS {
        run(lacks, |side, names, barrier| {
            let mut endpoint = config().bind(names[side]).unwrap();
            barrier.wait();
            let peer = endpoint.start_connect(names[1 - side]).unwrap();
            barrier.wait();
            for _ in 0..2 {
                send_numbers(&mut endpoint, peer);
                expect_numbers(&mut endpoint);
            }
            assert_eq!(endpoint.peers().collect::<Vec<_>>(), [peer]);
            assert_eq!(endpoint.peer_info(peer).unwrap().path, PeerPath::Socket);
            barrier.wait();
        });
    }
}

#[test]
fn a_sender_without_a_region_may_close_at_once() {
    run([Lack::Creating, Lack::Nothing], |side, [_, name], barrier| {
        let mut endpoint = if side == 1 { config().bind(name) } else { config().open() }.unwrap();
        barrier.wait();
        if side == 1 {
            return expect_numbers(&mut endpoint);
        }
        let peer = endpoint.start_connect(name).unwrap();
        send_numbers(&mut endpoint, peer);
        endpoint.close().unwrap();
    });
}

#[test]
fn a_limit_on_file_sizes_or_an_address_brings_the_socket_and_a_death_is_seen() {
    let folder = tempfile::tempdir().unwrap();
    let name = folder.path().join("echo").to_str().unwrap().to_owned();
    let socket = format!("unix:{name}");
    for (limit, bound, called) in
        [("8", &name, &name), ("unlimited", &socket, &name), ("unlimited", &name, &socket)]
    {
        let script = ["-c", r#"ulimit -f "$1" && exec "$2" echo "$3""#, "sh", limit];
        let mut shell = std::process::Command::new("sh");
        let server = Running(
            shell.args(script).args([env!("CARGO_BIN_EXE_transom"), bound]).spawn().unwrap(),
        );
        let mut client = config().open().unwrap();
        let peer = client.connect(called).unwrap();
        assert_eq!(client.peer_info(peer).unwrap().path, PeerPath::Socket);
        check_echo(&mut client, peer);
        drop(server);
        assert_eq!(end_of(&mut client, peer), End::Died);
    }
}
