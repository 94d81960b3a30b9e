//! `transom.h` says what the Rust source does.
//!
//! Each function, struct, alias and constant of the source is written out as C that compiles after
//! the header only if the two agree. The header may have no other names.

use std::collections::BTreeSet;
use std::fmt::Write as _;
use std::io::Write as _;
use std::path::Path;
use std::process::{Command, Stdio};

use transom_c_core::{HEADER, records};
use transom_linux::{MAX_HANDLERS, NumberType, Operation, Rights, Spans};

/// The code of a folder as one line, without its comments.
fn source(folder: &Path) -> String {
    let read = |path: &Path| {
        if path.is_dir() {
            return source(path);
        }
        let text = std::fs::read_to_string(path).unwrap();
        let code = text.lines().map(str::trim).filter(|line| !line.starts_with("//"));
        code.flat_map(|line| [line, " "]).collect()
    };
    folder.read_dir().unwrap().map(|entry| read(&entry.unwrap().path())).collect()
}

/// What lies between each `start` and the next `end`.
fn each<'a>(text: &'a str, start: &'a str, end: &'a str) -> impl Iterator<Item = &'a str> {
    text.split(start).skip(1).filter_map(move |rest| Some(rest.split_once(end)?.0.trim()))
}

fn items(list: &str) -> impl Iterator<Item = &str> {
    list.split(',').map(str::trim).filter(|item| !item.is_empty())
}

fn named(item: &str) -> (&str, &str) {
    item.trim_start_matches("pub ").split_once(": ").unwrap()
}

fn snake(name: &str) -> String {
    let word = |c: char| if c.is_uppercase() { format!("_{}", c.to_lowercase()) } else { c.into() };
    name.chars().map(word).collect()
}

fn c_type(rust: &str) -> String {
    let inside = |start, end| rust.strip_prefix(start)?.strip_suffix(end);
    if let Some(inner) = inside("In<", ">").or(inside("*const ", "")) {
        format!("{} const *", c_type(inner))
    } else if let Some(inner) = inside("Out<", ">").or(inside("*mut ", "")) {
        format!("{} *", c_type(inner))
    } else if let Some((inner, len)) = inside("[", "]").and_then(|it| it.split_once("; ")) {
        format!("__typeof__({}[{len}])", c_type(inner))
    } else if let Some(function) = inside("Option<unsafe extern \"C\" fn(", ">") {
        let (arguments, result) = function.split_once(')').unwrap();
        format!("__typeof__({})", signature("(*)", items(arguments), result))
    } else {
        match rust {
            "u8" | "u32" | "u64" => format!("uint{}_t", &rust[1..]),
            "i32" => "int32_t".into(),
            "usize" => "size_t".into(),
            "bool" | "c_char" | "c_void" => rust.trim_start_matches("c_").into(),
            "Name" => "const char *".into(),
            _ => format!("transom{}", snake(rust)),
        }
    }
}

fn signature<'a>(name: &str, arguments: impl Iterator<Item = &'a str>, result: &str) -> String {
    let arguments = arguments.map(c_type).collect::<Vec<_>>().join(", ");
    let result = result.trim().strip_prefix("-> ").map_or("void".into(), c_type);
    format!("{result} {name}({})", if arguments.is_empty() { "void" } else { &arguments })
}

/// The Rust side, as C.
#[derive(Default)]
struct Twin {
    code: String,
    /// A function's has those of its parameters, which tell two of one type apart.
    names: BTreeSet<String>,
}

impl Twin {
    fn new() -> Self {
        let here = Path::new(env!("CARGO_MANIFEST_DIR"));
        let source = source(&here.join("src")) + &source(&here.join("../../core/c/src"));
        let mut twin = Self::default();
        twin.functions(&source);
        twin.types(&source);
        twin.constants(&source);
        twin
    }

    fn assert(&mut self, condition: &str) {
        writeln!(self.code, "_Static_assert({condition}, \"\");").unwrap();
    }

    fn functions(&mut self, source: &str) {
        let own = each(source, "extern \"C\" fn transom_", "{").map(String::from);
        let lists = each(source, "$crate::export! { @each", "}");
        let shared = lists.flat_map(|list| each(list, " fn ", ";"));
        let shared = shared.map(|it| it.replace('(', "(endpoint: *mut Endpoint, ") + " -> Status");
        for function in own.chain(shared) {
            let (name, rest) = function.split_once('(').unwrap();
            let (arguments, result) = rest.split_once(')').unwrap();
            let (names, types): (Vec<_>, Vec<_>) = items(arguments).map(named).unzip();
            let name = format!("transom_{name}");
            writeln!(self.code, "{};", signature(&name, types.into_iter(), result)).unwrap();
            self.names.insert(format!("{name}({})", names.join(", ")));
        }
    }

    fn types(&mut self, source: &str) {
        let aliases = each(source, "pub type ", ";").filter_map(|it| it.split_once(" = "));
        for (name, rust) in aliases.filter(|&(name, _)| name != "Outcome") {
            writeln!(self.code, "typedef {} {};", c_type(rust), c_type(name)).unwrap();
        }
        for record in each(source, "#[repr(C)]", "}") {
            let record = record.split_once("pub struct ").unwrap().1;
            // The endpoint is opaque.
            if record.starts_with("Endpoint(") {
                continue;
            }
            let (name, fields) = record.split_once(" {").unwrap();
            let (name, fields) = (c_type(name), || items(fields).map(named));
            let members: String =
                fields().map(|it| format!("{} {};", c_type(it.1), it.0)).collect();
            writeln!(self.code, "typedef struct {{ {members} }} rust_{name};").unwrap();
            self.assert(&format!("sizeof({name}) == sizeof(rust_{name})"));
            for (field, rust) in fields() {
                let (found, wanted) = (format!("__typeof__((({name} *)0)->{field})"), c_type(rust));
                self.assert(&format!("__builtin_types_compatible_p({found}, {wanted})"));
                self.assert(&format!(
                    "offsetof({name}, {field}) == offsetof(rust_{name}, {field})"
                ));
            }
            self.names.insert(name);
        }
    }

    fn constant(&mut self, name: &str, value: impl ToString) {
        self.assert(&format!("TRANSOM_{name} == {}", value.to_string()));
        self.names.insert(format!("TRANSOM_{name}"));
    }

    fn constants(&mut self, source: &str) {
        for (name, value) in
            each(source, "pub const ", ";").filter_map(|it| it.split_once(": u32 ="))
        {
            self.constant(name, value);
        }
        for status in each(source, "statuses! { OK", "}").flat_map(|it| each(it, "; ", ",")) {
            let (name, value) = status.split_once(" =").unwrap();
            self.constant(name, value);
        }
        for code in 0..=u8::MAX {
            use zerocopy::TryFromBytes as _;
            let upper = |name: String| snake(&name)[1..].to_uppercase();
            if let Ok(operation) = Operation::try_read_from_bytes(&[code]) {
                self.constant(&format!("ATOMIC_{}", upper(format!("{operation:?}"))), code);
            }
            if let Ok(number) = NumberType::try_read_from_bytes(&[code]) {
                self.constant(&upper(format!("{number:?}")), code);
            }
        }
        Rights::all().iter_names().for_each(|(name, right)| self.constant(name, right.bits()));
        self.constant("OK", transom_c_core::status::OK);
        self.constant("FOREVER", format!("{}u", records::FOREVER));
        self.constant("MILLISECOND", 1_000_000);
        self.constant("SECOND", 1_000_000_000);
        self.constant("MAX_FDS", transom_linux::MAX_FDS);
        self.constant("MAX_SPANS", Spans::MAX);
        self.constant("MAX_HANDLERS", MAX_HANDLERS);
    }

    fn check(&self, header: &str) -> Result<(), String> {
        cc("-fsyntax-only", &format!("{header}{}", self.code))?;
        let declared = names_in(header)?;
        let odd: Vec<_> = declared.symmetric_difference(&self.names).collect();
        if odd.is_empty() { Ok(()) } else { Err(format!("only one side has {odd:?}")) }
    }
}

fn cc(options: &str, input: &str) -> Result<String, String> {
    let mut command = Command::new("cc");
    command.args(options.split(' ')).args(["-std=c11", "-Werror", "-xc", "-"]);
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    let mut child = command.spawn().expect("a C compiler, as `cc`");
    child.stdin.take().unwrap().write_all(input.as_bytes()).unwrap();
    let output = child.wait_with_output().unwrap();
    let text = |bytes| String::from_utf8(bytes).unwrap();
    if output.status.success() { Ok(text(output.stdout)) } else { Err(text(output.stderr)) }
}

/// The macros, structs and functions that a header has for Linux.
fn names_in(header: &str) -> Result<BTreeSet<String>, String> {
    fn last_word(text: &str) -> &str {
        text.rsplit(|c: char| c.is_whitespace() || c == '*').next().unwrap()
    }
    let (macros, code) = (cc("-E -dM", header)?, cc("-E -P", header)?);
    let macros = each(&macros, "#define TRANSOM_", " ");
    let macros = macros.filter(|&name| !matches!(name, "H" | "TOPICS_H" | "API_VERSION"));
    let structs = each(&code, "} transom_", ";").map(|name| format!("transom_{name}"));
    let functions = code.split(';').filter_map(|declaration| {
        let (start, arguments) = declaration.strip_suffix(')')?.split_once('(')?;
        let names: Vec<_> = items(arguments).map(last_word).filter(|&it| it != "void").collect();
        let name = Some(last_word(start)).filter(|name| name.starts_with("transom_"))?;
        Some(format!("{name}({})", names.join(", ")))
    });
    Ok(macros.map(|name| format!("TRANSOM_{name}")).chain(structs).chain(functions).collect())
}

fn headers() -> String {
    include_str!("../include/transom_topics.h").replace("#include \"transom.h\"", HEADER)
}

#[test]
fn the_header_agrees_with_the_source() {
    Twin::new().check(&headers()).unwrap_or_else(|difference| panic!("{difference}"));
}

#[test]
fn a_header_that_differs_is_caught() {
    let twin = Twin::new();
    for (right, wrong) in [
        ("TRANSOM_BUSY (-34)", "TRANSOM_BUSY (-43)"),
        ("TRANSOM_F32 34", "TRANSOM_F32 33"),
        ("#define TRANSOM_OK 0", "#define TRANSOM_OK 0\n#define TRANSOM_NEW 1"),
        ("uint32_t uid;", "int32_t uid;"),
        ("uint32_t gid;\n  uint32_t pid;", "uint32_t pid;\n  uint32_t gid;"),
        ("uint64_t reserved[3];", "uint64_t reserved[3], more;"),
        ("transom_index(uint64_t id)", "transom_index(uint32_t id)"),
        ("uint32_t operation, uint32_t number, bool", "uint32_t number, uint32_t operation, bool"),
        ("typedef bool (*transom_look)", "typedef int (*transom_look)"),
        ("int32_t transom_fd(transom_endpoint *endpoint);", ""),
    ] {
        assert!(twin.check(&headers().replace(right, wrong)).is_err(), "{right} as {wrong}");
    }
}

#[test]
fn every_setting_of_rust_has_one_in_c() {
    let (rust, c) = (include_str!("../../src/config.rs"), include_str!("../src/settings.rs"));
    let setters: Vec<_> = each(rust, "pub fn ", "(").filter(|&name| name != "new").collect();
    let lacking: Vec<_> = setters.iter().filter(|it| !c.contains(&format!(".{it}("))).collect();
    assert!(setters.len() > 20 && lacking.is_empty(), "C lacks {lacking:?}");
}
