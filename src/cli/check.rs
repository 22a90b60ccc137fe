//! `nsalloc check`

use std::{
    io::{self, Write},
    path::PathBuf,
};

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{
    Outcome, Result,
    input::{self, Found, FromObject},
    output::{Output, Report},
    pods::{self, Place, PodFinding},
    view::Pools,
};
use crate::model::{
    config::Config,
    ids::IdRange,
    level::Level,
    namespace::Namespace,
    pod_mode::PodMode,
    pods::{ClaimTemplate, FoundPod, PodSpec, find_pods, template_pointer},
    text::{counted, quoted},
    values::Written,
};

#[derive(clap::Args)]
#[command(after_help = "Example: helm template my-chart | nsalloc check -f -\n\n\
                        Exit status: 0 if every pod would run, 1 if one would be refused, 2 for an error.")]
pub struct Args {
    /// Manifests as JSON or YAML, a folder, an archive, or - for standard input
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

/// An object that has something to judge.
struct Manifest {
    kind: String,
    name: String,
    namespace: String,
    pods: Vec<FoundPod>,
}

impl FromObject for Manifest {
    fn reads(_: &str) -> bool {
        true
    }

    fn pick(kind: &str, object: &Value) -> std::result::Result<Option<Self>, String> {
        let [name, namespace] =
            ["name", "namespace"].map(|key| object["metadata"][key].as_str().unwrap_or_default().to_owned());
        // Other API groups use these kinds for objects of another shape.
        let is_built_in = !object["apiVersion"].as_str().is_some_and(|version| version.contains('.'));
        let pods = match template_pointer(kind).filter(|_| is_built_in) {
            Some(pointer) => {
                let blame = |cause: &dyn std::fmt::Display| format!("{kind} {}: {cause}", quoted(&name));
                let template =
                    object.pointer(pointer).ok_or_else(|| blame(&format_args!("it has no {pointer}")))?;
                let mut pod = PodSpec::deserialize(template).map_err(|cause| blame(&cause))?;
                pod.add_claim_templates(&ClaimTemplate::all_in(&object["spec"]));
                vec![FoundPod { path: pointer[1..].replace('/', "."), pod: Ok(pod) }]
            }
            None => find_pods(object),
        };
        Ok(if pods.is_empty() { None } else { Some(Self { kind: kind.into(), name, namespace, pods }) })
    }
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Check {
    #[serde(skip)]
    mode: PodMode,
    read: usize,
    with_pods: usize,
    refused: usize,
    /// One for each place in an object.
    objects: Vec<PodFinding>,
}

impl Check {
    fn add(&mut self, manifest: Manifest, file: &str, namespace: &Namespace, config: &Config) {
        let mut is_refused = false;
        for FoundPod { path, pod } in manifest.pods {
            let (kind, name) = (&manifest.kind, &manifest.name);
            let mut finding = match pod {
                Ok(pod) => PodFinding::new(kind, name, &pod, namespace, config, self.mode),
                Err(cause) => PodFinding::unreadable(kind, name, &cause),
            };
            finding.place = Some(Place { file: file.into(), path });
            is_refused |= !finding.faults.is_empty();
            self.objects.push(finding);
        }
        self.with_pods += 1;
        self.refused += usize::from(is_refused);
    }
}

impl Report for Check {
    fn write_text(&self, out: &mut impl Write) -> io::Result<()> {
        let Self { mode, read, with_pods, refused, objects } = self;
        pods::write_all(objects, out)?;
        writeln!(
            out,
            "{} read, {with_pods} with pods, {refused} refused under {mode}",
            counted(read, "object")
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

    let mut check = Check { mode: args.mode, read: 0, with_pods: 0, refused: 0, objects: Vec::new() };
    for path in &args.files {
        let before = check.with_pods;
        input::for_each_found(
            path,
            |_| true,
            |file, found: Found<Manifest>| {
                check.read += found.objects;
                for manifest in found.wanted {
                    // An exemption may be limited to the namespace that the manifest names.
                    let named = Namespace { name: manifest.namespace.as_str().into(), ..namespace.clone() };
                    check.add(manifest, &input::name(file), &named, &config);
                }
                Ok(())
            },
        )?;
        if check.with_pods == before {
            return Err(input::blame(path)("it has no pod, and no workload that makes pods").into());
        }
    }
    args.output.print(&check)?;
    Ok(Outcome::bad_if(check.refused > 0))
}
