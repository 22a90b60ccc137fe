//! nsalloc gives every Kubernetes namespace its own block of UIDs and its own SELinux MCS level.

mod admission;
mod cli;
mod cluster;
mod controller;
mod model;
mod telemetry;

fn main() -> std::process::ExitCode {
    cli::main()
}
