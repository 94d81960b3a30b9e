//! Payloads that are no plain structs: flexible arrays, unions, tuples, enums and bit-fields.

mod common;

use common::{check_with, lines};
use transom_check::{Constant, Record, constant, record};

const EQUAL: [&str; 0] = [];

fn differences(header: &str, records: &[Record], constants: &[Constant], map: &str) -> Vec<String> {
    let header = format!("#include <stdint.h>\n{header}");
    let names = map.parse().unwrap();
    lines(&check_with(header, |check| check.against(records, constants).names(names)).unwrap())
}

#[repr(C)]
struct Queue<T> {
    head: u32,
    ring: [T; 0],
}

#[test]
fn a_flexible_array_has_its_element_compared() {
    let queue = |ring: &str, record, map| {
        differences(&format!("struct queue {{ uint32_t head; {ring}; }};"), &[record], &[], map)
    };
    let (bytes, words) = (record!(Queue<u8> { head, ring }), record!(Queue<u32> { head, ring }));
    assert_eq!(queue("uint8_t ring[]", bytes, ""), EQUAL);
    for ring in ["uint16_t ring[]", "uint16_t ring[0]", "uint8_t ring[][2]"] {
        let said = "queue.ring[0]: resized: size 2 in the header, 1 in Rust";
        assert_eq!(queue(ring, bytes, ""), [said]);
    }
    let said = "queue.data[0]: floating-point in the header, an integer in Rust";
    assert_eq!(queue("float data[]", words, "Queue.ring = data"), [said]);
    assert_eq!(queue("uint16_t ring[]", bytes, "Queue.ring = -"), EQUAL);
}

#[test]
fn a_flexible_array_of_records_is_checked_within() {
    #[repr(C)]
    struct Used {
        id: u16,
        len: u16,
    }
    let header = "struct used { uint16_t id, len; };
                  struct queue { uint32_t head; struct { uint16_t len, id; } ring[]; };";
    let records = [record!(Used { id, len }), record!(Queue<Used> { head, ring })];
    assert_eq!(
        differences(header, &records, &[], ""),
        [
            "queue.ring[0].id: moved: offset 2 in the header, 0 in Rust",
            "queue.ring[0].len: moved: offset 0 in the header, 2 in Rust",
        ]
    );
}

mod wire {
    pub const LIMIT: u16 = 500;

    #[repr(C)]
    pub union Value {
        pub count: u32,
        pub level: f32,
    }

    #[repr(C)]
    pub struct Point(pub i16, pub i32);

    impl Point {
        pub const MAX_X: i16 = 99;
    }

    #[repr(i8)]
    pub enum FrameKind {
        NoData = -1,
        Audio = 7,
    }

    pub enum Only {
        One = 1,
    }
}

#[test]
fn a_union_is_found_by_its_tag_or_typedef() {
    let value = [record!(union wire::Value { count, level })];
    for (header, said) in [
        ("union value { uint32_t count; float level; };", &EQUAL[..]),
        ("typedef union { float level; uint32_t count; } value_t;", &EQUAL),
        (
            "union value { uint16_t count; float level; };",
            &["value.count: resized: size 2 in the header, 4 in Rust"],
        ),
        (
            "struct value { uint32_t count; float level; };",
            &[
                "value: resized: size 8 in the header, 4 in Rust",
                "value.level: moved: offset 4 in the header, 0 in Rust",
            ],
        ),
    ] {
        assert_eq!(differences(header, &value, &[], ""), said);
    }
}

#[test]
fn a_tuple_takes_its_names_from_the_list_the_map_or_its_places() {
    let named = "struct point { int16_t x; int32_t y; };";
    let (by_name, by_place) =
        ([record!(wire::Point(x, y))], [record!(crate::wire::Point { 0, 1 })]);
    assert_eq!(differences(named, &by_name, &[], ""), EQUAL);
    assert_eq!(differences(named, &by_place, &[], "Point.0 = x\nPoint.1 = y"), EQUAL);
    assert_eq!(differences("struct point { short _0; int _1; };", &by_place, &[], ""), EQUAL);
    assert_eq!(
        differences(&named.replace("16", "8"), &by_name, &[], ""),
        ["point.x: resized: size 1 in the header, 2 in Rust"]
    );
    assert_eq!(record!(wire::Point(0, 1)), by_place[0]);
}

#[test]
fn constants_may_be_variants_and_have_paths() {
    let header = "struct point { int16_t x; int32_t y; };
                  enum { FRAME_KIND_NO_DATA = -1, SOUND = 8, POINT_MAX_X = 99, ONLY_ONE = 1 };
                  #define LIMIT 500";
    let constants = [
        constant!(wire::FrameKind::NoData),
        constant!(crate::wire::FrameKind::Audio),
        constant!(wire::Point::MAX_X),
        constant!(wire::Only::One),
        constant!(wire::LIMIT),
    ];
    assert_eq!(
        differences(header, &[record!(wire::Point(x, y))], &constants, "FrameKind::Audio = SOUND"),
        ["SOUND: wrong value: 8 in the header, 7 in Rust"]
    );
}

#[test]
fn the_bit_fields_of_the_systems_ip_header_are_placed() {
    #[repr(C)]
    struct Iphdr {
        first: u8,
        tos: u8,
        tot_len: u16,
        rest: [u32; 4],
    }
    let ip = |record| differences("#include <netinet/ip.h>", &[record], &[], "Iphdr.rest = -");
    assert_eq!(
        ip(record!(Iphdr { first { ihl: 0..4, version: 4..8 }, tos, tot_len, rest })),
        EQUAL
    );
    assert_eq!(
        ip(record!(Iphdr { first { version: 0..4, ihl: 4..7 }, tos, tot_len, rest })),
        [
            "iphdr.version: moved: bit 4 in the header, 0 in Rust",
            "iphdr.ihl: moved: bit 0 in the header, 4 in Rust",
            "iphdr.ihl: resized: width 4 in the header, 3 in Rust",
        ]
    );
}

#[test]
fn bit_fields_of_every_type_are_placed() {
    #[repr(C)]
    struct Control(u32, u32, [u8; 0]);
    let control =
        [record!(Control(id, flags { on: 0..1, gain: 1..12, mode: 12..14, count: 16..32 }, tail))];
    let header = "struct control {
        uint32_t id;
        _Bool on : 1; int gain : 11; enum { A, B, C } mode : 2; unsigned : 2; uint16_t count;
        uint8_t tail[];
    };";
    let after = |old, new, map| differences(&header.replace(old, new), &control, &[], map);
    assert_eq!(after("", "", ""), EQUAL);
    assert_eq!(
        after("uint16_t count;", "struct { uint16_t n : 16; } in;", "Control.count = in.n"),
        EQUAL
    );
    assert_eq!(after("uint16_t count;", "union { struct { uint16_t count : 16; }; };", ""), EQUAL);
    assert_eq!(after("gain", "level", ""), ["control.gain: missing"]);
    assert_eq!(
        after(": 11", ": 10", ""),
        [
            "control.gain: resized: width 10 in the header, 11 in Rust",
            "control.mode: moved: bit 43 in the header, 44 in Rust",
        ]
    );
}
