//! Logs go to standard error. `RUST_LOG` sets their level.

use tracing_subscriber::EnvFilter;

#[derive(Debug, Clone, Copy, clap::ValueEnum)]
pub enum LogFormat {
    Text,
    Json,
}

pub fn init(format: LogFormat) {
    // nsalloc reports kube's errors itself, with what it was doing at the time.
    let filter = EnvFilter::try_from_default_env().unwrap_or_else(|_| EnvFilter::new("nsalloc=info"));
    let logs =
        tracing_subscriber::fmt().with_env_filter(filter).with_target(false).with_writer(std::io::stderr);
    match format {
        LogFormat::Text => {
            logs.with_ansi(anstream::stderr().current_choice() != anstream::ColorChoice::Never).init();
        }
        LogFormat::Json => logs.json().flatten_event(true).init(),
    }
}
