//! One tenant's move: what is read for it, and its way through the transaction.

use std::time::Duration;

use kube::Client;

use super::{
    report::{MoveResult, TenantMove},
    steps::{Failure, Reading},
};
use crate::{
    cli::{Result, view::View},
    k8s::{
        move_record::MoveRecordStore,
        volumes::Volumes,
        workloads::{Workloads, own_deployment, own_image},
    },
    model::{
        allocation::volumes::VolumeMark,
        config::Config,
        pods::Tenant,
        reports::doctor::installation::default_mode,
        storage::adoption::{
            Ending, Goal, Labelling, MoveObstacle, MovePlan, MoveStep, MoveWarning, MovingTenant, Next,
            Position, Wishes,
        },
        text::joined,
        values::{namespace::Namespace, pod_mode::PodMode},
    },
};

/// What is the same for every tenant of a run.
pub struct Setting {
    pub client: Client,
    pub home: String,
    pub image: String,
    pub default_mode: PodMode,
    pub wishes: Wishes,
    pub timeout: Duration,
}

impl Setting {
    pub async fn read(client: &Client, home: &str, wishes: Wishes, timeout: Duration) -> Result<Self> {
        let deployment = own_deployment(client, home).await?;
        let (default_mode, image) = (default_mode(&deployment), own_image(deployment));
        Ok(Self { client: client.clone(), home: home.into(), image, default_mode, wishes, timeout })
    }
}

pub struct Adoption<'a> {
    pub setting: &'a Setting,
    pub namespace: &'a Namespace,
    config: &'a Config,
    pub workloads: Workloads,
    records: MoveRecordStore,
    pub moving: MovingTenant<'a>,
    pub plan: MovePlan,
    /// What the step `Read` has found, for the step `Change`.
    pub readings: Vec<Reading>,
    /// What a rollback has not restored.
    pub caveats: Vec<MoveWarning>,
}

impl<'a> Adoption<'a> {
    /// It changes nothing.
    pub async fn plan(namespace: &'a Namespace, view: &'a View, setting: &'a Setting) -> Result<Self> {
        let tenant = Tenant::new(namespace, &view.config)?;
        let now =
            Labelling { mode: namespace.mode(setting.default_mode)?, has_label: namespace.pods.is_some() };
        let workloads = Workloads::new(&setting.client, &namespace.name);
        let records = MoveRecordStore::new(&setting.client, &setting.home, namespace);
        let inventory = workloads.inventory().await?;

        let holdings = view.namespaces.iter().cloned().collect();
        let (wishes, record) = (&setting.wishes, records.read().await?);
        let moving = MovingTenant::new(tenant, now, wishes, record, &holdings, &inventory)?;
        let plan = MovePlan::new(&inventory, &moving);
        let config = &view.config;
        let mut adoption = Self {
            setting,
            namespace,
            config,
            workloads,
            records,
            moving,
            plan,
            readings: Vec::new(),
            caveats: Vec::new(),
        };
        if Position::first(&adoption.moving.journal) == Position::Forward(MoveStep::Stop) {
            let found = adoption.rehearse(&inventory).await?;
            adoption.plan.obstacles.extend(found);
        }
        Ok(adoption)
    }

    /// An obstacle goes into `report`, and any other failure is the error.
    pub async fn carry_out(mut self, report: &mut TenantMove) -> Result<()> {
        match self.needs_nothing().await {
            Ok(false) => {}
            Ok(true) => {
                report.conclude(MoveResult::NothingToDo);
                return Ok(());
            }
            Err(failure) => return self.conclude(Ending::AsItWas, vec![failure], report),
        }
        self.save_journal().await?;

        let (mut position, mut failures) = (Position::first(&self.moving.journal), Vec::new());
        let ending = loop {
            let next = match self.take(position).await {
                Ok(()) => position.after_success(),
                Err(failure) => {
                    eprintln!("  failed: {failure}");
                    failures.push(failure);
                    position.after_failure(&self.moving.journal, self.moving.wishes.no_rollback)
                }
            };
            match next {
                Next::Take(following) => position = following,
                Next::End(ending) => break ending,
            }
        };
        failures.extend(self.close_journal(ending).await.err().map(Failure::from));
        self.conclude(ending, failures, report)
    }

    pub async fn save_journal(&self) -> Result<()> {
        Ok(self.records.write(Some(&self.moving.journal.unfinished())).await?)
    }

    async fn close_journal(&self, ending: Ending) -> Result<()> {
        let journal = &self.moving.journal;
        if ending == Ending::Unfinished {
            return Ok(());
        }
        self.tidy_workloads().await?;
        // Only now, when no rollback can give their files an earlier range again.
        if ending == Ending::Moved && journal.run.goal == Goal::Isolate {
            let mark = VolumeMark::new(
                &self.namespace.name,
                &self.namespace.written.values(),
                &self.config.geometry,
            );
            for claim in
                self.plan.claims.iter().filter(|claim| journal.run.volumes.contains_key(&claim.volume))
            {
                Volumes::new(&self.setting.client).mark(&claim.volume, None, &mark).await?;
            }
        }
        Ok(self.records.write(journal.finished(ending == Ending::Moved).as_ref()).await?)
    }

    fn conclude(&self, ending: Ending, failures: Vec<Failure>, report: &mut TenantMove) -> Result<()> {
        if let (Ending::AsItWas, [Failure::Obstacles(obstacles)]) = (ending, failures.as_slice())
            && !obstacles.iter().any(MoveObstacle::is_failure)
        {
            report.block(obstacles.clone());
            return Ok(());
        }
        let (result, state) = match ending {
            Ending::Moved => (
                MoveResult::Moved,
                "Its files and its label are moved, and its workloads are started.".into(),
            ),
            Ending::AsItWas => (
                MoveResult::RolledBack,
                "It is not moved, and has the label and the replicas that it had.".into(),
            ),
            Ending::Unfinished => (MoveResult::Unfinished, self.ways_on(&failures)),
        };
        report.conclude(result);
        if failures.is_empty() {
            return Ok(());
        }
        let mut lines = vec![joined(failures, "\nThen: "), state];
        lines.extend(self.caveats.iter().map(|caveat| format!("Not restored: {caveat}")));
        Err(lines.join("\n").into())
    }

    fn ways_on(&self, failures: &[Failure]) -> String {
        let (finish, undo) =
            (self.moving.wishes.command(&self.namespace.name), self.moving.command_to_undo());
        // The same command would meet the same obstacle.
        if matches!(failures.last(), Some(Failure::Obstacles(_))) {
            return format!("Its workloads are stopped. Go on as it says above, or undo with `{undo}`.");
        }
        format!("Its workloads may be stopped. Finish with `{finish}`, or undo with `{undo}`.")
    }
}
