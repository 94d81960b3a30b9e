//! Starts the processes of each stage, with the peers' settings.

use std::env;
use std::fs::{self, File};
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use clap::ValueEnum;
use transom_bench::team::{self, Cpus, Team};

use crate::options::{Args, Stage, beside};
use crate::questions::{Peer, Question};

/// The peers' settings, where their defaults are not their best.
const SETTINGS: [(&str, &str); 10] = [
    ("UCX_TLS", "posix,cma"),
    ("UCX_WARN_UNUSED_ENV_VARS", "n"),
    ("OMPI_MCA_pml", "ob1"),
    ("OMPI_MCA_btl", "self,sm"),
    ("OMPI_MCA_accelerator", "null"),
    ("OMPI_MCA_coll", "^ucc"),
    ("OMPI_MCA_osc", "^ucx"),
    ("OMPI_MCA_btl_sm_eager_limit", "16448"),
    ("OMPI_MCA_mpi_yield_when_idle", "0"),
    ("FI_PROVIDER", "shm"),
];

/// On fresh data, two copies in a pipeline can beat the kernel's one.
const NO_KERNEL_COPY: [(&str, &str); 4] = [
    ("UCX_TLS", "posix"),
    ("UCX_RNDV_THRESH", "inf"),
    ("OMPI_MCA_smsc", "^cma"),
    ("FI_SHM_DISABLE_CMA", "1"),
];

fn cpus(args: &Args, stage: Stage) -> Result<Vec<usize>> {
    let Cpus(mut cpus) = Cpus::choose(args.cpus.clone())?;
    cpus.truncate(if stage == Stage::Cores { cpus.len() } else { 2 });
    Ok(cpus)
}

/// The samples' first line: the processor, and how many of its cores take part.
fn machine(args: &Args) -> Result<String> {
    let info = fs::read_to_string("/proc/cpuinfo")?;
    let field = |name| {
        let fields = info.lines().filter_map(|line| line.split_once(':'));
        fields.into_iter().find(|(key, _)| key.trim() == name).map_or("unknown", |it| it.1.trim())
    };
    let [name, family, model] = ["model name", "cpu family", "model"].map(field);
    let guest = if info.contains(" hypervisor") { ", in a virtual machine" } else { "" };
    let cores = cpus(args, Stage::Cores)?.len();
    Ok(format!("{cores} cores of an {name} (family {family}, model {model}){guest}\n"))
}

pub fn stages(args: &Args, questions: &[Question], samples: &Path) -> Result<()> {
    if !args.add || !samples.exists() {
        fs::write(samples, machine(args)?).with_context(|| format!("cannot write {samples:?}"))?;
    }
    let start = Instant::now();
    for &stage in Stage::value_variants() {
        let rows = stage.rows(questions);
        if rows.is_empty() {
            continue;
        }
        let (program, meeting) =
            (env::current_exe()?, tempfile::NamedTempFile::new_in("/dev/shm")?);
        let has_mpi = rows.iter().flat_map(|it| &it.2).any(|who| who.peer() == Some(Peer::Mpi));
        let mut command =
            Command::new(if has_mpi { beside("peers/bin/mpirun")? } else { program.clone() });
        if has_mpi {
            // It has to be told where it lies, in case it has been moved.
            let prefix = beside("peers")?.canonicalize().context("Open MPI is not installed")?;
            command.envs(["OPAL_PREFIX", "PRTE_PREFIX", "PMIX_PREFIX"].map(|name| (name, &prefix)));
            command.args(["--allow-run-as-root", "--oversubscribe", "--bind-to", "none", "-n"]);
            command.arg(cpus(args, stage)?.len().to_string()).arg(program);
            command.arg("--meeting").arg(meeting.path());
        }
        let name = format!("{stage:?}").to_lowercase();
        command.args(env::args_os().skip(1)).args(["--stage", &name]).envs(SETTINGS);
        if stage == Stage::Copies {
            command.envs(NO_KERNEL_COPY);
        }
        let status = command.stdin(Stdio::null()).status().context("cannot start the processes")?;
        ensure!(status.success(), "the stage `{name}` failed ({status})");
        eprintln!("The stage `{name}` has ended, after {} s in all.", start.elapsed().as_secs());
    }
    Ok(())
}

/// Runs `work` in one process of a stage.
pub fn take_part(args: &Args, stage: Stage, work: impl FnOnce(&Team) -> Result<()>) -> Result<()> {
    let cpus = cpus(args, stage)?;
    let Some(meeting) = &args.meeting else { return Team::run(&cpus, work) };
    let rank = env::var("OMPI_COMM_WORLD_RANK").context("mpirun gave no rank")?.parse()?;
    let team = Team::join(File::options().read(true).write(true).open(meeting)?, rank, &cpus)?;
    work(&team)?;
    team.meet(team::doze);
    Ok(())
}
