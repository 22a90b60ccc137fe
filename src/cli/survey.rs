//! `nsalloc survey`, which only the pod of `adopt` runs. What hinders it is a result, and no error.

use std::path::PathBuf;

use super::{Outcome, Result, output};
use crate::{daemon::raise_file_limit, files};

#[derive(clap::Args)]
pub struct Args {
    path: PathBuf,
}

pub fn run(args: &Args) -> Result<Outcome> {
    raise_file_limit();
    output::print(format!("{}\n", serde_json::to_string(&files::survey(&args.path))?).as_bytes())?;
    Ok(Outcome::Good)
}
