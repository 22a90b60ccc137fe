//! The command line: one file per command. Only here is an error plain text, since it is only printed.

mod adopt;
mod audit;
mod check;
#[cfg(target_os = "linux")]
mod chown;
mod config;
mod connect;
mod doctor;
mod explain;
mod input;
mod list;
#[cfg(target_os = "linux")]
mod look;
mod output;
mod pods;
mod reassign;
#[cfg(target_os = "linux")]
mod renumber;
mod run;
#[cfg(target_os = "linux")]
mod scan;
mod status;
#[cfg(target_os = "linux")]
mod survey;
mod table;
mod tenants;
#[cfg(target_os = "linux")]
mod walking;
mod whois;

use std::{path::Path, process::ExitCode};

use clap::{CommandFactory, FromArgMatches, Parser, Subcommand, parser::ValueSource};
use connect::Connection;

/// Commands only print their errors, so any kind will do.
type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;

/// How a command that did its work ends. An error ends with 2.
#[derive(Clone, Copy)]
enum Outcome {
    Good = 0,
    Bad = 1,
}

impl Outcome {
    fn bad_if(is_bad: bool) -> Self {
        if is_bad { Self::Bad } else { Self::Good }
    }
}

/// Gives every Kubernetes namespace its own block of UIDs and its own SELinux level
#[derive(Parser)]
#[command(version, max_term_width = 110)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    connection: Connection,
}

#[derive(Subcommand)]
enum Command {
    /// Show how full the pools are, who leads, and who waits
    Status(status::Args),
    /// Check that the installation works, and that the cluster suits it
    Doctor(doctor::Args),
    /// Show which namespaces are protected now, and what the others need
    Tenants(tenants::Args),
    /// Show who a pod's containers run as, and why they fail or do not start
    Explain(explain::Args),
    /// Show each namespace with its pool, range and level
    List(list::Args),
    /// Show which namespace holds a UID, a group or a level
    Whois(whois::Args),
    /// Find overlaps and bad values, in the cluster or in dumps
    Audit(audit::Args),
    /// Try the pod rules on manifests, with no cluster
    Check(check::Args),
    /// Work with a configuration file
    #[command(subcommand)]
    Config(config::Command),
    /// Change a namespace's values on purpose, for instance to end a conflict
    Reassign(reassign::Args),
    /// Move running tenants to isolate or contain, with the files in their volumes, or back
    Adopt(adopt::Args),
    /// Show whose files are in a folder, and which of them other tenants can reach
    #[cfg(target_os = "linux")]
    Scan(scan::Args),
    /// Give the files in a folder to a tenant
    #[cfg(target_os = "linux")]
    Chown(chown::Args),
    #[cfg(target_os = "linux")]
    #[command(hide = true)]
    Survey(survey::Args),
    #[cfg(target_os = "linux")]
    #[command(hide = true)]
    Renumber(renumber::Args),
    #[cfg(target_os = "linux")]
    #[command(hide = true)]
    Look(look::Args),
    /// Run the allocator
    Run(run::Args),
    /// Print a completion script for a shell
    Completions { shell: clap_complete::Shell },
}

async fn dispatch(Cli { command, connection }: Cli) -> Result<Outcome> {
    match command {
        Command::Status(args) => status::run(args, &connection).await,
        Command::Doctor(args) => doctor::run(args, &connection).await,
        Command::Tenants(args) => tenants::run(args, &connection).await,
        Command::Explain(args) => explain::run(args, &connection).await,
        Command::List(args) => list::run(args, &connection).await,
        Command::Whois(args) => whois::run(args, &connection).await,
        Command::Audit(args) => audit::run(args, &connection).await,
        Command::Check(args) => check::run(&args),
        Command::Config(command) => config::run(command, &connection).await,
        Command::Reassign(args) => reassign::run(args, &connection).await,
        Command::Adopt(args) => adopt::run(args, &connection).await,
        #[cfg(target_os = "linux")]
        Command::Scan(args) => scan::run(args, &connection).await,
        #[cfg(target_os = "linux")]
        Command::Chown(args) => chown::run(args, &connection).await,
        #[cfg(target_os = "linux")]
        Command::Survey(args) => survey::run(&args),
        #[cfg(target_os = "linux")]
        Command::Renumber(args) => renumber::run(&args),
        #[cfg(target_os = "linux")]
        Command::Look(args) => look::run(&args),
        Command::Run(args) => run::run(args, &connection).await,
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "nsalloc", &mut script);
            output::print(&script)?;
            Ok(Outcome::Good)
        }
    }
}

fn parse() -> Cli {
    let program = std::env::args_os().next().unwrap_or_default();
    let is_plugin = Path::new(&program).file_stem().is_some_and(|name| name == "kubectl-nsalloc");
    let command = Cli::command().bin_name(if is_plugin { "kubectl nsalloc" } else { "nsalloc" });
    let matches = command.get_matches();
    let mut cli = Cli::from_arg_matches(&matches).unwrap_or_else(|error| error.exit());
    cli.connection.is_namespace_given = matches.value_source("namespace") == Some(ValueSource::CommandLine);
    cli
}

/// Runs the command that the process was given.
#[must_use]
pub fn main() -> ExitCode {
    let cli = parse();
    // One thread keeps up, since the work is all waiting on the network.
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
    match runtime.map_err(Into::into).and_then(|runtime| runtime.block_on(dispatch(cli))) {
        Ok(outcome) => ExitCode::from(outcome as u8),
        Err(error) => {
            eprintln!("error: {error}");
            ExitCode::from(2)
        }
    }
}
