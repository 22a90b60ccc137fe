//! The command line: one file per command.

mod connect;
mod list;
mod run;
mod table;

use std::{io::ErrorKind, process::ExitCode};

use clap::{Parser, Subcommand};
use connect::Connection;

/// Commands only print their errors, so any kind will do.
type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;

const EXIT_ERROR: u8 = 2;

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
    /// Run the allocator
    Run(run::Args),
    /// Show each namespace with its pool, range and level
    List,
}

async fn dispatch(Cli { command, connection }: Cli) -> Result<ExitCode> {
    match command {
        Command::Run(args) => Box::pin(run::run(args, &connection)).await?,
        Command::List => list::run(&connection).await?,
    }
    Ok(ExitCode::SUCCESS)
}

pub fn main() -> ExitCode {
    let cli = Cli::parse();
    // The work is all waiting on the network. One thread keeps up, and spares the wake-ups between threads.
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
    match runtime.map_err(Into::into).and_then(|runtime| runtime.block_on(dispatch(cli))) {
        Ok(code) => code,
        Err(error) if error.downcast_ref().map(std::io::Error::kind) == Some(ErrorKind::BrokenPipe) => {
            ExitCode::SUCCESS
        }
        Err(error) => {
            eprintln!("error: {error}");
            ExitCode::from(EXIT_ERROR)
        }
    }
}
