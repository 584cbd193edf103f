//! The results as Markdown tables.

use clap::ValueEnum;

use crate::setup::{CLIENT_RATE_LIMIT, Setup};
use crate::trial::{Sample, Trial};
use crate::workload::Workload;

pub struct Results {
    pub nodes: usize,
    pub trials: Vec<Trial>,
}

#[derive(Clone, Copy)]
pub struct Spread {
    pub least: f64,
    pub median: f64,
    pub most: f64,
}

impl Spread {
    fn of(values: impl Iterator<Item = f64>) -> Option<Spread> {
        let mut values: Vec<_> = values.collect();
        values.sort_by(f64::total_cmp);
        Some(Spread {
            least: *values.first()?,
            median: values[values.len() / 2].midpoint(values[(values.len() - 1) / 2]),
            most: *values.last()?,
        })
    }

    fn show(self, decimals: usize) -> String {
        let Spread {
            least,
            median,
            most,
        } = self;
        format!("{median:.decimals$} ({least:.decimals$}-{most:.decimals$})")
    }
}

impl Results {
    fn rounds(&self, workload: Workload, setup: Setup, sample: Sample) -> Vec<&Trial> {
        let is_wanted = |trial: &&Trial| {
            (trial.workload, trial.setup, trial.sample) == (workload, setup, sample)
        };
        self.trials.iter().filter(is_wanted).collect()
    }

    pub fn rate(&self, workload: Workload, setup: Setup) -> Option<Spread> {
        let rounds = self.rounds(workload, setup, Sample::Default);
        Spread::of(rounds.iter().map(|trial| trial.pods_per_second))
    }

    /// One set-up's rate over another's, round by round.
    pub fn ratio(&self, workload: Workload, setup: Setup, base: Setup) -> Option<Spread> {
        let [ours, theirs] = [setup, base].map(|side| self.rounds(workload, side, Sample::Default));
        let pairs = ours.iter().zip(theirs);
        Spread::of(pairs.map(|(ours, theirs)| ours.pods_per_second / theirs.pods_per_second))
    }
}

pub fn tables(results: &Results) -> String {
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    let mut lines = vec![format!(
        "{} nodes, {cores} cores, a client rate limit of {CLIENT_RATE_LIMIT} requests a second. \
         Medians, with the range over the rounds.",
        results.nodes
    )];
    lines.extend(table(
        &["measure", "workload", "result", "target", "met"],
        targets(results),
    ));
    for &workload in Workload::value_variants() {
        let rows = Setup::AS_SHOWN
            .iter()
            .filter_map(|&setup| row(results, workload, setup));
        let head = [
            workload.title(),
            "pods/s",
            "against stock",
            "CPU ms a pod: kube-scheduler",
            "nodesift",
            "API server and etcd",
            "peak MiB: kube-scheduler",
            "nodesift",
            "rules",
        ];
        lines.extend(table(&head, rows.collect()));
    }
    for trial in results.trials.iter().filter(|trial| !trial.is_sound()) {
        let (workload, setup) = (trial.workload.title(), trial.setup.title());
        lines.push(format!(
            "\nBroken in {workload}, {setup}: {}",
            trial.violations.join(", ")
        ));
    }
    lines.join("\n") + "\n"
}

fn table(head: &[&str], rows: Vec<Vec<String>>) -> Option<String> {
    let body: Vec<_> = rows
        .iter()
        .map(|row| format!("| {} |", row.join(" | ")))
        .collect();
    let (rule, head) = ("|---".repeat(head.len()), head.join(" | "));
    (!body.is_empty()).then(|| format!("\n| {head} |\n{rule}|\n{}", body.join("\n")))
}

fn row(results: &Results, workload: Workload, setup: Setup) -> Option<Vec<String>> {
    let rounds = results.rounds(workload, setup, Sample::Default);
    let median = |decimals: usize, figure: fn(&Trial) -> Option<f64>| {
        let spread = Spread::of(rounds.iter().filter_map(|trial| figure(trial)));
        spread.map_or(String::new(), |spread| {
            format!("{:.decimals$}", spread.median)
        })
    };
    let against_stock = results
        .ratio(workload, setup, Setup::Stock)
        .filter(|_| setup != Setup::Stock);
    let all_held = rounds.iter().all(|trial| trial.violations.is_empty());
    Some(vec![
        setup.title().into(),
        results.rate(workload, setup)?.show(0),
        against_stock.map_or(String::new(), |ratio| ratio.show(2)),
        median(1, |trial| Some(trial.scheduler.cpu_ms)),
        median(2, |trial| Some(trial.nodesift?.cpu_ms)),
        median(1, |trial| Some(trial.api_cpu_ms)),
        median(0, |trial| Some(trial.scheduler.peak_mib)),
        median(0, |trial| Some(trial.nodesift?.peak_mib)),
        if all_held { "held" } else { "broken" }.into(),
    ])
}

fn targets(results: &Results) -> Vec<Vec<String>> {
    let mut rows = Vec::new();
    let mut add = |measure: &str, workload: Workload, result: &str, target: &str, is_met: bool| {
        let met = if is_met { "yes" } else { "**no**" };
        rows.push(
            [measure, workload.title(), result, target, met]
                .map(String::from)
                .to_vec(),
        );
    };
    let workloads = Workload::value_variants();
    let mut speeds = vec![
        (Workload::Spread, Setup::Decide, Setup::Stock, 2.4),
        (Workload::Plain, Setup::Decide, Setup::Stock, 0.8),
    ];
    for (mode, idle) in [
        (Setup::Decide, Setup::IdleDecide),
        (Setup::Advise, Setup::IdleAdvise),
    ] {
        speeds.extend(
            workloads
                .iter()
                .map(|&workload| (workload, mode, idle, 0.9)),
        );
    }
    for (workload, setup, base, least) in speeds {
        if let Some(ratio) = results.ratio(workload, setup, base) {
            let measure = format!("{} against {}", setup.title(), base.title());
            add(
                &measure,
                workload,
                &ratio.show(2),
                &format!("at least {least}"),
                ratio.median >= least,
            );
        }
    }
    for &workload in workloads {
        if let Some([ours, stock, ratio]) = full_scan(results, workload) {
            let (ours, stock) = (ours.median, stock.median);
            let result = format!("1/{}; {ours:.2} ms, {stock:.1} ms", ratio.show(1));
            let measure = "filter and score of all nodes against stock's";
            add(
                measure,
                workload,
                &result,
                "at most 1/20",
                ratio.median >= 20.0,
            );
        }
    }
    if let Some((ours, stock)) = peak_mib(results) {
        let result = format!("1/{:.1} ({ours:.0} MiB, {stock:.0} MiB)", stock / ours);
        let measure = "peak memory against kube-scheduler's";
        add(
            measure,
            Workload::Mix,
            &result,
            "at most 1/4",
            ours * 4.0 <= stock,
        );
    }
    rows
}

/// nodesift's milliseconds, stock's, and how many times as long stock took.
fn full_scan(results: &Results, workload: Workload) -> Option<[Spread; 3]> {
    let scans = |setup| {
        results
            .rounds(workload, setup, Sample::AllNodes)
            .into_iter()
    };
    let ours = scans(Setup::Decide).filter_map(|trial| Some(trial.nodesift?.choice_ms));
    let stock = scans(Setup::Stock).map(|trial| trial.scheduler.choice_ms);
    let ratios = stock
        .clone()
        .zip(ours.clone())
        .map(|(stock, ours)| stock / ours);
    Some([Spread::of(ours)?, Spread::of(stock)?, Spread::of(ratios)?])
}

/// nodesift's highest peak and kube-scheduler's lowest, in any set-up.
fn peak_mib(results: &Results) -> Option<(f64, f64)> {
    let trials = results
        .trials
        .iter()
        .filter(|trial| trial.workload == Workload::Mix);
    let ours = Spread::of(
        trials
            .clone()
            .filter_map(|trial| Some(trial.nodesift?.peak_mib)),
    )?;
    let theirs = Spread::of(trials.map(|trial| trial.scheduler.peak_mib))?;
    Some((ours.most, theirs.least))
}
