//! `transom layout` prints the format, and `transom layout check` holds a C header against it.

use std::ffi::OsString;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result};
use transom_check::print::{self, Geometry, Window};
use transom_check::{Check, Names, Report};

use crate::units::{self, Size, count_or_zero};
use crate::write;

const DIFFERENT: u8 = 1;
/// Usage errors have this status too.
const FAILED: u8 = 2;

#[derive(clap::Args)]
#[command(args_conflicts_with_subcommands = true, disable_help_subcommand = true)]
pub struct Args {
    #[command(subcommand)]
    command: Option<Command>,
    /// What to print
    #[arg(long, value_enum, default_value_t = Format::Table)]
    format: Format,
    /// The same as --format json
    #[arg(long, conflicts_with = "format")]
    json: bool,
    #[command(flatten)]
    window: WindowArgs,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    /// Columns, for people
    Table,
    /// One JSON object
    Json,
    /// _Static_assert lines, for C11 or C++11
    Asserts,
    /// A linker-script fragment with symbols for the window
    Linker,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Geometry, for the memory map and the window size")]
#[group(requires = "slot_count")]
struct WindowArgs {
    /// Slots in each region: a power of two
    #[arg(long, value_name = "COUNT", value_parser = count_or_zero::<u32>)]
    #[arg(required_if_eq("format", "linker"))]
    slot_count: Option<u32>,
    /// Bytes in a slot [default: 64, or one line if that is more]
    #[arg(long, value_name = "SIZE", value_parser = size)]
    slot_size: Option<u32>,
    /// Buffers in each region [default: none]
    #[arg(long, value_name = "COUNT", value_parser = count_or_zero::<u32>)]
    #[arg(requires = "buffer_size")]
    buffer_count: Option<u32>,
    /// Bytes in a buffer
    #[arg(long, value_name = "SIZE", value_parser = size, requires = "buffer_count")]
    buffer_size: Option<u32>,
    /// The larger cache line of the two sides [default: 64]
    #[arg(long, value_name = "SIZE", value_parser = size)]
    line: Option<u32>,
    /// The window's address, such as 0x20000000
    #[arg(long, value_name = "ADDRESS", value_parser = units::address)]
    origin: Option<u64>,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Hold a C header against this build, with your compiler. It only compiles
    #[command(after_help = "Exit status: 0 if equal, 1 if different, 2 if it could not check.")]
    Check(CheckArgs),
}

#[derive(clap::Args)]
struct CheckArgs {
    /// The C or C++ header
    header: PathBuf,
    /// The compiler and its options, such as 'arm-none-eabi-gcc -mcpu=cortex-m4' [default: $CC or cc]
    #[arg(long, value_name = "COMMAND")]
    cc: Option<String>,
    /// Add a folder to the include path
    #[arg(short = 'I', long, value_name = "FOLDER")]
    include: Vec<PathBuf>,
    /// Define a macro
    #[arg(short = 'D', long, value_name = "NAME[=VALUE]")]
    define: Vec<OsString>,
    /// What the header's names begin with [default: transom_]
    #[arg(long)]
    prefix: Option<String>,
    /// A map of other names, in lines such as 'Frame = ipc_msg', 'Frame.stamp = seq' or 'Offer = -'
    #[arg(long, value_name = "FILE")]
    names: Option<PathBuf>,
    /// Print the result as JSON
    #[arg(long)]
    json: bool,
}

fn size(text: &str) -> Result<u32, &'static str> {
    let Size(bytes) = text.parse()?;
    bytes.try_into().or(Err("that is more than a region can hold"))
}

pub fn run(args: Args) -> ExitCode {
    let result = match args.command {
        Some(Command::Check(args)) => check(args),
        None => show(if args.json { Format::Json } else { args.format }, args.window),
    };
    result.unwrap_or_else(|error| {
        crate::warn(format_args!("{error:#}"));
        FAILED.into()
    })
}

fn show(format: Format, args: WindowArgs) -> Result<ExitCode> {
    let line = args.line.unwrap_or(64);
    let geometry = args.slot_count.map(|slot_count| Geometry {
        line,
        slot_size: args.slot_size.unwrap_or(line.max(64)),
        slot_count,
        buffer_size: args.buffer_size.unwrap_or(0),
        buffer_count: args.buffer_count.unwrap_or(0),
    });
    let window = geometry.map(|geometry| Window::new(geometry, args.origin)).transpose()?;
    write(&match format {
        Format::Table => print::table(window.as_ref()),
        Format::Json => print::json(window.as_ref()),
        Format::Asserts => print::static_asserts(window.as_ref()),
        Format::Linker => print::linker_script(&window.context("a window needs --slot-count")?),
    })?;
    Ok(ExitCode::SUCCESS)
}

fn check(args: CheckArgs) -> Result<ExitCode> {
    let json = args.json;
    let result = report(args);
    match (&result, json) {
        (Ok(report), false) => write(&format!("{report}\n"))?,
        (Ok(report), true) => write(&(report.to_json() + "\n"))?,
        (Err(error), true) => write(&(error.to_json() + "\n"))?,
        (Err(_), false) => {}
    }
    Ok(if result?.is_equal() { ExitCode::SUCCESS } else { DIFFERENT.into() })
}

fn report(args: CheckArgs) -> Result<Report, transom_check::Error> {
    let mut check = Check::new(args.header);
    check = args.cc.into_iter().fold(check, Check::cc);
    check = args.include.into_iter().fold(check, Check::include);
    check = args.define.into_iter().fold(check, Check::define);
    check = args.prefix.into_iter().fold(check, Check::prefix);
    check.names(args.names.map(Names::read).transpose()?.unwrap_or_default()).run()
}
