//! `nsalloc renumber`, which only the pod of `adopt` runs.

use std::{io::Write, path::PathBuf};

use super::{
    Outcome, Result,
    output::{BAD, ODD},
    walking,
};
use crate::{
    files,
    model::{storage::files::Renumbering, text::counted},
};

#[derive(clap::Args)]
pub struct Args {
    path: PathBuf,
    #[arg(required = true)]
    renumbering: Vec<String>,
}

pub fn run(args: &Args) -> Result<Outcome> {
    let (tree, renumbering) = (walking::open(&args.path)?, Renumbering::from_args(&args.renumbering)?);
    if tree.identity()? != renumbering.identity {
        return Err("this is not the tree that was read before, so nothing is changed".into());
    }
    let new_ids = |ids| renumbering.table.apply(ids);
    let first_pass = files::first_pass(&tree, &new_ids);
    walking::check_complete(&first_pass.gaps)?;
    if let Some(ids) = renumbering.unseen(tree.top_folder().ids, &first_pass.by_ids) {
        return Err(format!("it had no file of {ids} when it was read, so nothing is changed").into());
    }

    // Before the pass too, since a kill could otherwise leave it with the spare IDs that the table has for it.
    let set_top_folder = || files::change_top_folder(&tree, |_| renumbering.top_to);
    set_top_folder()?;
    let (changes, gaps) = first_pass.apply();
    set_top_folder()?;

    let mut out = anstream::stdout();
    walking::write_findings(&mut out, BAD, "left", &changes.hard_linked)?;
    walking::write_findings(&mut out, ODD, "set-ID bit cleared", &changes.lost_set_id)?;
    walking::write_gaps(&mut out, &gaps)?;
    writeln!(out, "Changed {}.", counted(changes.changed, "file"))?;
    walking::check_complete(&gaps)?;
    Ok(Outcome::bad_if(changes.hard_linked.count > 0))
}
