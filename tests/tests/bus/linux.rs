//! A Linux endpoint on each kind of file and device, for which files stand in.

use std::fs;
use std::rc::Rc;

use transom_linux::Endpoint;

use crate::{PATIENCE, Tally, echo, mapping, police, round_trip};

/// What an endpoint does to a window in the file `name`, from its format to its close.
fn watch(name: &str, options: &str) -> Tally {
    let root = tempfile::tempdir().unwrap();
    let (file, map) = (root.path().join(name), root.path().join("sys/class/uio/uio0/maps/map0"));
    [&map, file.parent().unwrap()].into_iter().for_each(|it| fs::create_dir_all(it).unwrap());
    fs::write(map.join("size"), "0x0000000000002000\n").unwrap();
    fs::write(map.join("offset"), "0x0\n").unwrap();
    fs::write(&file, [0xA5; 8192]).unwrap();

    let address = format!("window:{},size=8K{options}", file.display());
    let (mut endpoint, tally) = (Endpoint::bind(&address).unwrap(), Rc::default());
    // SAFETY: the endpoint stays in this thread, and the file is open for writing.
    let watches = [("rw-s", true), ("r--s", false)]
        .map(|(permissions, own)| unsafe { police(mapping(&file, permissions), own, &tally) });
    let other = format!("{address},half=second");
    let other = std::thread::spawn(move || echo(Endpoint::new().unwrap(), &other));
    let peer = endpoint.within(PATIENCE).connect(&address).unwrap();
    (0..50).chain([255, 4099]).for_each(|len| round_trip(&mut endpoint, peer, len));
    endpoint.disconnect(peer);
    drop(watches);
    other.join().unwrap();
    tally.take()
}

#[test]
fn device_mode_is_chosen_wherever_the_kernel_maps_uncached() {
    let named = [("plain", ",memory=device")];
    let kinds = ["dev/uio0", "dev/mem", "resource2", "resource0_wc"].map(|name| (name, ""));
    for (name, options) in kinds.into_iter().chain(named) {
        let tally = watch(name, options);
        assert!(tally.faults.is_empty(), "{name}: {tally:x?}");
        assert!(tally.loads > 1000 && tally.stores > 1000, "{name}: {tally:x?}");
    }
}

#[test]
fn coherent_memory_gets_wider_copies() {
    for (name, options) in [("plain", ""), ("dev/uio0", ",memory=coherent")] {
        assert!(!watch(name, options).faults.is_empty(), "{name}");
    }
}
