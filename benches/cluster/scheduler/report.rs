//! The results as Markdown tables.

use clap::ValueEnum;

use super::setup::{CLIENT_RATE_LIMIT, Sample, Setup};
use super::steady::{RATES, Waits};
use super::trial::Trial;
use super::workload::{RESIDENTS_ON_A_NODE, Workload};
use crate::support::Spread;

pub struct Results {
    pub nodes: usize,
    pub trials: Vec<Trial>,
    pub steady: Vec<Waits>,
}

impl Results {
    fn rounds(&self, workload: Workload, setup: Setup, sample: Sample) -> Vec<&Trial> {
        let is_wanted = |trial: &&Trial| {
            (trial.workload, trial.setup, trial.sample) == (workload, setup, sample)
        };
        self.trials.iter().filter(is_wanted).collect()
    }

    pub fn violations(&self) -> impl Iterator<Item = (Setup, &String)> {
        let bursts = self.trials.iter().map(|it| (it.setup, &it.violations));
        let steady = self.steady.iter().map(|it| (it.setup, &it.violations));
        (bursts.chain(steady)).flat_map(|(setup, all)| all.iter().map(move |one| (setup, one)))
    }

    pub fn rate(&self, workload: Workload, setup: Setup) -> Option<Spread> {
        let rounds = self.rounds(workload, setup, Sample::Default);
        Spread::of(rounds.iter().map(|trial| trial.pods_per_second))
    }

    /// One set-up's rate over another's, round by round.
    pub fn ratio(&self, workload: Workload, setup: Setup, base: Setup) -> Option<Spread> {
        self.ratio_of(|it| Some(it.pods_per_second), workload, setup, base)
    }

    fn ratio_of(
        &self,
        rate: fn(&Trial) -> Option<f64>,
        workload: Workload,
        setup: Setup,
        base: Setup,
    ) -> Option<Spread> {
        let [ours, theirs] = [setup, base].map(|side| self.rounds(workload, side, Sample::Default));
        let pairs = ours.iter().zip(theirs);
        Spread::of(pairs.filter_map(|(ours, theirs)| Some(rate(ours)? / theirs.pods_per_second)))
    }
}

pub fn tables(results: &Results) -> String {
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    let mut lines = vec![format!(
        "{} nodes, {cores} cores, a client rate limit of {CLIENT_RATE_LIMIT} requests a second. \
         Medians, with the range over the rounds.",
        results.nodes
    )];
    for &workload in Workload::value_variants() {
        let rows = Setup::AS_SHOWN
            .iter()
            .filter_map(|&setup| row(results, workload, setup));
        let head = [
            workload.title(),
            "pods/s",
            "against stock",
            "the same with events",
            "late attempts",
            "nodes used",
            "CPU ms a pod: kube-scheduler",
            "nodesift",
            "API server and etcd",
            "peak MiB: kube-scheduler",
            "nodesift",
            "rules",
        ];
        lines.extend(table(&head, rows.collect()));
    }
    lines.extend(table(
        &[
            "pods created a second",
            "set-up",
            "median ms to a node",
            "99th percentile",
        ],
        steady_rows(results),
    ));
    lines.extend(table(
        &[
            "filter and score of all nodes",
            "nodesift ms",
            "stock ms",
            "times as fast",
        ],
        full_scan_rows(results),
    ));
    lines.extend(peak_mib(results).map(|(ours, stock)| {
        format!("\nPeak memory at {} running pods: {ours:.0} MiB against kube-scheduler's {stock:.0}, or 1/{:.1}.", RESIDENTS_ON_A_NODE * results.nodes, stock / ours)
    }));
    lines.extend(
        (results.violations())
            .map(|(setup, what)| format!("\nBroken with {}: {what}", setup.title())),
    );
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
    let with_events = results.ratio_of(|it| it.with_events, workload, setup, Setup::Stock);
    let all_held = rounds.iter().all(|trial| trial.violations.is_empty());
    Some(vec![
        setup.title().into(),
        results.rate(workload, setup)?.show(0),
        against_stock.map_or(String::new(), |ratio| ratio.show(2)),
        with_events.map_or(String::new(), |ratio| ratio.show(2)),
        (rounds
            .iter()
            .map(|trial| trial.late_attempts)
            .sum::<usize>())
        .to_string(),
        median(0, |trial| Some(trial.nodes_used as f64)),
        median(1, |trial| Some(trial.scheduler.cpu_ms)),
        median(2, |trial| Some(trial.nodesift?.cpu_ms)),
        median(1, |trial| Some(trial.api_cpu_ms)),
        median(0, |trial| Some(trial.scheduler.peak_mib)),
        median(0, |trial| Some(trial.nodesift?.peak_mib)),
        if all_held { "held" } else { "broken" }.into(),
    ])
}

/// The waits of all rounds together.
fn steady_rows(results: &Results) -> Vec<Vec<String>> {
    let row = |rate: usize, setup: Setup| {
        let rounds = (results.steady.iter()).filter(|it| (it.rate, it.setup) == (rate, setup));
        let mut waits: Vec<_> = rounds.flat_map(|it| it.milliseconds.clone()).collect();
        waits.sort_by(f64::total_cmp);
        let percentile =
            |percent: usize| Some(format!("{:.0}", waits.get(waits.len() * percent / 100)?));
        Some(vec![
            rate.to_string(),
            setup.title().into(),
            percentile(50)?,
            percentile(99)?,
        ])
    };
    let rows = RATES
        .into_iter()
        .flat_map(|rate| Setup::AS_SHOWN.map(|setup| row(rate, setup)));
    rows.flatten().collect()
}

fn full_scan_rows(results: &Results) -> Vec<Vec<String>> {
    let row = |&workload: &Workload| {
        let [ours, stock, ratio] = full_scan(results, workload)?;
        Some(vec![
            workload.title().into(),
            format!("{:.2}", ours.median),
            format!("{:.1}", stock.median),
            ratio.show(0),
        ])
    };
    Workload::value_variants().iter().filter_map(row).collect()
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
