//! `transom bench`: its form and its failures, never its figures.

mod support;

use std::fs;
use std::sync::{Mutex, MutexGuard, PoisonError};

use rustix::process::{Pid, Resource, Signal, getrlimit, kill_process};
use rustix::thread::{CpuSet, sched_getaffinity, sched_getcpu, sched_setaffinity};
use support::{Running, start, until};

/// Two spinning pairs on the same CPUs would crawl. `None` where the benchmark cannot run.
fn two_cpus() -> Option<MutexGuard<'static, ()>> {
    static CPUS: Mutex<()> = Mutex::new(());
    if sched_getaffinity(None).unwrap().count() < 2 {
        eprintln!("skipped: this test needs two CPUs");
        return None;
    }
    Some(CPUS.lock().unwrap_or_else(PoisonError::into_inner))
}

fn bench(args: &[&str]) -> Vec<String> {
    let output = start(&[&["bench", "--time", "10ms"], args].concat()).succeeds_quietly();
    String::from_utf8(output).unwrap().lines().map(String::from).collect()
}

/// One member of a flat JSON object, as it was written.
fn member<'a>(object: &'a str, key: &str) -> &'a str {
    let mut members = object.strip_prefix('{').unwrap().strip_suffix('}').unwrap().split(',');
    members.find_map(|member| member.strip_prefix(&format!("\"{key}\":"))).expect(key)
}

#[test]
fn a_size_gives_one_object_for_each_test() {
    let Some(_cpus) = two_cpus() else { return };
    let lines = bench(&["--size", "4k", "--json"]);
    assert_eq!(lines.len(), 3);
    let tests = [("latency", "ns"), ("rate", "Mmsg/s"), ("stream", "GB/s")];
    for (line, (test, unit)) in lines.iter().zip(tests) {
        let found = ["test", "unit", "size", "protocol"].map(|key| member(line, key));
        assert_eq!(found, [&format!("{test:?}"), &format!("{unit:?}"), "4096", "\"inject\""]);
        for key in ["value", "floor"] {
            let value: f64 = member(line, key).parse().unwrap();
            assert!(value.is_normal() && value > 0.0, "{line}");
        }
    }
    let [median, p99] = ["value", "p99"].map(|key| member(&lines[0], key).parse::<f64>().unwrap());
    assert!(median <= p99);
}

#[test]
fn share_has_a_row_for_each_direction_beside_its_window() {
    let Some(_cpus) = two_cpus() else { return };
    let lines = bench(&["--test", "share,share-stream", "--size", "5000", "--json"]);
    let cases: Vec<_> = lines.iter().map(|line| member(line, "case").trim_matches('"')).collect();
    let on = |cores| cases.iter().filter_map(|it| it.strip_suffix(cores)).collect::<Vec<_>>();
    assert_eq!(on(" on 2 cores"), ["round trip", "to firmware", "from firmware"]);
    assert!(cases.len() == 3 || on(" on 3 cores") == on(" on 2 cores"), "{cases:?}");
    assert!(lines.iter().all(|line| member(line, "floor_method") == "\"direct\""));
}

#[test]
fn the_floor_follows_the_protocol() {
    let Some(_cpus) = two_cpus() else { return };
    let methods = |options: &[&str]| {
        let lines =
            bench(&[&["--test", "stream", "--size", "1048577", "--json"], options].concat());
        assert_eq!(lines.len(), 1);
        ["protocol", "floor_method"].map(|key| member(&lines[0], key)).join(" ")
    };
    let (sar, pulled) = (r#""SAR" "pipelined""#, r#""peer copy" "receiver-copies""#);
    assert_eq!(methods(&["--no-peer-copy"]), sar);
    // A sandbox may forbid peer copy, and the link may find SAR faster.
    assert!([sar, pulled, r#""SAR" "receiver-copies""#].contains(&methods(&[]).as_str()));
}

#[test]
fn the_table_has_a_row_for_an_empty_message_between_sleepers() {
    let Some(_cpus) = two_cpus() else { return };
    let lines = bench(&["--test", "latency", "--size", "0", "--wait", "sleep"]);
    let row: Vec<_> = lines.last().unwrap().split_whitespace().collect();
    assert_eq!((&row[..4], row[7]), (&["latency", "0", "B", "inline"][..], "ns"));
}

#[test]
fn every_api_delivers_fresh_messages() {
    let Some(_cpus) = two_cpus() else { return };
    let apis = [("posted", "inject"), ("am", "SAR"), ("rma", "SAR"), ("atomic", "inject")];
    let more = [("segment", "segment"), ("view", "view"), ("shared", "SAR")];
    for (api, protocol) in apis.into_iter().chain(more) {
        let size = if protocol == "inject" { "4k" } else { "40k" };
        let lines = bench(&["--api", api, "--fresh", "--test", "stream", "--size", size, "--json"]);
        assert_eq!(member(&lines[0], "protocol"), format!("{protocol:?}"), "{api}");
    }
    let lines = bench(&["--test", "match", "--json"]);
    let kinds: Vec<_> = lines.iter().map(|line| member(line, "protocol")).collect();
    assert_eq!(kinds, [r#""posted""#, r#""stored""#]);
}

#[test]
fn one_core_and_a_server_are_compared_with_a_socket_and_a_crowd_with_none() {
    let Some(_cpus) = two_cpus() else { return };
    let floor = |test| member(&bench(&["--test", test, "--json"])[0], "floor_method").to_owned();
    assert_eq!(floor("one-core"), r#""unix-socket""#);
    assert_eq!(floor("listener"), r#""unix-socket""#);
    let served = bench(&["--test", "server", "--size", "40k", "--json"]);
    let cases: Vec<_> = served.iter().map(|line| member(line, "case")).collect();
    assert_eq!(cases, [r#""one way""#, r#""with replies""#]);
    if getrlimit(Resource::Nofile).maximum.is_none_or(|most| most >= 9100) {
        assert_eq!(floor("crowd"), r#""no-idle-peers""#);
    } else {
        start(&["bench", "--test", "crowd"]).fails("transom: ");
    }
}

#[test]
fn each_case_that_is_asked_for_has_a_row_beside_its_floor() {
    let Some(_cpus) = two_cpus() else { return };
    let rows = |args: &[&str]| {
        let lines = bench(&[args, &["--json"]].concat());
        let row = |line: &String| {
            assert!(
                ["value", "floor"]
                    .iter()
                    .all(|key| member(line, key).parse::<f64>().unwrap() > 0.0),
                "{line}"
            );
            ["test", "case", "floor_method"]
                .map(|key| member(line, key).trim_matches('"'))
                .join(" ")
        };
        lines.iter().map(row).collect::<Vec<_>>()
    };
    let situations = ["16-peers", "64-peers", "posted", "masked", "stored", "segment"];
    assert_eq!(
        rows(&["--test", "rate", "--size", "8", "--situation", &situations.join(",")]),
        situations.map(|situation| format!("rate tagged/{situation} slot"))
    );
    assert_eq!(
        rows(&["--test", "remote,wake,many-to-one,all-to-all"]),
        [
            "remote write slot",
            "remote read slot",
            "remote fetch slot",
            "wake call unix-socket",
            "wake epoll unix-socket",
            "wake tokio unix-socket",
            "many-to-one tagged slot",
            "all-to-all tagged slot",
        ]
    );
    let choice = rows(&["--test", "choice", "--size", "128k", "--fresh"]);
    assert_eq!(choice[0], "choice over SAR forced-sar");
}

/// Starts a full run, and returns once it is measuring.
fn measuring() -> (Running, Pid) {
    let mut leader = start(&["bench", "--json"]);
    leader.read(1);
    let parent = leader.0.id().to_string();
    let mut pids = fs::read_dir("/proc")
        .unwrap()
        .flatten()
        .filter_map(|entry| Pid::from_raw(entry.file_name().to_str()?.parse().ok()?));
    let follower = pids.find(|&pid| status(pid, "PPid").as_ref() == Some(&parent));
    (leader, follower.unwrap())
}

fn status(pid: Pid, key: &str) -> Option<String> {
    let text = fs::read_to_string(format!("/proc/{}/status", pid.as_raw_pid())).ok()?;
    text.lines().find_map(|line| Some(line.strip_prefix(key)?.strip_prefix(':')?.trim().into()))
}

#[test]
fn the_processes_are_pinned_and_neither_outlives_the_other() {
    let Some(_cpus) = two_cpus() else { return };
    let (leader, follower) = measuring();
    let cpus =
        [Pid::from_child(&leader.0), follower].map(|pid| sched_getaffinity(Some(pid)).unwrap());
    assert!(cpus[0] != cpus[1] && cpus.iter().all(|cpus| cpus.count() == 1));
    kill_process(follower, Signal::KILL).unwrap();
    // The link and the watching thread race to tell of it.
    leader.fails("transom: ");

    let (leader, follower) = measuring();
    leader.signal(Signal::KILL);
    until("the follower's end", || {
        status(follower, "State").is_none_or(|state| state.starts_with('Z')).then_some(())
    });
}

#[test]
fn mistakes_are_named() {
    start(&["bench", "--size", "1G"]).fails("above the limit of 256 MiB");
    start(&["bench", "--test", "stream", "--size", "0"]).fails("at least 1 byte");
    start(&["bench", "--test", "speed"]).fails("latency, rate, stream");
    start(&["bench", "--cpus", "0,0"]).fails("two different CPU numbers");
    start(&["bench", "--situation", "64-peers", "--api", "am"]).fails("needs `--api tagged`");
    if two_cpus().is_some() {
        start(&["bench", "--cpus", "99999,0"]).fails("CPU 99999 is not one");
    }

    // A child inherits the mask of the thread that starts it.
    let mut one = CpuSet::new();
    one.set(sched_getcpu());
    let confined = move || {
        sched_setaffinity(None, &one).unwrap();
        start(&["bench"]).fails("needs two CPUs");
    };
    std::thread::spawn(confined).join().unwrap();
}

#[test]
fn the_echo_on_tokio_has_a_row_for_each_api_and_window() {
    let Some(_cpus) = two_cpus() else { return };
    let lines = bench(&["--test", "echo", "--json"]);
    let rows: Vec<_> =
        lines.iter().map(|line| member(line, "protocol").trim_matches('"')).collect();
    assert_eq!(rows, ["message/1", "stream/1", "message/64", "stream/64"]);
}
