//! `transom list` and `transom inspect`, on live processes, windows and dumps.

mod support;

use std::io::Write;
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixStream};
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::time::Duration;
use std::{fs, process};

use rustix::process::Signal;
use rustix::thread::{CapabilitySet, remove_capability_from_bounding_set};
use serde_json::{Value, json};
use support::{PATIENCE, Running, command, connect, name, noise, start, until};
use transom_core::layout::{MAGIC, VERSION};
use transom_linux::{Config, To};
use zerocopy::IntoBytes;

fn text(args: &[&str]) -> String {
    let text = String::from_utf8(start(args).succeeds_quietly()).unwrap();
    assert!(!text.contains(|c: char| c.is_control() && c != '\n'), "{text:?}");
    text
}

fn objects(args: &[&str]) -> Vec<Value> {
    let text = text(&[args, &["--json"]].concat());
    assert!(text.is_ascii());
    text.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

fn inspect(address: &str) -> Value {
    objects(&["inspect", address]).remove(0)
}

fn stop(process: &Running, name: &str) {
    process.signal(Signal::STOP);
    until("a stop", || (inspect(name)["stopped"] == true).then_some(()));
}

#[test]
fn a_live_endpoint_is_listed_and_shown_and_a_dead_one_is_not() {
    let name = name();
    let echo = start(&["echo", &name, "--no-peer-copy"]);
    let (mut client, peer) = connect(&name);
    for len in [8, 8, 8, 4000, 100_000] {
        client.send(peer, &noise(len)).unwrap();
        client.within(PATIENCE).recv_vec(peer, len).unwrap();
    }
    let is_idle = |status: &Value| status["peers"][0]["receives"] == 2;
    let status = until("the echo's next copy", || Some(inspect(&name)).filter(is_idle));
    assert_eq!((&status["pid"], &status["asked"]), (&json!(echo.0.id()), &json!(false)));
    let shown = &status["peers"][0];
    assert_eq!((&shown["pid"], &shown["peer_copy"]), (&json!(process::id()), &json!(false)));
    assert_eq!(shown["received"]["inline"], json!({ "messages": 3, "bytes": 24 }));
    assert_eq!(shown["received"]["inject"], json!({ "messages": 1, "bytes": 4000 }));
    assert_eq!(status["received"]["sar"], json!({ "messages": 1, "bytes": 100_000 }));
    let said = text(&["inspect", &name]);
    for part in ["off: a side has turned it off", "128 slots of 128 B", "2 receives for a message"]
    {
        assert!(said.contains(part), "{part:?} is not in {said}");
    }
    assert_eq!(objects(&["inspect", "--pid", &echo.0.id().to_string()])[0]["name"], *name);

    let listed = || objects(&["list"]).iter().filter(|it| it["name"] == *name).count();
    assert_eq!(listed(), 1);
    let table = text(&["list"]);
    let row = table.lines().find(|line| line.ends_with(&format!("{name:?}"))).unwrap();
    let row: Vec<_> = row.split_whitespace().collect();
    assert_eq!((row[0], row[1], row[3]), (&*echo.0.id().to_string(), "1", "5"));
    drop(echo);
    assert_eq!(listed(), 0);
    start(&["inspect", &name]).fails("no endpoint is bound");
}

#[test]
fn a_stopped_owner_is_shown_with_what_waits_for_it() {
    let (name, own) = (name(), name());
    let echo = start(&["echo", &name]);
    let mut client = Config::new().linger(Duration::ZERO).bind(&own).unwrap();
    let peer = client.within(PATIENCE).connect(&name).unwrap();
    stop(&echo, &name);
    client.post_send(To::new(peer).tag(1), noise(1 << 20)).unwrap();
    for len in [8, 8, 4000, 16_000] {
        client.post_send(peer, noise(len)).unwrap();
    }

    // All of that came after the echo's last step.
    let shown = &inspect(&name)["peers"][0];
    let unread = shown["incoming"]["slots_used"].as_u64().unwrap();
    assert!(unread >= 4 && shown["incoming"]["buffers_used"] == 1, "{shown}");
    assert!(
        text(&["inspect", &name]).contains(&format!("{unread} frames for the endpoint to read"))
    );
    let waits = until("the client's next copy", || {
        client.progress();
        Some(inspect(&own)["peers"][0].take()).filter(|peer| peer["queued"] == 1)
    });
    assert_eq!(waits["waiting"][0], "1 send for credit from the peer");
    assert_eq!(waits["waiting"][1], "1 send for the peer to match or answer");

    echo.signal(Signal::CONT);
    for len in [8, 8, 4000, 16_000] {
        assert_eq!(client.within(PATIENCE).recv_vec(peer, len).unwrap().0, noise(len));
    }
}

#[test]
fn the_slow_party_is_named_with_the_age_of_the_oldest_send() {
    let (name, own) = (name(), format!("{}\"\\", name()));
    let echo = start(&["echo", &name]);
    let mut client = Config::new().linger(Duration::ZERO).bind(&own).unwrap();
    let peer = client.within(PATIENCE).connect(&name).unwrap();
    stop(&echo, &name);
    let (posted, send) =
        (std::time::Instant::now(), client.post_send(peer, noise(1 << 20)).unwrap());
    let shown = until("a stall", || {
        client.progress();
        std::thread::sleep(Duration::from_millis(100));
        Some(inspect(&own)["peers"][0].take()).filter(|peer| peer["stalls"] == 1)
    });
    let age = shown["oldest_send_ms"].as_u64().unwrap();
    assert!((1000..=posted.elapsed().as_millis() as u64).contains(&age), "{shown}");
    let said = text(&["inspect", &own]);
    let process = format!("process {} \"transom\"", echo.0.id());
    assert!(said.contains(&process) && said.contains("the oldest send has waited"), "{said}");

    echo.signal(Signal::CONT);
    client.within(PATIENCE).wait(send).unwrap().result.unwrap();
    until("the next copy", || {
        client.progress();
        inspect(&own)["peers"][0]["oldest_send_ms"].is_null().then_some(())
    });
    let (metrics, label) = (text(&["list", "--metrics"]), format!("{{endpoint={own:?},"));
    let value = |family: &str| {
        let own =
            metrics.lines().filter(|line| line.starts_with(&format!("transom_{family}{label}")));
        own.map(|line| line.rsplit(' ').next().unwrap().parse::<u64>().unwrap()).sum::<u64>()
    };
    assert_eq!([value("stalls_total"), value("peers")], [1, 1], "{metrics}");
    assert!(value("bytes_total") >= 1 << 20 && metrics.ends_with("\n# EOF\n"));
    assert_eq!(metrics.matches("# TYPE transom_bytes counter\n").count(), 1);
}

#[test]
fn an_owner_that_proc_hides_is_asked_with_a_deadline() {
    // A program that its user cannot read is closed to that user. Root must lack a capability.
    let (name, folder) = (name(), tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap());
    let program = folder.path().join("transom");
    let mut install = Command::new("install");
    install.args(["-m", "111", env!("CARGO_BIN_EXE_transom")]).arg(&program);
    assert!(install.status().unwrap().success());
    let echo = Running::new(Command::new(program).args(["echo", &name]));
    let _client = connect(&name);
    #[allow(unsafe_code)]
    let ask = |options: &[&str]| {
        let mut command = command(&[&["inspect", &name], options].concat());
        let lower = || {
            let _ = remove_capability_from_bounding_set(CapabilitySet::SYS_PTRACE);
            Ok(())
        };
        // SAFETY: the child makes one system call.
        Running::new(unsafe { command.pre_exec(lower) })
    };

    let answer = ask(&["--json", "--timeout", "60s"]).succeeds_quietly();
    let status: Value = serde_json::from_slice(&answer).unwrap();
    assert_eq!((&status["asked"], &status["pid"]), (&json!(true), &json!(echo.0.id())));
    assert_eq!(status["peers"].as_array().unwrap().len(), 1);
    echo.signal(Signal::STOP);
    let state = || fs::read_to_string(format!("/proc/{}/stat", echo.0.id())).unwrap();
    until("a stop", || state().contains(") T ").then_some(()));
    ask(&["--timeout", "50ms"]).fails("did not accept in time");
}

#[test]
fn names_are_printed_as_plain_text() {
    const NASTY: &str = "\u{1b}[2J\u{9b}\u{7f}\n\u{202e}\"é";
    let name = name() + "\u{202e}";
    let _echo = start(&["echo", &name]);
    // No endpoint can have such a name, so this greets by hand: without a region, and as `NASTY`.
    let address = SocketAddr::from_abstract_name(format!("transom/{name}")).unwrap();
    let mut peer = until("the echo", || UnixStream::connect_addr(&address).ok());
    let mut greeting = [[MAGIC, VERSION, 5, 0, 0, 0, 1, 0].as_bytes(), NASTY.as_bytes()].concat();
    greeting.resize(96, 0);
    peer.write_all(&greeting).unwrap();

    until("the peer", || (inspect(&name)["peers"][0]["name"] == NASTY).then_some(()));
    assert!(text(&["inspect", &name]).contains(r#"peer 0 "\u{1b}[2J\u{9b}\u{7f}\n\u{202e}\"é""#));
    assert!(text(&["list"]).contains(&name.replace('\u{202e}', r"\u{202e}")));
    assert!(objects(&["list"]).iter().any(|status| status["name"] == *name));
}

#[test]
fn a_window_and_a_dump_of_it_show_the_same_and_are_left_as_they_were() {
    let folder = tempfile::tempdir().unwrap();
    let [window, dump] = ["window", "dump"].map(|name| folder.path().join(name));
    let (address, dump) = (format!("window:{}", window.display()), dump.to_str().unwrap());
    fs::write(&window, noise(1 << 16)).unwrap();
    assert!(inspect(&address)["regions"][1]["error"].is_string());
    start(&["inspect", window.to_str().unwrap()]).fails("holds no region");

    let far = format!("{address},half=second");
    let echo = start(&["echo", &far]);
    let mut client = Config::new().linger(Duration::ZERO).open().unwrap();
    let peer = client.within(PATIENCE).connect(&address).unwrap();
    client.send(peer, b"first").unwrap();
    client.within(PATIENCE).recv(&mut [0; 8]).unwrap();
    echo.signal(Signal::STOP);
    until("a stop", || (objects(&["inspect", &far])[1]["stopped"] == true).then_some(()));
    let before = inspect(&address)["regions"][0]["slots_used"].as_u64().unwrap();
    for len in [8, 8, 200] {
        client.try_send(peer, &noise(len)).unwrap();
    }

    let bytes = fs::read(&window).unwrap();
    let [link, endpoint] = objects(&["inspect", &address]).try_into().unwrap();
    assert_eq!(endpoint["sent"]["inject"]["bytes"], 200);
    assert!(!text(&["inspect", &address]).contains("for the peer to answer"));
    let [mut own, mut theirs] = [0, 1].map(|index| link["regions"][index].clone());
    assert_eq!((&own["state"], &own["session"]), (&json!("up"), &theirs["echo"]));
    assert_eq!((&own["slots_used"], &own["buffers_used"]), (&json!(before + 3), &json!(1)));
    assert!(text(&["inspect", &address]).contains("frames for the other side to read"));
    assert!(fs::read(&window).unwrap() == bytes);

    fs::write(dump, [&noise(4104), &bytes[..], b"odd"].concat()).unwrap();
    (own["offset"], theirs["offset"]) = (json!(4104), json!(4104 + 32768));
    assert_eq!(objects(&["inspect", dump]), [json!({ "kind": "link", "regions": [own, theirs] })]);
    fs::write(dump, &bytes[..40_000]).unwrap();
    let [whole, cut] = objects(&["inspect", dump]).try_into().unwrap();
    assert_eq!(whole["regions"][0]["state"], "unpaired");
    assert!(cut["regions"][0]["error"].as_str().unwrap().contains("7232"), "{cut}");
}

#[test]
fn what_cannot_be_inspected_is_named() {
    let folder = tempfile::tempdir().unwrap();
    let path = |name| folder.path().join(name).to_str().unwrap().to_owned();
    fs::write(path("empty"), []).unwrap();
    start(&["inspect", ""]).fails("the name is empty");
    start(&["inspect", &path("empty")]).fails("is empty");
    start(&["inspect", "4000000000"]).fails("use --pid 4000000000");
    for pid in ["0", "2000000000", "4000000000"] {
        start(&["inspect", "--pid", pid]).fails("there is no process");
    }
    start(&["inspect", &path("")]).fails("is not a socket");
    start(&["inspect", &path("absent")]).fails("no endpoint is bound");
    start(&["inspect", &format!("window:{}", path("absent"))]).fails("No such file");
    let idle = Running::new(Command::new("sleep").arg("60"));
    start(&["inspect", "--pid", &idle.0.id().to_string()]).fails("has no endpoint");
}
