//! Having a C compiler evaluate constant expressions, without running what it makes.
//!
//! Each expression initialises an array of characters: a marker, the expression's number and its
//! value, one letter for four bits. Those bytes stand in the object file as they are, whatever its
//! format and byte order. An expression that names something absent does not compile, and that is
//! how absence is found. Where a bit-field lies is no expression, so a struct with that field set
//! follows the letters.

use std::collections::HashMap;
use std::ffi::OsString;
use std::fmt::Write;
use std::fs;
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use tempfile::TempDir;

use crate::Error;

const MARKER: &[u8] = b"TRSM?";
/// With a number, the file name under which the compiler complains of that expression.
const PLACE: &str = "transom-probe-";

const PROBE: &str = "TRANSOM_PROBE";
const IMAGE: &str = "TRANSOM_IMAGE";

const PRELUDE: &str = "\
#if !defined __cplusplus
#define TRANSOM_ALIGNOF(type) (__extension__ _Alignof(type))
#elif __cplusplus >= 201103L
#define TRANSOM_ALIGNOF(type) alignof(type)
#else
#define TRANSOM_ALIGNOF(type) __alignof__(type)
#endif
#if defined __cplusplus
#define TRANSOM_ONES(member) ((__typeof__(member))~0ull)
#else
#define TRANSOM_ONES(member) (~0ull)
#endif
#define TRANSOM_4(v, s) (char)(97 + (((unsigned long long)(v) >> (s)) & 15))
#define TRANSOM_16(v, s) \\
    TRANSOM_4(v, s + 12), TRANSOM_4(v, s + 8), TRANSOM_4(v, s + 4), TRANSOM_4(v, s)
#define TRANSOM_64(v) TRANSOM_16(v, 48), TRANSOM_16(v, 32), TRANSOM_16(v, 16), TRANSOM_16(v, 0)
#define TRANSOM_LETTERS(n, v) {84, 82, 83, 77, 63, TRANSOM_64(n), TRANSOM_64(v)}
#define TRANSOM_PROBE(n, v) \\
    static const char transom_probe_##n[] __attribute__((used)) = TRANSOM_LETTERS(n, (v));
#define TRANSOM_IMAGE(n, type, contents) \\
    struct transom_image_##n { char letters[37]; type image; }; \\
    static const struct transom_image_##n transom_probe_##n __attribute__((used)) = { \\
        TRANSOM_LETTERS(n, ((unsigned long long)sizeof(type) << 32 \\
                            | __builtin_offsetof(struct transom_image_##n, image))), contents};
struct transom_canary { char first, second; };
";

/// Expression 0 of every run. It uses each extension that the others need, so a compiler that lacks
/// one fails the check, and does not make everything look absent.
const CANARY: &str = "__builtin_offsetof(struct transom_canary, second) \
                      + TRANSOM_ALIGNOF(__typeof__(char)) + __builtin_classify_type(1)";
const CANARY_VALUE: u64 = 3;

/// Options for a header that does not compile as it is: the toolchain may have no C library, and
/// the header may leave the standard types to whoever includes it.
const FALLBACKS: [&[&str]; 2] = [
    &["-ffreestanding"],
    &["-ffreestanding", "-include", "stddef.h", "-include", "stdint.h", "-include", "stdbool.h"],
];

/// The object file, or what the compiler said.
type Outcome = Result<Vec<u8>, String>;

pub(crate) struct Compiler {
    program: String,
    arguments: Vec<OsString>,
    fallback: &'static [&'static str],
    header: PathBuf,
    folder: TempDir,
}

impl Compiler {
    /// Makes sure that the header compiles by itself.
    pub fn new(command: &str, options: &[OsString], header: &Path) -> Result<Self, Error> {
        let words = match shlex::split(command) {
            _ if Path::new(command).is_file() => vec![command.into()],
            words => words.unwrap_or_default(),
        };
        let (program, words) = words.split_first().ok_or_else(|| Error::Command(command.into()))?;
        let mut compiler = Self {
            program: program.clone(),
            arguments: words.iter().map(OsString::from).chain(options.iter().cloned()).collect(),
            fallback: &[],
            header: locate(header)?,
            folder: TempDir::new().map_err(|error| Error::File(std::env::temp_dir(), error))?,
        };
        let Err(said) = compiler.compile(PROBE, &[])? else { return Ok(compiler) };
        for fallback in FALLBACKS {
            compiler.fallback = fallback;
            if compiler.compile(PROBE, &[])?.is_ok() {
                return Ok(compiler);
            }
        }
        Err(Error::Header(header.into(), said))
    }

    /// The value of each expression that is an integer constant, by its text.
    pub fn evaluate(&self, expressions: &[String]) -> Result<HashMap<String, u64>, Error> {
        self.ask(PROBE, expressions, |value, _| Some(value))
    }

    /// The bytes of each `TYPE, INITIALISER` that compiles, by its text.
    pub fn images(&self, values: &[String]) -> Result<HashMap<String, Vec<u8>>, Error> {
        self.ask(IMAGE, values, |place, bytes| {
            let (offset, size) = (place as u32 as usize, (place >> 32) as usize);
            Some(bytes.get(offset..)?.get(..size)?.to_vec())
        })
    }

    /// Gives each question to a macro of the prelude, and `read` what that has left in the object.
    fn ask<T>(
        &self,
        asker: &str,
        questions: &[String],
        read: fn(u64, &[u8]) -> Option<T>,
    ) -> Result<HashMap<String, T>, Error> {
        let mut values = HashMap::new();
        let mut batches = vec![(1..).zip(questions.iter().map(String::as_str)).collect::<Vec<_>>()];
        while let Some(mut batch) = batches.pop() {
            if batch.is_empty() {
                continue;
            }
            match self.compile(asker, &batch)? {
                Ok(object) => {
                    let found = read_probes(&object);
                    values.extend(batch.iter().filter_map(|&(n, text)| {
                        let &(value, bytes) = found.get(&n)?;
                        Some((text.into(), read(value, bytes)?))
                    }));
                }
                Err(said) => {
                    let before = batch.len();
                    batch.retain(|(n, _)| !said.contains(&format!("{PLACE}{n}.")));
                    if batch.len() < before {
                        batches.push(batch);
                    } else if before > 1 {
                        // The compiler named none of them, so find the culprits by halving.
                        batches.extend([batch.split_off(before / 2), batch]);
                    }
                }
            }
        }
        Ok(values)
    }

    fn write(&self, name: &str, text: &str) -> Result<PathBuf, Error> {
        let path = self.folder.path().join(name);
        fs::write(&path, text).map_err(|error| Error::File(path.clone(), error))?;
        Ok(path)
    }

    fn compile(&self, asker: &str, batch: &[(u64, &str)]) -> Result<Outcome, Error> {
        let mut text = format!("{PROBE}(0, {CANARY})\n");
        for (n, question) in batch {
            let _ = writeln!(text, "#line 1 \"{PLACE}{n}.\"\n{asker}({n}, {question})");
        }
        // An unclosed bracket draws a complaint at the end of the file, which is no expression's.
        text += "#line 1 \"transom-end\"\nstruct transom_canary;\n";
        let extension = self.header.extension().unwrap_or_default();
        let cpp = ["hpp", "hh", "hxx"].iter().any(|known| extension.eq_ignore_ascii_case(known));
        let source = self.write(if cpp { "probe.cpp" } else { "probe.c" }, &text)?;
        // With the prelude first, no precompiled header can stand in for the real one.
        let prelude = self.write("prelude.h", PRELUDE)?;
        // An earlier run's numbers must never pass for this one's.
        let object = self.write("probe.o", "")?;

        let cannot_run = |error| Error::Compiler(self.program.clone(), error);
        let output = Command::new(&self.program)
            .args(&self.arguments)
            .args(self.fallback)
            .args(["-w", "-fno-lto", "-c", "-include"])
            .args([&prelude, Path::new("-include"), &self.header])
            .args([&source, Path::new("-o"), &object])
            .stdin(Stdio::null())
            .output()
            .map_err(cannot_run)?;
        match output.status.code() {
            Some(0) => {}
            Some(code) => {
                let said = [output.stderr, output.stdout].concat();
                let said = String::from_utf8_lossy(&said);
                let silent = format!("{:?} said nothing, and its status is {code}", self.program);
                return Ok(Err(if said.is_empty() { silent } else { said.into() }));
            }
            None => return Err(cannot_run(io::Error::other(output.status.to_string()))),
        }
        let object = fs::read(&object).unwrap_or_default();
        if !matches!(read_probes(&object).get(&0), Some((CANARY_VALUE, _))) {
            return Err(Error::NoObject(self.program.clone()));
        }
        Ok(Ok(object))
    }
}

/// The header's whole path, so that the compiler searches no include path for it.
fn locate(header: &Path) -> Result<PathBuf, Error> {
    let failed = |error| Error::File(header.into(), error);
    // It is read several times, so a pipe will not do.
    if !fs::metadata(header).map_err(failed)?.is_file() {
        return Err(failed(io::Error::other("not a regular file")));
    }
    let mut start = Vec::new();
    fs::File::open(header).and_then(|file| file.take(2).read_to_end(&mut start)).map_err(failed)?;
    if let [0xff, 0xfe] | [0xfe, 0xff] = start[..] {
        return Err(Error::Utf16(header.into()));
    }
    let path = std::path::absolute(header).map_err(failed)?;
    // clang pastes the path into an `#include` line as it is.
    if path.to_string_lossy().contains(['"', '\n', '\r']) {
        return Err(failed(io::Error::other(
            "C cannot include a path with a `\"` or a line break",
        )));
    }
    Ok(path)
}

/// Each probe's value, and the bytes from its marker on, by its number.
///
/// C++ fills an array at run time if its value is no constant, and the letters are then absent.
fn read_probes(object: &[u8]) -> HashMap<u64, (u64, &[u8])> {
    let number = |letters: &[u8]| {
        letters.iter().try_fold(0, |value, letter| {
            (b'a'..=b'p').contains(letter).then(|| value << 4 | u64::from(letter - b'a'))
        })
    };
    let probe = |at| {
        let bytes: &[u8] = &object[at..];
        let letters = bytes.strip_prefix(MARKER)?.get(..32)?;
        Some((number(&letters[..16])?, (number(&letters[16..])?, bytes)))
    };
    (0..object.len()).filter_map(probe).collect()
}
