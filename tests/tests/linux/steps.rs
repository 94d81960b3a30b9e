//! A process that is killed at each system call of binding, connecting, accepting and talking.

#![allow(unsafe_code)]

use rustix::process::{WaitOptions, waitpid};
use transom_linux::{End, Endpoint, Error, Event, SetupError};
use transom_tests::usage::Usage;

use crate::support::{Actor, PATIENCE, connected, echo_all, name};

/// A gated actor that runs from one system call to the next.
struct Traced(Actor);

impl Traced {
    fn new(role: &str, name: &str) -> Self {
        let mut traced = Self(Actor::spawn(role, name, &["gated", "sleep"]).after("ready"));
        traced.request(libc::PTRACE_SEIZE as _);
        traced.request(libc::PTRACE_INTERRUPT as _);
        traced.0.release();
        assert!(traced.await_stop(|| {}));
        traced
    }

    fn request(&self, request: u32) {
        // SAFETY: none of these requests reads or writes memory.
        let result = unsafe { libc::ptrace(request as _, self.0.child.id(), 0usize, 0usize) };
        assert_eq!(result, 0, "{}", std::io::Error::last_os_error());
    }

    /// Returns `false` if it has exited.
    fn await_stop(&self, mut meanwhile: impl FnMut()) -> bool {
        loop {
            meanwhile();
            match waitpid(Some(self.0.pid()), WaitOptions::NOHANG).unwrap() {
                Some((_, status)) => return status.stopped(),
                None => std::thread::sleep(std::time::Duration::from_micros(20)),
            }
        }
    }

    /// Lets it enter or leave a system call.
    fn step(&self, meanwhile: impl FnMut()) -> bool {
        self.request(libc::PTRACE_SYSCALL as _);
        self.await_stop(meanwhile)
    }
}

#[test]
fn a_name_is_free_again_wherever_in_binding_its_owner_dies() {
    let folder = tempfile::tempdir().unwrap();
    for name in [name(), format!("{}/name", folder.path().display())] {
        for steps in 0.. {
            let mut owner = Traced::new("echo", &name);
            assert!((0..steps).all(|_| owner.step(|| {})));
            let listens = Endpoint::new().unwrap().start_connect(&name).is_ok();
            if listens {
                assert!(matches!(Endpoint::bind(&name), Err(SetupError::NameTaken(_))));
            }
            drop(Endpoint::bind(&format!("{name}-beside")).unwrap());
            owner.0.kill();
            drop(Endpoint::bind(&name).unwrap());
            if listens {
                assert!(steps > 10, "it was not held");
                break;
            }
        }
    }
    assert_eq!(folder.path().read_dir().unwrap().count(), 0);
}

#[test]
fn a_client_that_dies_at_any_step_leaves_nothing_behind() {
    let name = name();
    let server = Actor::bound("watch", &name, &[]);
    let (mut healthy, peer) = connected(&name);
    let held = || {
        let Usage { descriptors, mappings, .. } = Usage::of(server.child.id());
        (descriptors, mappings)
    };
    echo_all(&mut healthy, peer);
    let before = held();
    for steps in (0..).step_by(2) {
        let mut client = Traced::new("call", &name);
        let is_over = !(0..steps).all(|_| client.step(|| {}));
        // Stopped, and then dead.
        echo_all(&mut healthy, peer);
        if is_over {
            // It has been reaped, so its pid must not be used again.
            assert_eq!(client.0.line(), "SharedMemory On");
            return std::mem::forget(client);
        }
        client.0.kill();
        crate::support::eventually(|| held() == before);
    }
}

#[test]
fn a_client_hears_of_a_server_that_dies_at_any_step() {
    let name = name();
    for steps in (0..).step_by(2) {
        let (mut server, mut client) = (Traced::new("echo", &name), Endpoint::new().unwrap());
        let peer = loop {
            assert!(server.step(|| {}));
            if let Ok(peer) = client.start_connect(&name) {
                break peer;
            }
        };
        let send = client.post_send(peer, vec![1; 1 << 20]).unwrap();
        let receive = client.post_recv(peer, vec![0; 1 << 20]).unwrap();
        let mut events = Vec::new();
        let echoed = |event: &Event| matches!(event, Event::Completed(it) if it.op == receive);
        let is_over = (0..steps).any(|_| {
            events.extend(client.try_event());
            events.iter().any(echoed) || !server.step(|| events.extend(client.try_event()))
        });
        server.0.kill();
        while !matches!(events.last(), Some(Event::Left(_, End::Died | End::Refused))) {
            events.push(client.within(PATIENCE).next_event().unwrap());
        }
        for op in [send, receive] {
            let results = events.iter().filter_map(|event| match event {
                Event::Completed(done) if done.op == op => Some(done.result),
                _ => None,
            });
            let results: Vec<_> = results.collect();
            assert!(matches!(results[..], [Ok(_) | Err(Error::PeerGone(..))]), "{results:?}");
        }
        if is_over {
            return;
        }
    }
}
