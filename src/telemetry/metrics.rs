//! The metrics. Gauges of state are computed when they are scraped, so they cannot drift.

use std::{collections::BTreeMap, fmt::Display, ops::Deref, sync::Arc, time::Duration};

use prometheus::{
    Gauge, GaugeVec, Histogram, HistogramOpts, HistogramVec, IntCounter, IntCounterVec, IntGauge, Opts,
    Registry, TextEncoder, core::Collector,
};

use crate::model::{
    allocation::{
        ledger::{Ledger, Share},
        problem::Problem,
        volume_holds::VolumeHolds,
    },
    values::pod_mode::PodMode,
};

#[derive(Debug, Clone, Copy)]
pub enum Category {
    Watch,
    Ledger,
    Write,
    Sweep,
    Lease,
    Event,
    Config,
    Admission,
    Certificate,
    Volumes,
    History,
}

impl Category {
    const LABELS: [&str; 11] = [
        "watch",
        "ledger",
        "write",
        "sweep",
        "lease",
        "event",
        "config",
        "admission",
        "certificate",
        "volumes",
        "history",
    ];

    fn label(self) -> &'static str {
        Self::LABELS[self as usize]
    }
}

/// A budget or a limit that keeps requests from starving nsalloc.
#[derive(Debug, Clone, Copy)]
pub enum Limit {
    PendingEntries(Share),
    UnconfirmedBlocks,
    RegistrationWidth,
    ReviewSize,
    ReviewMemory,
    Connections,
}

impl Limit {
    fn all() -> impl Iterator<Item = Self> {
        let others = [
            Self::UnconfirmedBlocks,
            Self::RegistrationWidth,
            Self::ReviewSize,
            Self::ReviewMemory,
            Self::Connections,
        ];
        Share::ALL.into_iter().map(Self::PendingEntries).chain(others)
    }

    fn label(self) -> &'static str {
        match self {
            Self::PendingEntries(Share::Reconciler) => "pending_reconciler",
            Self::PendingEntries(Share::Births) => "pending_births",
            Self::PendingEntries(Share::Registrations) => "pending_claims",
            Self::UnconfirmedBlocks => "unconfirmed_blocks",
            Self::RegistrationWidth => "claim_width",
            Self::ReviewSize => "review_size",
            Self::ReviewMemory => "review_memory",
            Self::Connections => "connections",
        }
    }
}

#[derive(Clone)]
pub struct Metrics(Arc<Instruments>);

pub struct Instruments {
    pub leader: IntGauge,
    pub webhooks_unreachable: IntGauge,
    pub certificate_expiry: IntGauge,
    pub allocation_duration: Histogram,
    pub rollbacks: IntCounter,
    pub sweeps: IntCounter,
    pub ledger_writes: IntCounter,
    pub pods: IntCounterVec,
    pub replacements: IntCounterVec,
    pub reviews: IntCounterVec,
    pub review_duration: HistogramVec,
    errors: IntCounterVec,
    limits: IntCounterVec,
    registry: Registry,
}

impl Deref for Metrics {
    type Target = Instruments;

    fn deref(&self) -> &Instruments {
        &self.0
    }
}

/// What a scrape reads of the replica.
#[derive(Default)]
pub struct Scrape {
    pub ledger: Option<Arc<Ledger>>,
    pub volume_holds: VolumeHolds,
    pub is_config_in_force: bool,
    pub namespaces: NamespaceCounts,
    /// How many namespaces have each.
    pub modes: Vec<(PodMode, usize)>,
    pub missing_configurations: usize,
}

/// What the leader knows of namespaces that need attention.
#[derive(Default)]
pub struct NamespaceCounts {
    pub waiting: usize,
    pub longest_wait: Duration,
    /// By their Event's reason.
    pub problems: BTreeMap<&'static str, usize>,
}

fn add<C: Collector + Clone + 'static>(
    registry: &Registry,
    collector: prometheus::Result<C>,
) -> prometheus::Result<C> {
    let collector = collector?;
    registry.register(Box::new(collector.clone()))?;
    Ok(collector)
}

fn float(count: impl TryInto<u32>) -> f64 {
    count.try_into().unwrap_or(u32::MAX).into()
}

impl Metrics {
    pub fn new() -> prometheus::Result<Self> {
        let registry = Registry::new();
        let counter = |name, help| add(&registry, IntCounter::new(name, help));
        let gauge = |name, help| add(&registry, IntGauge::new(name, help));
        let build = Opts::new("nsalloc_build_info", "Always 1, with the release as a label.");
        add(&registry, IntGauge::with_opts(build.const_label("version", env!("CARGO_PKG_VERSION"))))?.set(1);
        let errors = Opts::new("nsalloc_errors_total", "Failed operations, by category.");
        let errors = add(&registry, IntCounterVec::new(errors, &["category"]))?;
        // A series that starts at zero lets `increase` see the first error.
        for label in Category::LABELS {
            errors.with_label_values(&[label]);
        }
        let limits =
            Opts::new("nsalloc_limit_reached_total", "Times that a budget or a limit turned something away.");
        let limits = add(&registry, IntCounterVec::new(limits, &["limit"]))?;
        for limit in Limit::all() {
            limits.with_label_values(&[limit.label()]);
        }
        let duration = HistogramOpts::new(
            "nsalloc_allocation_duration_seconds",
            "Time from first seeing that a namespace needs values to giving them.",
        );
        let duration =
            duration.buckets(vec![0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1.0, 5.0, 30.0, 120.0, 600.0]);
        let pods = Opts::new(
            "nsalloc_pods_total",
            "Pods that were judged, by their namespace's mode and the result.",
        );
        let replacements =
            Opts::new("nsalloc_pod_replacements_total", "Values in pods that isolate replaced, by field.");
        let reviews =
            Opts::new("nsalloc_admission_reviews_total", "Admission reviews, by webhook and result.");
        let review_duration =
            HistogramOpts::new("nsalloc_admission_duration_seconds", "Time to answer a review.")
                .buckets(vec![0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.1, 0.5, 2.5, 10.0]);
        Ok(Self(Arc::new(Instruments {
            pods: add(&registry, IntCounterVec::new(pods, &["mode", "result"]))?,
            replacements: add(&registry, IntCounterVec::new(replacements, &["field"]))?,
            reviews: add(&registry, IntCounterVec::new(reviews, &["webhook", "result"]))?,
            review_duration: add(&registry, HistogramVec::new(review_duration, &["webhook"]))?,
            leader: gauge("nsalloc_leader", "1 while this replica leads.")?,
            webhooks_unreachable: gauge(
                "nsalloc_webhooks_unreachable",
                "1 while the API server gets no answer from the webhooks.",
            )?,
            certificate_expiry: gauge(
                "nsalloc_certificate_expiry_timestamp_seconds",
                "When the served certificate ends, or 0 without one.",
            )?,
            allocation_duration: add(&registry, Histogram::with_opts(duration))?,
            rollbacks: counter(
                "nsalloc_rollbacks_total",
                "Reservations given up because their write was refused.",
            )?,
            sweeps: counter("nsalloc_sweeps_total", "Completed sweeps.")?,
            ledger_writes: counter("nsalloc_ledger_writes_total", "Successful writes of the ledger.")?,
            errors,
            limits,
            registry,
        })))
    }

    /// Counts and logs a failure.
    pub fn error(&self, category: Category, error: impl Display) {
        self.count_error(category);
        tracing::warn!(category = category.label(), "{error}");
    }

    /// For a failure that is reported as an Event.
    pub fn count_error(&self, category: Category) {
        self.errors.with_label_values(&[category.label()]).inc();
    }

    pub fn limit_reached(&self, limit: Limit) {
        self.limits.with_label_values(&[limit.label()]).inc();
    }

    pub fn render(&self, scrape: &Scrape) -> prometheus::Result<String> {
        let Scrape { ledger, volume_holds, is_config_in_force, namespaces, modes, missing_configurations } =
            scrape;
        let state = Registry::new();
        let gauge = |name, help, value| add(&state, Gauge::new(name, help)).map(|gauge| gauge.set(value));
        let gauges = |name, help, labels| add(&state, GaugeVec::new(Opts::new(name, help), labels));
        let with = |reason| float(namespaces.problems.get(reason).copied().unwrap_or(0));

        gauge(
            "nsalloc_config_in_force",
            "1 while the ConfigMap's configuration is the one in force.",
            float(*is_config_in_force),
        )?;
        gauge("nsalloc_namespaces_waiting", "Namespaces that wait for values.", float(namespaces.waiting))?;
        gauge(
            "nsalloc_longest_wait_seconds",
            "How long the first of them has waited.",
            namespaces.longest_wait.as_secs_f64(),
        )?;
        gauge(
            "nsalloc_conflicts",
            "Namespaces that overlap another and are not marked shared.",
            with("Conflict"),
        )?;
        let problems =
            gauges("nsalloc_problems", "Namespaces with a problem, by its Event's reason.", &["reason"])?;
        for reason in Problem::REASONS {
            problems.with_label_values(&[reason]).set(with(reason));
        }

        gauge(
            "nsalloc_webhook_configurations_missing",
            "How many of the two webhook configurations are not installed.",
            float(*missing_configurations),
        )?;
        let by_mode = gauges("nsalloc_namespaces", "Namespaces by their pod mode.", &["mode"])?;
        for &(mode, count) in modes {
            by_mode.with_label_values(&[mode.name()]).set(float(count));
        }

        let blocks = gauges("nsalloc_blocks", "Blocks by pool and state.", &["pool", "state"])?;
        let unconfirmed = gauges(
            "nsalloc_unconfirmed_blocks",
            "Taken blocks that a webhook has promised, and no namespace has shown yet.",
            &["pool"],
        )?;
        let pending = gauges(
            "nsalloc_pending_entries",
            "Writes that may still land, by whose share of the ledger they use.",
            &["share"],
        )?;
        for (ledger, share) in ledger.iter().flat_map(|ledger| Share::ALL.map(|share| (ledger, share))) {
            pending.with_label_values(&[share.name()]).set(float(ledger.pending_entries(share)));
        }
        let by_volumes = gauges(
            "nsalloc_blocks_held_by_volumes",
            "Taken blocks that no namespace has, and a volume holds.",
            &["pool"],
        )?;
        if let Some(geometry) = ledger.as_deref().map(Ledger::geometry) {
            for pool in geometry.sections().map(|section| &section.pool.name) {
                by_volumes
                    .with_label_values(&[pool])
                    .set(float(volume_holds.in_pool(pool, geometry).count()));
            }
        }
        let closed = gauges("nsalloc_pool_closed", "1 while the pool gives no new block.", &["pool"])?;
        for (pool, usage) in ledger.iter().flat_map(|ledger| ledger.usages()) {
            closed.with_label_values(&[&pool.name]).set(float(pool.is_closed));
            unconfirmed.with_label_values(&[&pool.name]).set(float(usage.unconfirmed));
            let states = [
                ("taken", usage.taken),
                ("resting", usage.resting),
                ("free", usage.free),
                ("set_aside", usage.set_aside),
            ];
            for (state, count) in states {
                blocks.with_label_values(&[pool.name.as_str(), state]).set(float(count));
            }
        }
        TextEncoder::new().encode_to_string(&[state.gather(), self.registry.gather()].concat())
    }
}
