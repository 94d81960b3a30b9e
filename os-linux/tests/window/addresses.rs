//! What the user is told about an address or a window that cannot work.

use transom_linux::{Endpoint, Event, LinkError, SetupError, WindowError};

use crate::support::*;

#[test]
fn a_malformed_address_names_its_fault_before_any_file_is_opened() {
    for (rest, why) in [
        ("", "the path is missing"),
        (",size=4K", "the path is missing"),
        ("a\nb", r"it contains '\n'"),
        ("a,", r#""" is not key=value"#),
        ("a,device", r#""device" is not key=value"#),
        ("a,sise=4K", r#""sise" is not an option"#),
        ("a,size=1,size=2", r#""size" is given twice"#),
        ("a,size=", r#"size is "", but a size is a whole number"#),
        ("a,size=-1", r#"size is "-1", but a size is a whole number"#),
        ("a,size=+1", r#"size is "+1", but a size is a whole number"#),
        ("a,size=4KB", r#"size is "4KB", but the units are"#),
        ("a,offset=0x", r#"offset is "0x", but a size is a whole number"#),
        ("a,offset=99999999999G", "more than this field can hold"),
        ("a,offset=08000000", r#"offset is "08000000", but that is ambiguous"#),
        ("a,offset=b8000000", "hexadecimal starts with 0x"),
        ("a,size=00010000", "ambiguous"),
        ("a,peer-offset=0800_0000", "ambiguous"),
        ("a,borrow=b,borrow-at=08000000", "ambiguous"),
        ("a,mailbox=b,on-ring=write:0:00000010", "ambiguous"),
        ("a,map=256", "more than this field can hold"),
        ("a,line=4G", "more than this field can hold"),
        ("a,half=2", r#"half is "2", but must be first or second"#),
        ("a,half=first,peer=b", "half is for one window"),
        ("a,peer=", r#"peer is "", but must be a path"#),
        ("a,memory=cached", "must be coherent or device"),
        ("a,rings=never", "must be asked or always"),
        ("a,poll=5", r#"poll is "5", but must be a time"#),
        ("a,heartbeat=0ms", "must be above zero"),
        ("a,bell=b,wait=c", "bell stands for both wait and ring"),
        ("a,on-ring=write:0:1", "need mailbox"),
        ("a,mailbox=b", "mailbox needs on-ring or on-ack"),
        ("a,mailbox-map=1", "the mailbox- options need mailbox"),
        ("a,mailbox=b,on-ring=write:2:1", "AT a multiple of 4"),
        ("a,mailbox=b,on-ring=write:0", r#"on-ring is "write:0", but must be steps"#),
        ("a,mailbox=b,on-ack=read:0:1", "must be steps"),
        ("a,mailbox=b,on-ack=read:0+", "must be steps"),
        ("a,mailbox=b,on-ack=set:0:4G", "must be steps"),
        ("a,mailbox=b,mailbox-size=4,on-ack=read:8", "the registers take 12 bytes"),
        ("a,borrow-at=0", "the borrow- options need borrow"),
    ] {
        let address = format!("window:{rest}");
        let told = refusal(&address);
        assert!(told.starts_with(&format!("bad address {address:?}: ")), "{told}");
        assert!(told.contains(why), "{told}");
    }
    let told = Endpoint::new().unwrap().attach("plain").unwrap_err().to_string();
    assert_eq!(told, r#"bad address "plain": it does not start with "window:""#);
}

#[test]
fn a_window_that_cannot_work_is_refused_with_its_numbers_and_left_untouched() {
    let folder = Folder::new();
    let (file, nowhere) = (folder.file("a", 8192), folder.path("no/bell"));
    for (options, why) in [
        ("size=256", "too small: a region needs 192 bytes, and has 128 bytes at 0x0"),
        ("size=0", "a region needs 192 bytes, and has 0 bytes"),
        ("size=1K,peer-offset=1K,peer-size=0", "a region needs 64 bytes, and has 0 bytes at 0x400"),
        ("offset=32,size=1K", "misaligned: 512 bytes at 0x20 are not whole lines of 64 bytes"),
        ("size=1088", "misaligned: 544 bytes at 0x0 are not whole lines of 64 bytes"),
        ("line=48", "line size 48 is not a power of two"),
        ("line=0", "line size 0 is not a power of two"),
        (
            "size=1K,peer-offset=512",
            "overlap: this side writes 1024 bytes at 0x0, and the peer 1024 bytes at 0x200",
        ),
        ("offset=4k,size=8KiB", "8192 bytes at 0x1000 do not fit in"),
        ("offset=9K", "which has 8192 bytes"),
        ("offset=0xFFFFFFFFFFFFFFC0,size=1K", "which has 8192 bytes"),
        ("map=1", "is no UIO device"),
        (&format!("bell={file}"), "is no socket, FIFO or character device"),
        (&format!("bell={nowhere}"), "No such file or directory"),
        (&format!("mailbox={file},on-ring=write:8K:1"), "8196 bytes at 0x0 do not fit in"),
        (&format!("mailbox={file},mailbox-offset=2,on-ring=write:0:1"), "only in aligned words"),
        (&format!("borrow={file},borrow-size=9K"), "9216 bytes at 0x0 do not fit in"),
    ] {
        let told = refusal(&format!("window:{file},{options}"));
        assert!(told.contains(why), "{options}: {told}");
    }
    assert!(std::fs::read(&file).unwrap() == pattern(8192, 7));
    assert!(refusal(&format!("window:{nowhere}")).starts_with(&format!("cannot open {nowhere:?}")));
    assert!(refusal(&format!("window:{}", folder.path(""))).contains("is neither a file nor"));
}

#[test]
fn two_paths_to_one_file_still_overlap() {
    let folder = Folder::new();
    let (file, link) = (folder.file("a", 1024), folder.path("b"));
    std::fs::hard_link(&file, &link).unwrap();
    assert!(refusal(&format!("window:{file},peer={link}")).contains("the windows overlap"));
}

#[test]
fn a_region_has_one_writer_at_a_time() {
    let folder = Folder::new();
    let address = format!("window:{}", folder.file("a", 1024));
    let mut first = bind(&address);
    assert!(refusal(&address).starts_with("another endpoint writes 512 bytes at 0x0"));
    first.attach(&*address).unwrap();
    let again = first.attach(&*format!("{address},poll=2ms"));
    assert!(matches!(again, Err(SetupError::Window(WindowError::Attached(it))) if it == address));
    drop(first);
    bind(&address);
}

#[test]
fn another_version_is_refused_until_the_peer_is_replaced() {
    let folder = Folder::new();
    let file = folder.path("a");
    std::fs::write(&file, [0; 1024]).unwrap();
    let (address, mut endpoint) = (format!("window:{file}"), Endpoint::new().unwrap());
    let absent = endpoint.start_connect(&address).unwrap_err().to_string();
    assert!(absent.starts_with(&format!("no peer has answered at {address:?}")), "{absent}");

    // A ready peer with id 1 that echoes id 1, and speaks version 7.
    poke(&file, 516, b"TRSM\x07\0\0\0");
    poke(&file, 512, &0x8001_0001_u32.to_le_bytes());
    let told = endpoint.within(PATIENCE).connect(&address).unwrap_err().to_string();
    assert_eq!(told, "the peer speaks format version 7, and this side version 1");
    let event = endpoint.try_event();
    assert!(matches!(event, Some(Event::Rejected(SetupError::Link(LinkError::Version(7))))));

    exchange(endpoint, &address, bind(&format!("{address},half=second")));
}

#[test]
fn an_address_takes_the_forms_that_flags_take() {
    let folder = Folder::new();
    let file = folder.file("a", 0x1_4000);
    let options = "offset=0x1_0000,size=4 KiB,line=64B,poll=0.5s,heartbeat=10,patience=2m";
    let _first = bind(&format!("window:{file},{options}"));
    let told = refusal(&format!("window:{file},offset=65536,size=4096"));
    assert!(told.starts_with("another endpoint writes") && told.contains("at 0x10000"), "{told}");
}

#[test]
fn a_peer_that_does_not_answer_points_to_the_doorbell() {
    let folder = Folder::new();
    let (file, typo, bell) = (folder.file("a", 1024), folder.path("bel"), folder.path("bell"));
    let _socket = std::os::unix::net::UnixListener::bind(&bell).unwrap();
    for (options, why) in [
        (String::new(), "the address names no doorbell".into()),
        (format!(",wait={bell}"), "the address names no doorbell".into()),
        (format!(",bell={typo}"), format!("the doorbell {typo:?} does not exist")),
        (format!(",ring={typo}"), format!("the doorbell {typo:?} does not exist")),
        (format!(",bell={bell}"), format!("check the doorbell {bell:?}")),
    ] {
        let mut endpoint = transom_linux::Config::new().linger(Default::default()).open().unwrap();
        let told = endpoint.start_connect(&format!("window:{file}{options}")).unwrap_err();
        assert!(told.to_string().contains(&why), "{told}");
    }
}
