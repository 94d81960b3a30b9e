//! Binding, and the errors that name their cause.

use std::io::{Read, Write};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixListener, UnixStream};

use transom_linux::{Config, Endpoint, Event, Geometry, MAX_NAME, SetupError};

use crate::support::{BRIEFLY, Echo, event, link, name};

fn refusal(name: &str) -> String {
    let error = Endpoint::bind(name).unwrap_err().to_string();
    assert_eq!(Endpoint::new().unwrap().connect(name).unwrap_err().to_string(), error);
    error
}

#[test]
fn a_bad_name_is_refused_with_its_cause() {
    assert_eq!(refusal(""), "the name is empty");
    assert_eq!(refusal(&"n".repeat(65)), "the name is too long: 65 bytes, where the limit is 64");
    assert_eq!(
        refusal(&"/p".repeat(54)),
        "the name is too long: 108 bytes, where the limit is 107"
    );
    assert_eq!(refusal("a\x1b[2Jb"), r#"the name "a\u{1b}[2Jb" cannot contain '\u{1b}'"#);
    assert!(refusal("tcp://a:1").starts_with(r#""tcp://a:1" starts with none of window:, udp://"#));
    assert_eq!(refusal("a\0b"), r#"the name "a\0b" cannot contain '\0'"#);
}

#[test]
fn the_longest_names_work() {
    let folder = tempfile::tempdir_in("/tmp").unwrap();
    let path = format!("{}/", folder.path().display());
    for name in [format!("{:n<MAX_NAME$}", name()), format!("{path:p<107}")] {
        link(&mut Endpoint::new().unwrap(), &mut Endpoint::bind(&name).unwrap(), &name);
    }
}

#[test]
fn a_name_is_taken_only_while_its_owner_lives() {
    let folder = tempfile::tempdir().unwrap();
    for name in [name(), format!("{}/a socket", folder.path().display())] {
        let owner = Echo::start(&name, &[]);
        let error = Endpoint::bind(&name).unwrap_err().to_string();
        assert_eq!(error, format!("the name {name:?} is taken by a live endpoint"));
        drop(owner);
        let error = Endpoint::new().unwrap().within(BRIEFLY).connect(&name).unwrap_err();
        assert_eq!(error.to_string(), format!("no endpoint is bound to {name:?}"));
        link(&mut Endpoint::new().unwrap(), &mut Endpoint::bind(&name).unwrap(), &name);
    }
    assert_eq!(folder.path().read_dir().unwrap().count(), 0);
}

#[test]
fn a_file_at_the_path_is_left_alone() {
    let mut file = tempfile::NamedTempFile::new().unwrap();
    file.write_all(b"precious").unwrap();
    let path = file.path().to_str().unwrap();
    assert_eq!(refusal(path), format!("{path:?} exists and is not a socket"));
    assert_eq!(std::fs::read(path).unwrap(), b"precious");
}

#[test]
fn an_endpoint_that_makes_no_progress_is_not_absent() {
    let name = name();
    let _idle = Endpoint::bind(&name).unwrap();
    let error = Endpoint::new().unwrap().within(BRIEFLY).connect(&name).unwrap_err();
    assert_eq!(error.to_string(), format!("the endpoint {name:?} did not accept in time"));
}

#[test]
fn another_version_is_named_on_both_sides() {
    const LATER: &[u8] = b"TRSM\x02\0\0\0";
    const CAUSE: &str = "the peer speaks format version 2, and this side version 1";
    let address = |name| SocketAddr::from_abstract_name(format!("transom/{name}")).unwrap();

    let server = name();
    let listener = UnixListener::bind_addr(&address(&server)).unwrap();
    let answering = std::thread::spawn(move || listener.accept().unwrap().0.write_all(LATER));
    assert_eq!(Endpoint::new().unwrap().connect(&server).unwrap_err().to_string(), CAUSE);
    answering.join().unwrap().unwrap();

    let server = name();
    let mut endpoint = Endpoint::bind(&server).unwrap();
    let mut client = UnixStream::connect_addr(&address(&server)).unwrap();
    client.write_all(LATER).unwrap();
    assert!(matches!(event(&mut endpoint), Event::Rejected(why) if why.to_string() == CAUSE));
    let mut answer = [0; 8];
    client.read_exact(&mut answer).unwrap();
    assert_eq!(&answer, b"TRSM\x01\0\0\0");
}

#[test]
fn a_bad_setting_is_refused_with_its_value() {
    let error = |config: Config| config.open().unwrap_err().to_string();
    assert_eq!(error(Config::new().max_peers(0)), "max_peers is 0, but must be from 1 to 16384");
    let geometry =
        Geometry { line: 64, slot_size: 64, slot_count: 3, buffer_size: 0, buffer_count: 0 };
    assert_eq!(
        error(Config::new().geometry(geometry)),
        "slot count 3 is not a power of two up to 16384"
    );
}

#[test]
#[ignore = "needs root; tests/run has it"]
fn another_user_gets_a_link_only_if_both_sides_allow_it() {
    let (strict, open) = (name(), name());
    let _servers =
        [Echo::start(&strict, &["user=65534"]), Echo::start(&open, &["user=65534", "allow=0"])];
    let error = Endpoint::new().unwrap().connect(&open).unwrap_err();
    assert!(matches!(error, SetupError::UserNotAllowed(65534)), "{error}");

    let mut client = Config::new().allow_user(65534).open().unwrap();
    let error = client.connect(&strict).unwrap_err();
    assert!(matches!(error, SetupError::NotAllowedByPeer), "{error}");
    let peer = client.connect(&open).unwrap();
    assert_eq!(client.peer_info(peer).unwrap().peer_copy, transom_linux::PeerCopy::OtherUser);
    crate::support::echo(&mut client, peer, 1 << 20);
}

#[test]
fn of_many_that_find_a_stale_socket_one_gets_the_name() {
    let folder = tempfile::tempdir().unwrap();
    let (name, start) = (format!("{}/name", folder.path().display()), std::sync::Barrier::new(4));
    for _ in 0..50 {
        drop(UnixListener::bind(&name).unwrap());
        // A child that another test has just forked may hold it for a moment.
        crate::support::eventually(|| UnixStream::connect(&name).is_err());
        let results = std::thread::scope(|scope| {
            let bind = || (start.wait(), Endpoint::bind(&name)).1;
            [(); 4].map(|()| scope.spawn(bind)).map(|thread| thread.join().unwrap())
        });
        let taken = results.iter().filter(|result| matches!(result, Err(SetupError::NameTaken(_))));
        assert_eq!((results.iter().flatten().count(), taken.count()), (1, 3), "{results:?}");
    }
}
