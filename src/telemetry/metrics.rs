//! The metrics. Gauges of state are computed when they are scraped, so they cannot drift.

use std::{collections::BTreeMap, fmt::Display, ops::Deref, sync::Arc, time::Duration};

use prometheus::{
    Gauge, GaugeVec, Histogram, HistogramOpts, HistogramVec, IntCounter, IntCounterVec, IntGauge, Opts,
    Registry, TextEncoder, core::Collector,
};
use strum::VariantNames;

use crate::model::{
    allocation::{Ledger, Problem, Share, VolumeHolds},
    values::PodMode,
};

#[derive(Debug, Clone, Copy, strum::IntoStaticStr, strum::VariantNames)]
#[strum(serialize_all = "lowercase")]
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

/// A budget or a limit that keeps requests from starving nsalloc.
#[derive(Debug, Clone, Copy, strum::IntoStaticStr, strum::VariantNames)]
#[strum(serialize_all = "snake_case")]
pub enum Limit {
    PendingReconciler,
    PendingBirths,
    #[strum(serialize = "pending_claims")]
    PendingRegistrations,
    UnconfirmedBlocks,
    #[strum(serialize = "claim_width")]
    RegistrationWidth,
    ReviewSize,
    ReviewMemory,
    Connections,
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
        let counters =
            |name, help, labels: &[&str]| add(&registry, IntCounterVec::new(Opts::new(name, help), labels));
        let errors = counters("nsalloc_errors_total", "Failed operations, by category.", &["category"])?;
        let help = "Times that a budget or a limit turned something away.";
        let limits = counters("nsalloc_limit_reached_total", help, &["limit"])?;
        // A series that starts at zero lets `increase` see the first error.
        for (counters, labels) in [(&errors, Category::VARIANTS), (&limits, Limit::VARIANTS)] {
            for label in labels {
                counters.with_label_values(&[label]);
            }
        }
        let duration = HistogramOpts::new(
            "nsalloc_allocation_duration_seconds",
            "Time from first seeing that a namespace needs values to giving them.",
        );
        let duration =
            duration.buckets(vec![0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1.0, 5.0, 30.0, 120.0, 600.0]);
        let help = "Pods that were judged, by their namespace's mode and the result.";
        let pods = counters("nsalloc_pods_total", help, &["mode", "result"])?;
        let help = "Values in pods that isolate replaced, by field.";
        let replacements = counters("nsalloc_pod_replacements_total", help, &["field"])?;
        let help = "Admission reviews, by webhook and result.";
        let reviews = counters("nsalloc_admission_reviews_total", help, &["webhook", "result"])?;
        let review_duration =
            HistogramOpts::new("nsalloc_admission_duration_seconds", "Time to answer a review.")
                .buckets(vec![0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.1, 0.5, 2.5, 10.0]);
        Ok(Self(Arc::new(Instruments {
            pods,
            replacements,
            reviews,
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
        tracing::warn!(category = <&str>::from(category), "{error}");
    }

    /// For a failure that is reported as an Event.
    pub fn count_error(&self, category: Category) {
        self.errors.with_label_values(&[<&str>::from(category)]).inc();
    }

    pub fn limit_reached(&self, limit: Limit) {
        self.limits.with_label_values(&[<&str>::from(limit)]).inc();
    }

    pub fn render(&self, scrape: &Scrape) -> prometheus::Result<String> {
        let Scrape { ledger, volume_holds, is_config_in_force, namespaces, modes, missing_configurations } =
            scrape;
        let state = Registry::new();
        let gauge = |name, help, value| add(&state, Gauge::new(name, help)).map(|gauge| gauge.set(value));
        let gauges = |name, help, labels| add(&state, GaugeVec::new(Opts::new(name, help), labels));
        let with = |reason| float(namespaces.problems.get(reason).copied().unwrap_or(0));

        let help = "1 while the ConfigMap's configuration is the one in force.";
        gauge("nsalloc_config_in_force", help, float(*is_config_in_force))?;
        gauge("nsalloc_namespaces_waiting", "Namespaces that wait for values.", float(namespaces.waiting))?;
        let help = "How long the first of them has waited.";
        gauge("nsalloc_longest_wait_seconds", help, namespaces.longest_wait.as_secs_f64())?;
        let help = "Namespaces that overlap another and are not marked shared.";
        gauge("nsalloc_conflicts", help, with("Conflict"))?;
        let problems =
            gauges("nsalloc_problems", "Namespaces with a problem, by its Event's reason.", &["reason"])?;
        for reason in Problem::REASONS {
            problems.with_label_values(&[reason]).set(with(reason));
        }

        let help = "How many of the two webhook configurations are not installed.";
        gauge("nsalloc_webhook_configurations_missing", help, float(*missing_configurations))?;
        let by_mode = gauges("nsalloc_namespaces", "Namespaces by their pod mode.", &["mode"])?;
        for &(mode, count) in modes {
            by_mode.with_label_values(&[mode.name()]).set(float(count));
        }

        let blocks = gauges("nsalloc_blocks", "Blocks by pool and state.", &["pool", "state"])?;
        let help = "Taken blocks that a webhook has promised, and no namespace has shown yet.";
        let unconfirmed = gauges("nsalloc_unconfirmed_blocks", help, &["pool"])?;
        let help = "Writes that may still land, by whose share of the ledger they use.";
        let pending = gauges("nsalloc_pending_entries", help, &["share"])?;
        let help = "Taken blocks that no namespace has, and a volume holds.";
        let by_volumes = gauges("nsalloc_blocks_held_by_volumes", help, &["pool"])?;
        let closed = gauges("nsalloc_pool_closed", "1 while the pool gives no new block.", &["pool"])?;
        if let Some(ledger) = ledger {
            for share in Share::ALL {
                pending.with_label_values(&[share.name()]).set(float(ledger.pending_entries(share)));
            }
            for (pool, usage) in ledger.usages() {
                let name = pool.name.as_str();
                let count = volume_holds.in_pool(name, ledger.geometry()).count();
                by_volumes.with_label_values(&[name]).set(float(count));
                closed.with_label_values(&[name]).set(float(pool.is_closed));
                unconfirmed.with_label_values(&[name]).set(float(usage.unconfirmed));
                blocks.with_label_values(&[name, "taken"]).set(float(usage.taken));
                blocks.with_label_values(&[name, "resting"]).set(float(usage.resting));
                blocks.with_label_values(&[name, "free"]).set(float(usage.free));
                blocks.with_label_values(&[name, "set_aside"]).set(float(usage.set_aside));
            }
        }
        TextEncoder::new().encode_to_string(&[state.gather(), self.registry.gather()].concat())
    }
}
