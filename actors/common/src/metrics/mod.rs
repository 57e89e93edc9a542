//! Prometheus metrics. Counters are updated from the journals, and gauges are read during a scrape, so
//! metrics never wake an idle daemon.

pub mod series;

use std::sync::OnceLock;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::Duration;

use canopy_wire::Millis;
use metrics::{describe_counter, describe_gauge, describe_histogram};
use metrics_exporter_prometheus::{Matcher, PrometheusBuilder, PrometheusHandle};
use series::{Kind, Line, Series};

/// How many histogram samples are recorded between runs of the exporter's upkeep. The exporter keeps every
/// sample in memory until upkeep or a scrape sorts the samples into buckets.
const SAMPLES_PER_UPKEEP: u32 = 1024;

static EXPORTER: OnceLock<Exporter> = OnceLock::new();

struct Exporter {
    handle: PrometheusHandle,
    since: Millis,
    samples: AtomicU32,
}

/// Installs the exporter and creates every series at zero. Call this once, before anything is counted.
pub fn install(build: &str) {
    let with_buckets = |builder: PrometheusBuilder, series: &Series| match series.kind {
        Kind::Histogram(bounds) => builder
            .set_buckets_for_metric(Matcher::Full(series.name.into()), bounds)
            .expect("every histogram has buckets"),
        Kind::Counter | Kind::Sum | Kind::Gauge => builder,
    };
    let builder = series::ALL.iter().fold(PrometheusBuilder::new(), with_buckets);
    let handle = builder.install_recorder().expect("no other recorder is installed");
    let since = canopy_shim::now();
    EXPORTER.get_or_init(|| Exporter { handle, since, samples: AtomicU32::new(0) });

    series::ALL.iter().for_each(declare);
    series::BUILD.of(build).gauge().set(1);
    series::START_TIME.only().gauge().set(Duration::from_millis(since));
}

fn declare(series: &Series) {
    let lines = series.lines().into_iter();
    match series.kind {
        Kind::Counter => {
            describe_counter!(series.name, series.help);
            lines.for_each(|line| line.counter().increment(0));
        }
        Kind::Sum | Kind::Gauge => {
            describe_gauge!(series.name, series.help);
            lines.for_each(|line| line.gauge().set(0));
        }
        Kind::Histogram(_) => {
            describe_histogram!(series.name, series.help);
            lines.for_each(|line| drop(line.histogram()));
        }
    }
}

impl Line {
    /// Adds a sample to a histogram.
    pub fn observe(self, time: Duration) {
        self.histogram().record(time);
        if let Some(Exporter { handle, samples, .. }) = EXPORTER.get()
            && samples.fetch_add(1, Ordering::Relaxed).is_multiple_of(SAMPLES_PER_UPKEEP)
        {
            handle.run_upkeep();
        }
    }
}

pub fn counting_since() -> Millis {
    EXPORTER.get().map_or(0, |exporter| exporter.since)
}

/// Renders all metrics in Prometheus's text format.
pub fn render() -> String {
    let text = EXPORTER.get().map(|exporter| exporter.handle.render()).unwrap_or_default();
    let sums = series::ALL.iter().filter(|series| series.kind == Kind::Sum);
    sums.fold(text, |text, Series { name, .. }| {
        text.replacen(&format!("# TYPE {name} gauge"), &format!("# TYPE {name} counter"), 1)
    })
}
