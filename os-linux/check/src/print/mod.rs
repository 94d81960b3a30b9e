//! The format and a window's memory map, for people and for other tools.
//!
//! ```
//! use transom_check::print::{self, Geometry, Window};
//!
//! let geometry =
//!     Geometry { line: 32, slot_size: 64, slot_count: 2, buffer_size: 128, buffer_count: 2 };
//! let window = Window::new(geometry, Some(0x2000_0000))?;
//! assert!(print::linker_script(&window).contains("ORIGIN = 0x20000000, LENGTH = 960"));
//! # Ok::<(), print::WindowError>(())
//! ```

mod window;

use serde_json::json;
pub use transom_layout::Geometry;
use transom_layout::describe::{CONSTANTS, RECORDS};
pub use window::{Window, WindowError};

use crate::names::{PREFIX, constant_name, record_name};
use crate::report;

fn text(lines: Vec<String>) -> String {
    lines.join("\n") + "\n"
}

/// The records and constants and, with a window, its memory map, in columns.
pub fn table(window: Option<&Window>) -> String {
    let mut lines = Vec::new();
    for record in RECORDS {
        let (name, size, align) = (record_name(PREFIX, record), record.size, record.align);
        lines.push(format!("{name}: {size} bytes, aligned to {align}"));
        lines.push("  offset  size  field".into());
        lines.extend(
            record.fields.iter().map(|f| format!("{:8}{:6}  {}", f.offset, f.size, f.name)),
        );
        lines.push(String::new());
    }
    let width = CONSTANTS.iter().map(|c| constant_name(PREFIX, c).len()).max().unwrap_or(0);
    for constant in CONSTANTS {
        let (name, value) = (constant_name(PREFIX, constant), report::value(constant.value));
        lines.push(format!("{name:width$}  {value}"));
    }
    if let Some(window) = window {
        let start = if window.origin.is_some() { "address" } else { "offset" };
        lines.push(format!("\n{window}\n{start:>12}{:>12}  region  part", "size"));
        for part in window.parts() {
            let address = format!("{:#010x}", window.origin.unwrap_or(0) + part.offset);
            lines.push(format!("{address:>12}{:12}  {:6}  {}", part.size, part.region, part.name));
        }
        lines.push(format!("\nregion size: {} bytes", window.geometry.region_size()));
        lines.push(format!("window size: {} bytes", window.size()));
    }
    text(lines)
}

/// The same as [`table`], as one JSON object.
pub fn json(window: Option<&Window>) -> String {
    let records = RECORDS.iter().map(|record| {
        let fields = record.fields.iter();
        let fields = fields.map(|f| json!({ "name": f.name, "offset": f.offset, "size": f.size }));
        json!({
            "name": record_name(PREFIX, record),
            "rust_name": record.name,
            "size": record.size,
            "align": record.align,
            "fields": fields.collect::<Vec<_>>(),
        })
    });
    let constants = CONSTANTS.iter().map(
        |c| json!({ "name": constant_name(PREFIX, c), "rust_name": c.name, "value": c.value }),
    );
    let window = window.map(|window| {
        let geometry = window.geometry_fields().map(|(name, value)| (name.into(), value.into()));
        let parts = window.parts().map(
            |p| json!({ "region": p.region, "part": p.name, "offset": p.offset, "size": p.size }),
        );
        json!({
            "geometry": serde_json::Map::from_iter(geometry),
            "origin": window.origin,
            "region_size": window.geometry.region_size(),
            "size": window.size(),
            "map": parts.collect::<Vec<_>>(),
        })
    });
    let all = json!({
        "version": transom_layout::VERSION,
        "records": records.collect::<Vec<_>>(),
        "constants": constants.collect::<Vec<_>>(),
        "window": window,
    });
    format!("{all:#}\n")
}

const ASSERTS_PREFACE: &str = "\
/* Transom's layout, from `transom layout`. Include this after the header that it checks. */

#include <stddef.h>

#if defined __cplusplus && !defined _Static_assert
#define _Static_assert static_assert
#endif
#if defined __cplusplus && !defined _Alignof
#define _Alignof alignof
#endif";

/// C11 or C++11 that compiles only after a header with the right layout. With a window, it also
/// defines the numbers of its memory map.
pub fn static_asserts(window: Option<&Window>) -> String {
    let assert = |expression: String, value: String, what: String| {
        format!("_Static_assert({expression} == {value}, \"{what} must be {value}\");")
    };
    let mut lines = vec![ASSERTS_PREFACE.into()];
    for record in RECORDS {
        let name = record_name(PREFIX, record);
        let number = |expression, value: usize, what| assert(expression, value.to_string(), what);
        lines.push(String::new());
        lines.push(number(format!("sizeof({name})"), record.size, format!("{name}: size")));
        lines.push(number(format!("_Alignof({name})"), record.align, format!("{name}: alignment")));
        for &crate::Field { name: field, offset, size, .. } in record.fields {
            let what = |of| format!("{name}.{field}: {of}");
            lines.push(number(format!("offsetof({name}, {field})"), offset, what("offset")));
            lines.push(number(format!("sizeof((({name} *)0)->{field})"), size, what("size")));
        }
    }
    lines.push(String::new());
    for constant in CONSTANTS {
        let name = constant_name(PREFIX, constant);
        lines.push(assert(format!("({name})"), format!("{}u", constant.value), name));
    }
    if let Some(window) = window {
        let geometry = window.geometry;
        let map = [
            ("report_offset", geometry.report_offset()),
            ("slots_offset", geometry.slots_offset()),
            ("pool_offset", geometry.pool_offset()),
            ("region_size", geometry.region_size()),
            ("size", window.size()),
        ];
        lines.push(format!("\n/* {window} */"));
        for (name, value) in window.geometry_fields().into_iter().chain(map) {
            lines.push(format!("#define TRANSOM_WINDOW_{} {value}u", name.to_uppercase()));
        }
        lines.extend(window.origin.map(|at| format!("#define TRANSOM_WINDOW_ORIGIN {at:#x}u")));
    }
    text(lines)
}

/// A fragment for GNU ld or lld that names the window at the start of the memory region `TRANSOM`.
/// It defines that region too, if the window has an origin.
pub fn linker_script(window: &Window) -> String {
    let (line, region, size) = (window.geometry.line, window.geometry.region_size(), window.size());
    // With attributes, the region would attract sections that the script does not place.
    let memory = match window.origin {
        Some(at) => format!("MEMORY\n{{\n  TRANSOM : ORIGIN = {at:#x}, LENGTH = {size}\n}}"),
        None => format!("/* Needs a memory region TRANSOM of at least {size} bytes. */"),
    };
    format!(
        "\
/* Transom's window, from `transom layout`.
   {window} */

{memory}

/* Put no section there. Even with NOLOAD it makes a segment, which a loader refuses or clears. */
__transom_window = ABSOLUTE(ALIGN(ORIGIN(TRANSOM), {line}));
__transom_window_half = __transom_window + {region};
__transom_window_end = __transom_window + {size};
ASSERT(__transom_window_end <= ORIGIN(TRANSOM) + LENGTH(TRANSOM),
       \"Transom's window of {size} bytes will not fit in the region TRANSOM\");
"
    )
}
