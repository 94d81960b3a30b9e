//! A user's own structs against their C twins.

mod common;

use common::{check_with, lines};
use transom_check::{Report, constant, record};

const CHANNELS: usize = 3;
const LOWEST: i16 = -40;

#[repr(C)]
struct Point {
    x: f32,
    y: f32,
}

#[repr(C)]
struct SensorSample {
    r#type: u8,
    time: u32,
    levels: [i16; CHANNELS],
    at: Point,
}

#[repr(C, packed)]
struct Wire {
    kind: u8,
    value: u32,
}

const TWINS: &str = "
#include <stdint.h>
enum { CHANNELS = 3, LOWEST = -40 };
typedef struct { float x, y; } Point;
typedef struct { uint8_t type; uint32_t time; int16_t levels[3]; Point at; } sensor_sample_t;
struct __attribute__((packed)) wire { uint8_t kind; uint32_t value; };
";

fn check(old: &str, new: &str) -> Report {
    let records = [
        record!(Point { x, y }),
        record!(SensorSample { r#type, time, levels, at }),
        record!(Wire { kind, value }),
    ];
    let constants = [constant!(CHANNELS), constant!(LOWEST)];
    check_with(TWINS.replace(old, new), |check| check.against(&records, &constants)).unwrap()
}

#[test]
fn twins_are_equal_with_padding_and_without() {
    assert_eq!(check("", "").to_string(), "equal: 3 records, 8 fields and 2 constants");
}

#[test]
fn each_slip_is_named() {
    for (old, new, said) in [
        (
            "levels[3]",
            "levels[4]",
            "sensor_sample_t.levels: resized: size 8 in the header, 6 in Rust",
        ),
        ("float x,", "int32_t x; float", "Point.x: floating-point in Rust, but not in the header"),
        ("-40", "65496", "LOWEST: wrong value: 65496 (0xffd8) in the header, -40 in Rust"),
    ] {
        assert_eq!(lines(&check(old, new)), [said]);
    }
}

#[test]
fn packing_on_one_side_only() {
    assert_eq!(
        lines(&check("__attribute__((packed))", "")),
        [
            "wire: resized: size 8 in the header, 5 in Rust",
            "wire: alignment 4 in the header, 1 in Rust",
            "wire.value: moved: offset 4 in the header, 1 in Rust",
        ]
    );
    let packed = lines(&check("time;", "time __attribute__((packed));"));
    let named = "sensor_sample_t.time: packed: alignment 1 in the header, 4 in Rust";
    assert!(packed.contains(&named.into()), "{packed:?}");
}
