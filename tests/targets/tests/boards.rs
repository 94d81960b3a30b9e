//! Where the guides and `transom layout` put a window. A slip here corrupts a board's memory.
//! `tests/run layout` runs it.

use std::fs;
use std::ops::Range;
use std::process::Command;

use tempfile::TempDir;
use transom_check::print::{self, Geometry, Window};

const FIRMWARE: &str = include_str!("../../../docs/firmware.md");
const WINDOWS: &str = include_str!("../../../docs/windows.md");

/// RPMsg's vrings, resource table and buffers, in NXP's `imx8m{m,q,p}-evk-rpmsg.dts` and in Linux
/// 6.12's `stm32mp15*.dts*`. Then the SRAM that ST's trees give to DMA, the cores' memory in
/// `k3-am642-*.dts`, and that of the two R5F cores in AMD's trees for the Zynq UltraScale+.
const TAKEN: [Range<u64>; 11] = [
    0xb800_0000..0xb801_0000,
    0xb80f_f000..0xb810_0000,
    0xb840_0000..0xb850_0000,
    0x5500_0000..0x5501_0000,
    0x550f_f000..0x5510_0000,
    0x5540_0000..0x5550_0000,
    0x1004_0000..0x1004_8000,
    0x1005_0000..0x1006_0000,
    0xa000_0000..0xa580_0000,
    0x3ed0_0000..0x3ee4_8000,
    0x3ef0_0000..0x3f04_8000,
];

fn between<'a>(text: &'a str, start: &str, end: &str) -> &'a str {
    let (_, rest) = text.split_once(start).expect(start);
    rest.split_once(end).expect(end).0
}

fn hex(text: &str) -> u64 {
    u64::from_str_radix(text.trim().trim_start_matches("0x"), 16).expect(text)
}

/// From an address, and a size such as `64K`.
fn area(start: &str, size: &str) -> Range<u64> {
    let kib: u64 = size.trim().strip_suffix('K').expect(size).parse().unwrap();
    hex(start)..hex(start) + (kib << 10)
}

fn overlap(a: &Range<u64>, b: &Range<u64>) -> bool {
    a.start < b.end && b.start < a.end
}

/// The output of a command that must succeed without a warning.
fn run(folder: &TempDir, command: &str) -> String {
    let words: Vec<_> = command.split(' ').collect();
    let output = Command::new(words[0]).args(&words[1..]).current_dir(folder).output().unwrap();
    let said = String::from_utf8_lossy(&output.stderr);
    assert!(output.status.success() && said.is_empty(), "{command}: {said}");
    String::from_utf8(output.stdout).unwrap()
}

fn window_of_the_linker_script() -> Range<u64> {
    let (start, size) =
        between(FIRMWARE, "TRANSOM : ORIGIN =", "\n").split_once(", LENGTH =").unwrap();
    area(start, size)
}

#[test]
#[ignore = "needs dtc: see tests/steps"]
fn the_guides_device_tree_reserves_the_window() {
    let folder = TempDir::new().unwrap();
    // As a mainline i.MX8M tree, this one has no `reserved-memory` of its own.
    let board = "/dts-v1/; / { #address-cells = <2>; #size-cells = <2>; };";
    let tree = format!("{board}\n{}", between(FIRMWARE, "```dts\n", "```"));
    fs::write(folder.path().join("a.dts"), tree).unwrap();
    run(&folder, "dtc -o a.dtb a.dts");
    let get = |what: &str| run(&folder, &format!("fdtget -t x a.dtb {what}")).trim().to_owned();

    // Without these, the kernel's `__reserved_mem_check_root` has it skip the node.
    for (property, value) in [("#address-cells", "2"), ("#size-cells", "2"), ("ranges", "")] {
        assert_eq!(get(&format!("/reserved-memory {property}")), value);
    }
    let Range { start, end } = window_of_the_linker_script();
    for node in ["/reserved-memory/transom", "/transom"] {
        assert_eq!(
            get(&format!("{node}@{start:x} reg")),
            format!("0 {start:x} 0 {:x}", end - start)
        );
    }
    assert_eq!(get("/reserved-memory/transom no-map"), "");
}

#[test]
fn no_window_in_the_guides_lies_on_rpmsgs_memory() {
    let (start, size) =
        between(WINDOWS, "window:/dev/mem,offset=", ",bell").split_once(",size=").unwrap();
    let mut windows = vec![window_of_the_linker_script(), area(start, size)];
    for row in between(FIRMWARE, "| A place for the window |\n", "\n\n").lines().skip(1) {
        let (size, start) = row.rsplit('|').nth(1).unwrap().split_once(" at ").expect(row);
        windows.push(area(start, size));
    }
    assert_eq!(windows.len(), 7);
    for window in windows {
        assert_eq!(TAKEN.iter().find(|taken| overlap(taken, &window)), None, "{window:x?}");
    }
}

/// Links a program that has each kind of section, and gives its window with each linker.
fn link(script: &str) -> [Range<u64>; 2] {
    let folder = TempDir::new().unwrap();
    let sections = "SECTIONS { .text : { *(.text*) } > FLASH .data : { *(.data*) } > RAM }";
    let program = "extern char __transom_window[], __transom_window_end[];
                   int zero, one = 1;
                   int _start(void) { return __transom_window_end - __transom_window + zero + one; }";
    fs::write(folder.path().join("a.ld"), script.replace("@SECTIONS@", sections)).unwrap();
    fs::write(folder.path().join("a.c"), program).unwrap();
    run(&folder, "arm-none-eabi-gcc -mcpu=cortex-m4 -c a.c");
    ["arm-none-eabi-ld", "ld.lld"].map(|linker| {
        run(&folder, &format!("{linker} -T a.ld a.o"));
        let symbols = run(&folder, "arm-none-eabi-nm -P a.out");
        let symbol = |name| hex(between(&symbols, name, "\n").split(' ').nth(1).unwrap());
        let window = symbol("__transom_window ")..symbol("__transom_window_end ");

        let headers = run(&folder, "readelf -lW a.out");
        let rows = headers.lines().filter_map(|line| line.trim().strip_prefix("LOAD"));
        let loads: Vec<Vec<_>> =
            rows.map(|it| it.split_whitespace().take(5).map(hex).collect()).collect();
        assert!(loads.len() >= 2, "{headers}");
        for load in loads {
            let [_, address, physical, _, size] = load[..] else { panic!("{headers}") };
            for start in [address, physical] {
                assert!(!overlap(&(start..start + size), &window), "{linker}: {headers}");
            }
        }
        window
    })
}

#[test]
#[ignore = "needs cross compilers: see tests/steps"]
fn no_segment_covers_the_window() {
    let guide = between(FIRMWARE, "```ld\n", "```");
    let window = window_of_the_linker_script();
    assert_eq!(link(&format!("{guide}@SECTIONS@")), [window.clone(), window]);

    let geometry =
        Geometry { line: 32, slot_size: 64, slot_count: 2, buffer_size: 128, buffer_count: 2 };
    let own = "FLASH : ORIGIN = 0, LENGTH = 64K RAM : ORIGIN = 0x20000000, LENGTH = 64K";
    for (origin, region) in
        [(Some(0x3800_0020), ""), (None, "TRANSOM : ORIGIN = 0x38000001, LENGTH = 1K")]
    {
        let fragment = print::linker_script(&Window::new(geometry, origin).unwrap());
        let half = "ASSERT(__transom_window_half == 0x38000200, \"misplaced\");";
        let script = format!("MEMORY {{ {own} {region} }}\n@SECTIONS@\n{fragment}{half}");
        assert_eq!(link(&script), [0x3800_0020..0x3800_03e0, 0x3800_0020..0x3800_03e0]);
    }
}
