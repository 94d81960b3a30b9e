//! A process of this machine talks to one of another, such as i686 to x86-64.

use crate::support::{Actor, Echo, connected, echo_all, name};

fn foreign(arguments: &[&str]) -> Actor {
    let program = std::env::var("TRANSOM_FOREIGN_ACTOR").unwrap();
    Actor::start(std::process::Command::new(program).args(arguments))
}

#[test]
#[ignore = "needs another machine's actor; tests/machines has it"]
fn a_process_of_another_machine_is_an_ordinary_peer() {
    let folder = tempfile::tempdir().unwrap();
    for name in [name(), format!("{}/name", folder.path().display())] {
        let server = foreign(&["echo", &name]).after("bound");
        for address in [name.clone(), format!("unix:{name}")] {
            let (mut client, peer) = connected(&address);
            echo_all(&mut client, peer);
        }
        drop(server);
        let _server = Echo::start(&name, &[]);
        let line = foreign(&["call", &name]).line();
        assert!(line.starts_with("SharedMemory"), "{line}");
    }

    // Every kind of operation, each way, with 64-bit headers and keys.
    let name = name();
    let mut host = Actor::bound("host", &name, &[]);
    let guest = foreign(&["victim", &name, "room=2000"]).after("done");
    drop(guest);
    assert_eq!(host.line(), "Died");
}
