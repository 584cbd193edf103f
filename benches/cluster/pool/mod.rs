//! Three teams on one pool of GPUs, first come, first served and with FairShare.
//! docs/guides/share-a-pool.md has the method.

mod replay;
mod trace;

use std::ops::RangeInclusive;
use std::time::Duration;

use clap::Args;
use serde_json::json;

use self::replay::{Run, replay};
use self::trace::{GPUS_PER_NODE, Job, NODES, TEAMS};

const SIZES: [RangeInclusive<usize>; 4] = [1..=4, 8..=8, 16..=32, 64..=128];
const SAMPLE: Duration = Duration::from_millis(100);

#[derive(Args)]
pub struct Options {
    /// The seed from which the jobs are drawn
    #[arg(default_value_t = 0)]
    seed: u64,
}

/// The median and the longest, in seconds.
fn waits(jobs: &[Job], runs: &[Run], is_meant: impl Fn(&Job) -> bool) -> [f64; 2] {
    let meant = jobs.iter().zip(runs).filter(|(job, _)| is_meant(job));
    let mut waits = Vec::from_iter(meant.map(|(job, run)| run.started - job.arrives));
    waits.sort_unstable();
    [waits.len() / 2, waits.len() - 1].map(|it| waits[it].as_secs_f64())
}

/// The mean percentage of GPUs that jobs use, over the time in which some job of at most this size waits.
fn in_use(jobs: &[Job], runs: &[Run], while_waiting: usize) -> f64 {
    let (all, end) = (
        || jobs.iter().zip(runs),
        runs.iter().map(|it| it.ended).max().unwrap(),
    );
    let times = (0..).map(|it| SAMPLE * it).take_while(|it| *it < end);
    let waits = |at: &Duration| {
        all().any(|(job, run)| job.gpus <= while_waiting && (job.arrives..run.started).contains(at))
    };
    let used = |at| {
        let running = all().filter(|(_, run)| (run.started..run.ended).contains(&at));
        running.map(|(job, _)| job.gpus).sum::<usize>()
    };
    let samples = Vec::from_iter(times.filter(waits).map(used));
    100.0 * samples.iter().sum::<usize>() as f64 / (samples.len() * NODES * GPUS_PER_NODE) as f64
}

pub fn run(options: Options) {
    let jobs = trace::draw(options.seed);
    let mut plugins = json!({"Coscheduling": {"keepRoomAfter": "15s"}, "LeastFragmentation": {}});
    let in_turn = replay(&jobs, &plugins);
    plugins["FairShare"] = json!({});
    let both = [in_turn, replay(&jobs, &plugins)];

    println!(
        "{} jobs\n\n| | first come, first served | FairShare |\n|---|--:|--:|",
        jobs.len()
    );
    let row = |name: &str, cell: &dyn Fn(&[Run]) -> String| {
        println!("| {name} | {} | {} |", cell(&both[0]), cell(&both[1]))
    };
    row("GPUs in use while any job waits", &|it| {
        format!("{:.1}%", in_use(&jobs, it, usize::MAX))
    });
    row("while one of 1 to 4 GPUs waits", &|it| {
        format!("{:.1}%", in_use(&jobs, it, *SIZES[0].end()))
    });
    row("the last job ends after", &|it| {
        format!(
            "{} s",
            it.iter().map(|it| it.ended.as_secs()).max().unwrap()
        )
    });
    let wait_row = |name: String, is_meant: &dyn Fn(&Job) -> bool| {
        let count = jobs.iter().filter(|it| is_meant(it)).count();
        row(
            &format!("median and longest wait: {name}, {count} jobs"),
            &|runs| {
                let [median, longest] = waits(&jobs, runs, is_meant);
                format!("{median:.1} s, {longest:.0} s")
            },
        );
    };
    for team in TEAMS {
        wait_row(format!("the {} team", team.name), &|it| {
            it.team == team.name
        });
    }
    for sizes in SIZES {
        let name = match (sizes.start(), sizes.end()) {
            (least, most) if least == most => format!("{least} GPUs"),
            (least, most) => format!("{least} to {most} GPUs"),
        };
        wait_row(name, &|it| sizes.contains(&it.gpus));
    }
}
