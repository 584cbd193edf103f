//! Three teams' jobs. A second here stands for twenty on a real pool.

use std::time::Duration;

use fastrand::Rng;

pub const NODES: usize = 48;
pub const GPUS_PER_NODE: usize = 8;
const ARRIVALS: f64 = 240.0;
/// Jobs run for between these many seconds, evenly on a logarithmic scale.
const RUN_TIMES: (f64, f64) = (10.0, 60.0);

pub struct Team {
    pub name: &'static str,
    /// The jobs that it submits at the start.
    backlog: usize,
    /// The mean time between its further jobs, in seconds.
    gap: f64,
    /// The GPUs of its jobs, of which each is drawn equally often.
    sizes: &'static [usize],
}

/// The first asks for more than the whole pool, the second for about a fifth, and the third for a twentieth.
pub const TEAMS: [Team; 3] = [
    Team {
        name: "heavy",
        backlog: 60,
        gap: 1.0,
        sizes: &[1, 2, 4, 4, 8, 8, 8, 16, 16, 32],
    },
    Team {
        name: "medium",
        backlog: 0,
        gap: 5.0,
        sizes: &[2, 4, 8, 8, 16, 32],
    },
    Team {
        name: "light",
        backlog: 0,
        gap: 3.0,
        sizes: &[1, 1, 1, 2, 4],
    },
];

pub struct Job {
    pub name: String,
    pub team: &'static str,
    pub gpus: usize,
    pub arrives: Duration,
    pub runs: Duration,
}

impl Job {
    pub fn pods(&self) -> usize {
        self.gpus.div_ceil(GPUS_PER_NODE)
    }
}

/// In the order of their arrival.
pub fn draw(seed: u64) -> Vec<Job> {
    let (mut rng, mut arrivals) = (Rng::with_seed(seed), Vec::new());
    for team in &TEAMS {
        let size = |rng: &mut Rng| team.sizes[rng.usize(..team.sizes.len())];
        arrivals.extend((0..team.backlog).map(|_| (0.0, team.name, size(&mut rng))));
        let mut at = 2.0;
        while at < ARRIVALS {
            arrivals.push((at, team.name, size(&mut rng)));
            at -= team.gap * (1.0 - rng.f64()).ln();
        }
    }
    // A sixth and a third of the pool, which never come free at once by chance.
    arrivals.extend([
        (30.0, "medium", 64),
        (90.0, "heavy", 128),
        (170.0, "medium", 64),
    ]);
    arrivals.sort_by(|one, other| one.0.total_cmp(&other.0));
    let (least, most) = RUN_TIMES;
    let job = |(index, (at, team, gpus))| Job {
        name: format!("job-{index}"),
        team,
        gpus,
        arrives: Duration::from_secs_f64(at),
        runs: Duration::from_secs_f64(least * (most / least).powf(rng.f64())),
    };
    arrivals.into_iter().enumerate().map(job).collect()
}
