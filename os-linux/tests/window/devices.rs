//! UIO devices, `/dev/mem` and PCI resources, as files and sockets under those names.

use std::fs;
use std::io::{Read, Write};
use std::os::unix::net::UnixListener;
use std::time::{Duration, Instant};

use transom_linux::Endpoint;

use crate::support::*;

fn put(folder: &Folder, name: &str, bytes: &[u8]) -> String {
    let path = folder.path(name);
    fs::create_dir_all(std::path::Path::new(&path).parent().unwrap()).unwrap();
    fs::write(&path, bytes).unwrap();
    path
}

/// Map `n` of the mock starts `n` pages into its file, which is the offset that `mmap` is given.
fn uio(folder: &Folder, maps: &[(usize, usize)]) -> String {
    for (index, (offset, size)) in maps.iter().enumerate() {
        let map = format!("sys/class/uio/uio0/maps/map{index}");
        put(folder, &format!("{map}/offset"), format!("{offset:#x}\n").as_bytes());
        put(folder, &format!("{map}/size"), format!("{size:#018x}\n").as_bytes());
    }
    put(folder, "dev/uio0", &pattern(maps.len() * rustix::param::page_size(), 1))
}

#[test]
fn a_uio_map_is_found_by_its_index_size_and_offset() {
    let (folder, page) = (Folder::new(), rustix::param::page_size());
    let device = uio(&folder, &[(0, 4096), (0x400, 4096), (0, 2048)]);
    let (plain, link) = (folder.path("plain"), folder.path("by-name"));
    fs::hard_link(&device, &plain).unwrap();
    std::os::unix::fs::symlink(&device, &link).unwrap();
    for (near, far) in [
        (device.clone(), "size=4K,half=second".into()),
        (format!("{link},map=1,offset=1K"), format!("offset={},size=2K,half=second", page + 2048)),
        (
            format!("{device},peer-map=2"),
            format!("offset={},size=2K,peer-offset=0,peer-size=4K", 2 * page),
        ),
    ] {
        let server = bind(&format!("window:{plain},{far}"));
        exchange(Endpoint::new().unwrap(), &format!("window:{near}"), server);
    }
    assert!(refusal(&format!("window:{device},map=1,size=4K")).contains("which has 3072 bytes"));
    assert!(refusal(&format!("window:{device},map=3")).contains("cannot find the map in"));
    assert!(refusal(&format!("window:{device},bell={device}")).contains("which cannot ring"));
}

#[test]
fn physical_memory_takes_an_offset_and_needs_a_size() {
    let folder = Folder::new();
    let memory = put(&folder, "dev/mem", &pattern(1 << 16, 1));
    assert!(refusal(&format!("window:{memory},offset=0x8040")).contains("does not tell its size"));
    let address = format!("window:{memory},offset=0x8040,size=2K");
    exchange(Endpoint::new().unwrap(), &address, bind(&format!("{address},half=second")));
    let (now, before) = (fs::read(&memory).unwrap(), pattern(1 << 16, 1));
    assert!(now[..0x8040] == before[..0x8040] && now[0x8840..] == before[0x8840..]);
}

#[test]
fn a_bar_that_starts_within_a_page_is_counted_from_its_start() {
    let folder = Folder::new();
    let (bar, plain) = (folder.file("resource1", 4096), folder.path("plain"));
    fs::hard_link(&bar, &plain).unwrap();
    put(&folder, "resource", b"0x00000000fe000000 0x0 0x0\n0x00000000fe100800 0x0 0x0\n");
    let server = bind(&format!("window:{plain},offset=0x900,size=1K,half=second"));
    exchange(Endpoint::new().unwrap(), &format!("window:{bar},offset=0x100,size=1K"), server);
}

#[test]
fn across_pci_every_frame_is_rung_for() {
    for (name, rings) in [("resource2", 5), ("resource2_wc", 5), ("resources", 1)] {
        let folder = Folder::new();
        let listener = UnixListener::bind(folder.path("bell")).unwrap();
        let window = format!("window:{},bell={}", folder.file(name, 1 << 16), folder.path("bell"));
        let (mut a, mut b) = pair(&window);
        let (socket, (peer, _)) = (listener.accept().unwrap().0, join(&mut a, &mut b));
        let before = rustix::io::ioctl_fionread(&socket).unwrap();
        (0..5).for_each(|_| a.try_send(peer, b"").unwrap());
        assert_eq!(rustix::io::ioctl_fionread(&socket).unwrap() - before, rings, "{name}");
    }
}

#[test]
fn a_uio_interrupt_is_enabled_at_first_and_after_each_one() {
    let folder = Folder::new();
    let window = put(&folder, "dev/window", &[0; 1024]);
    let listener = UnixListener::bind(folder.path("dev/uio1")).unwrap();
    let mut endpoint = bind(&format!("window:{window},wait={}", folder.path("dev/uio1")));
    let kernel = std::thread::spawn(move || {
        let (mut device, mut word) = (listener.accept().unwrap().0, [0; 4]);
        for count in 1..=3_u32 {
            device.read_exact(&mut word).unwrap();
            assert_eq!(u32::from_ne_bytes(word), 1);
            device.write_all(&count.to_ne_bytes()).unwrap();
        }
    });
    let deadline = Instant::now() + PATIENCE;
    while !kernel.is_finished() {
        let _ = endpoint.within(Duration::from_millis(10)).next_event();
        assert!(Instant::now() < deadline);
    }
    kernel.join().unwrap();
}

#[test]
fn the_generic_pci_driver_is_enabled_in_its_configuration_space() {
    let folder = Folder::new();
    let window = put(&folder, "dev/window", &[0; 1024]);
    put(&folder, "sys/class/uio/uio1/name", b"uio_pci_generic\n");
    let config = put(&folder, "sys/class/uio/uio1/device/config", &[0xFF; 8]);
    let _listener = UnixListener::bind(folder.path("dev/uio1")).unwrap();
    bind(&format!("window:{window},wait={}", folder.path("dev/uio1")));
    assert_eq!(fs::read(config).unwrap(), [0xFF, 0xFF, 0xFF, 0xFF, 0xFF, 0xFB, 0xFF, 0xFF]);
}
