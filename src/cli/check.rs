//! `nsalloc check`

use std::{
    io::{self, Write},
    path::PathBuf,
};

use serde::{Deserialize, Serialize};

use super::{
    Outcome, Result, input,
    output::{Output, Report},
    pods::{self, PodFinding},
    view::Pools,
};
use crate::model::{
    ids::IdRange,
    level::Level,
    namespace::Namespace,
    pod_mode::PodMode,
    pods::{PodSpec, template_pointer},
    text::{counted, quoted},
    values::Written,
};

#[derive(clap::Args)]
#[command(after_help = "Example: helm template my-chart | nsalloc check -f -\n\n\
                        Exit status: 0 if every pod would run, 1 if one would be refused, 2 for an error.")]
pub struct Args {
    /// Manifests as JSON or YAML, a folder, or - for standard input
    #[arg(long = "filename", short = 'f', value_name = "FILE", required = true)]
    files: Vec<PathBuf>,
    /// The mode to try. With isolate, it also says what would be replaced
    #[arg(long, value_parser = pods::mode_parser(), default_value = "enforce")]
    mode: PodMode,
    /// The namespace's UID range and groups [default: the first pool's last block]
    #[arg(long, value_name = "START/SIZE")]
    range: Option<IdRange>,
    /// The namespace's level [default: that block's]
    #[arg(long)]
    level: Option<Level>,
    #[command(flatten)]
    pools: Pools,
    #[command(flatten)]
    output: Output,
}

#[derive(Serialize)]
struct Check {
    #[serde(skip)]
    mode: PodMode,
    refused: usize,
    objects: Vec<PodFinding>,
}

impl Report for Check {
    fn write_text(&self, out: &mut impl Write) -> io::Result<()> {
        pods::write_all(&self.objects, out)?;
        writeln!(
            out,
            "{} with pods, {} refused under {}",
            counted(self.objects.len(), "object"),
            self.refused,
            self.mode
        )
    }
}

pub fn run(args: &Args) -> Result<Outcome> {
    let config = args.pools.config(None)?;
    // A block that no chart has written in.
    let block =
        config.geometry.sections().next().map(|section| section.block(section.numbers().end - 1).written);
    let range = args.range.map(|range| range.to_string());
    let given = Written::new(range.clone(), range, args.level.as_ref().map(Level::to_string));
    let namespace = Namespace { written: given.or(&block.unwrap_or_default()), ..Namespace::default() };

    let mut objects = Vec::new();
    for path in &args.files {
        let before = objects.len();
        input::for_each_object(path, |kind, object| {
            let Some(pointer) = template_pointer(kind) else { return Ok(()) };
            // Other API groups use these kinds for objects of another shape.
            if object["apiVersion"].as_str().is_some_and(|version| version.contains('.')) {
                return Ok(());
            }
            let name = object["metadata"]["name"].as_str().unwrap_or_default();
            let blame = |cause: &dyn std::fmt::Display| format!("{kind} {}: {cause}", quoted(name));
            let template =
                object.pointer(pointer).ok_or_else(|| blame(&format_args!("it has no {pointer}")))?;
            let pod = PodSpec::deserialize(template).map_err(|cause| blame(&cause))?;
            // An exemption may be limited to the namespace that the manifest names.
            let named = Namespace {
                name: object["metadata"]["namespace"].as_str().unwrap_or_default().into(),
                ..namespace.clone()
            };
            objects.push(PodFinding::new(kind, name, &pod, &named, &config, args.mode));
            Ok(())
        })?;
        if objects.len() == before {
            return Err(input::blame(path)("it has no pod, and no workload that makes pods").into());
        }
    }
    let refused = objects.iter().filter(|object| !object.faults.is_empty()).count();
    args.output.print(&Check { mode: args.mode, refused, objects })?;
    Ok(Outcome::bad_if(refused > 0))
}
