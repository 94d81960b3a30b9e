//! One check, from its options to its report.

use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};

use transom_layout::describe::{CONSTANTS, RECORDS};

use crate::compare::{self, Finding};
use crate::compiler::Compiler;
use crate::measure::{self, Member};
use crate::names::{self, Names, Spelling};
use crate::{Constant, Difference, Error, Field, Problem, Record, Report};

/// A header, how to compile it, and what to hold it against.
#[derive(Clone, Debug)]
#[must_use = "nothing is checked until `run`"]
pub struct Check {
    header: PathBuf,
    command: Option<String>,
    options: Vec<OsString>,
    names: Names,
    prefix: Option<String>,
    /// `None` for Transom's format.
    against: Option<(Vec<Record>, Vec<Constant>)>,
}

impl Check {
    /// A check of this header against Transom's format, with the compiler in `$CC`, or else `cc`.
    pub fn new(header: impl Into<PathBuf>) -> Self {
        let (header, options, names) = (header.into(), Vec::new(), Names::default());
        Self { header, command: None, options, names, prefix: None, against: None }
    }

    /// Sets the compiler and its options. The words are split as by a shell, but no shell runs.
    pub fn cc(mut self, command: impl Into<String>) -> Self {
        self.command = Some(command.into());
        self
    }

    /// Adds a folder to the include path.
    pub fn include(mut self, folder: impl AsRef<Path>) -> Self {
        self.options.extend(["-I".into(), Path::new(".").join(folder).into()]);
        self
    }

    /// Defines a macro: `NAME` or `NAME=VALUE`.
    pub fn define(mut self, definition: impl AsRef<OsStr>) -> Self {
        self.options.extend(["-D".into(), definition.as_ref().into()]);
        self
    }

    /// Sets what the header's names begin with. With `ipc_`, `BufferRef` is `ipc_buffer_ref` and
    /// `MAGIC` is `IPC_MAGIC`. The default is `transom_` for the format, and nothing otherwise.
    pub fn prefix(mut self, prefix: impl Into<String>) -> Self {
        self.prefix = Some(prefix.into());
        self
    }

    /// Sets the names that the prefix does not give.
    pub fn names(mut self, names: Names) -> Self {
        self.names = names;
        self
    }

    /// Checks these records and constants instead of the format's.
    ///
    /// Their numbers are those of the program that calls this. For a build script, that is the host.
    pub fn against(mut self, records: &[Record], constants: &[Constant]) -> Self {
        self.against = Some((records.into(), constants.into()));
        self
    }

    /// Compiles the header and compares. A header that differs gives a [`Report`], not an error.
    pub fn run(&self) -> Result<Report, Error> {
        let (records, constants, prefix) = match &self.against {
            Some((records, constants)) => (&records[..], &constants[..], ""),
            None => (RECORDS, CONSTANTS, names::PREFIX),
        };
        let prefix = self.prefix.as_deref().unwrap_or(prefix);
        let spelling = Spelling::new(&self.names, prefix, records, constants)?;
        let from_environment = || std::env::var("CC").ok().filter(|cc| !cc.is_empty());
        let command = self.command.clone().or_else(from_environment).unwrap_or("cc".into());
        let compiler = Compiler::new(&command, &self.options, &self.header)?;

        let mut run = Run { compiler, spelling, records, report: Report::default() };
        if measure::is_big_endian(&run.compiler)? {
            run.note("byte order", "byte order", [(Problem::ByteOrder, None, None)]);
        }
        let twins = run.find_twins(&self.header)?;
        run.compare_records(twins)?;
        run.compare_constants(constants)?;
        Ok(run.report)
    }
}

/// A C type that must be laid out as a record is.
struct Twin<'a> {
    record: &'a Record,
    c_type: String,
    name: String,
    rust_name: String,
}

struct Run<'a> {
    compiler: Compiler,
    spelling: Spelling<'a>,
    records: &'a [Record],
    report: Report,
}

impl<'a> Run<'a> {
    fn note(&mut self, name: &str, rust_name: &str, findings: impl IntoIterator<Item = Finding>) {
        self.report.differences.extend(findings.into_iter().map(|(problem, expected, found)| {
            Difference { name: name.into(), rust_name: rust_name.into(), problem, expected, found }
        }));
    }

    /// The fields that are not left out, with their names in C.
    fn fields(&self, record: &Record) -> Vec<(&'static Field, String)> {
        let named = |field| Some((field, self.spelling.field(record, field)?));
        record.fields.iter().filter_map(named).collect()
    }

    fn find_twins(&mut self, header: &Path) -> Result<Vec<Twin<'a>>, Error> {
        let mut wanted = Vec::new();
        for record in self.records {
            let Some(types) = self.spelling.record(record) else {
                self.report.left_out.push(record.name.into());
                continue;
            };
            for field in record.fields.iter().filter(|field| names::array_of(field).is_none()) {
                match self.spelling.field(record, field) {
                    Some(_) => self.report.fields += 1,
                    None => self.report.left_out.push(format!("{}.{}", record.name, field.name)),
                }
            }
            wanted.push((record, types));
        }
        self.report.records = wanted.len();

        let lists: Vec<_> = wanted.iter().map(|(_, types)| &types[..]).collect();
        let mut twins = Vec::new();
        for ((record, types), found) in wanted.iter().zip(measure::types(&self.compiler, &lists)?) {
            let (name, rust_name) = (names::shown(found.unwrap_or(&types[0])), record.name.into());
            match found {
                Some(c_type) => twins.push(Twin { record, c_type: c_type.into(), name, rust_name }),
                None => self.note(&name, record.name, [compare::MISSING]),
            }
        }
        match lists.first() {
            None => Err(Error::NothingToCheck),
            Some(tried) if twins.is_empty() => Err(Error::NoRecords(header.into(), tried.to_vec())),
            Some(_) => Ok(twins),
        }
    }

    /// A record inside another need not have the C type of its twin, so each round goes one level
    /// deeper.
    fn compare_records(&mut self, mut twins: Vec<Twin<'a>>) -> Result<(), Error> {
        let mut compared = Vec::new();
        while !twins.is_empty() {
            let fields: Vec<_> = twins.iter().map(|twin| self.fields(twin.record)).collect();
            let members = fields.iter().map(Vec::as_slice);
            let types: Vec<_> = twins.iter().map(|twin| &*twin.c_type).zip(members).collect();
            let shapes = measure::shapes(&self.compiler, &types)?;

            for ((twin, fields), shape) in std::mem::take(&mut twins).iter().zip(fields).zip(shapes)
            {
                let Some(shape) = shape else {
                    self.note(&twin.name, &twin.rust_name, [compare::MISSING]);
                    continue;
                };
                if compared.iter().any(|(record, seen)| (*record, seen) == (twin.record, &shape)) {
                    continue;
                }
                self.note(&twin.name, &twin.rust_name, compare::record(twin.record, &shape));
                for ((field, c_name), &member) in fields.iter().zip(&shape.members) {
                    let name = format!("{}.{c_name}", twin.name);
                    let rust_name = format!("{}.{}", twin.rust_name, field.name);
                    self.note(
                        &name,
                        &rust_name,
                        compare::field(twin.record, field, &shape, member),
                    );
                    if let (Some(record), Member::At { .. }) = (self.inner_record(field), member) {
                        let c_type = measure::type_of_member(&twin.c_type, c_name);
                        twins.push(Twin { record, c_type, name, rust_name });
                    }
                }
                compared.push((twin.record, shape));
            }
        }
        Ok(())
    }

    fn inner_record(&self, field: &Field) -> Option<&'a Record> {
        let record = self.records.iter().find(|record| record.type_id == field.type_id)?;
        self.spelling.record(record).map(|_| record)
    }

    fn compare_constants(&mut self, constants: &[Constant]) -> Result<(), Error> {
        let mut wanted = Vec::new();
        for constant in constants {
            match self.spelling.constant(constant) {
                Some(name) => wanted.push((constant, name)),
                None => self.report.left_out.push(constant.name.into()),
            }
        }
        self.report.constants = wanted.len();
        let names: Vec<_> = wanted.iter().map(|(_, name)| name.as_str()).collect();
        for ((constant, name), value) in
            wanted.iter().zip(measure::constants(&self.compiler, &names)?)
        {
            self.note(name, constant.name, compare::constant(constant, value));
        }
        Ok(())
    }
}
