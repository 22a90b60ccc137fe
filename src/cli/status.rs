//! `nsalloc status`

use std::io::{self, Write};

use super::{
    Outcome, Result,
    connect::{Connection, Pools},
    output::{BAD, GOOD, ODD, Output, Report},
    table,
};
use crate::{
    k8s::Part,
    model::{
        assess::status::{PoolStatus, Status, status},
        text::{counted, escaped},
    },
};

const BAR_WIDTH: u64 = 20;
const MOST_WAITING_SHOWN: usize = 20;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    pools: Pools,
    #[command(flatten)]
    output: Output,
}

impl PoolStatus {
    /// `#` taken, `~` resting, `.` free.
    fn bar(&self) -> String {
        if self.closed {
            return "closed".into();
        }
        let usable = (self.taken + self.resting + self.free).max(1);
        let [taken, used] =
            [self.taken, self.taken + self.resting].map(|count| (count * BAR_WIDTH).div_ceil(usable));
        let cells =
            (0..taken).map(|_| '#').chain((taken..used).map(|_| '~')).chain((used..BAR_WIDTH).map(|_| '.'));
        format!("[{}] {:>3}%", cells.collect::<String>(), (self.taken + self.resting) * 100 / usable)
    }
}

impl Report for Status {
    fn write_text(&self, out: &mut impl Write) -> io::Result<()> {
        let trouble = self.trouble.as_deref().unwrap_or_default();
        if self.installed {
            match (&self.leader, &self.leader_unknown) {
                (Some(leader), _) => writeln!(out, "Leader:         {}", escaped(leader))?,
                (None, Some(cause)) => writeln!(out, "Leader:         {ODD}unknown{ODD:#}: {cause}")?,
                (None, None) => writeln!(out, "Leader:         {BAD}none{BAD:#}")?,
            }
            match self.config_in_force {
                Some(true) => writeln!(out, "Configuration:  {GOOD}in force{GOOD:#}")?,
                Some(false) => writeln!(out, "Configuration:  {BAD}not in force{BAD:#}: {trouble}")?,
                None => writeln!(out, "Configuration:  {ODD}unknown{ODD:#}: {trouble}")?,
            }
        } else {
            writeln!(out, "{ODD}{trouble}{ODD:#}")?;
        }
        writeln!(out, "Namespaces:     {}\n", self.namespaces)?;

        let rows = self.pools.iter().map(|pool| {
            let [taken, resting, free] = [pool.taken, pool.resting, pool.free].map(|count| count.to_string());
            [
                pool.name.clone(),
                pool.uid_range.clone(),
                pool.bar(),
                taken,
                resting,
                free,
                pool.next_free.clone().unwrap_or_default(),
            ]
        });
        table::write(out, ["POOL", "UID RANGE", "USED", "TAKEN", "RESTING", "FREE", "NEXT FREE"], rows)?;
        if !self.waiting.is_empty() {
            writeln!(out)?;
            let rows = self
                .waiting
                .iter()
                .take(MOST_WAITING_SHOWN)
                .map(|each| [each.name.clone(), each.why.clone()]);
            table::write(out, ["WAITING", "WHY"], rows)?;
            if self.waiting.len() > MOST_WAITING_SHOWN {
                writeln!(out, "... and {} more; -o json lists all", self.waiting.len() - MOST_WAITING_SHOWN)?;
            }
        }
        for pool in self.pools.iter().filter(|pool| pool.held_by_volumes > 0) {
            let blocks = counted(pool.held_by_volumes, "block");
            writeln!(
                out,
                "\n{ODD}Volumes hold {blocks} of pool {}{ODD:#}; `nsalloc audit` lists them",
                pool.name
            )?;
        }
        if self.problems > 0 {
            writeln!(
                out,
                "\n{BAD}{} with a conflict or a bad value{BAD:#}; run `nsalloc audit`",
                counted(self.problems, "namespace")
            )?;
        }
        Ok(())
    }
}

pub async fn run(args: Args, connection: &Connection) -> Result<Outcome> {
    let (reader, cluster) = connection.read(&[Part::Installation, Part::Volumes], &args.pools).await?;
    args.output.print(&status(&cluster, &reader.write_failures().await)?)?;
    Ok(Outcome::Good)
}
