//! How many control planes run at once.
//!
//! Most tests spend their time waiting for a timer, and a few keep a core busy. So no fixed number
//! suits them all: a further one starts whenever the machine has time to spare.

use std::fs;
use std::num::NonZero;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread::sleep;
use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex};

use crate::process::TICK;

/// So many may run however busy the machine is.
const ALWAYS: usize = 3;
/// The machine has time to spare if half a core is idle for this long.
const SAMPLE: Duration = Duration::from_millis(500);

static RUNNING: AtomicUsize = AtomicUsize::new(0);
/// Held by the test that is next, so that two do not count on the same idle time.
static NEXT: Mutex<()> = Mutex::new(());

/// Permission to run a control plane.
pub(crate) struct Slot;

impl Slot {
    pub(crate) fn take() -> Slot {
        let _next = NEXT.lock();
        while RUNNING.load(Ordering::Relaxed) >= ALWAYS && !has_time_to_spare() {}
        RUNNING.fetch_add(1, Ordering::Relaxed);
        Slot
    }
}

impl Drop for Slot {
    fn drop(&mut self) {
        RUNNING.fetch_sub(1, Ordering::Relaxed);
    }
}

static BUSY: Mutex<usize> = Mutex::new(0);
static ONE_ENDED: Condvar = Condvar::new();

/// For a test that keeps a core busy to hold from before it starts its control plane. There is one
/// for each core, since several such tests could all find the machine idle before their work begins.
#[must_use]
pub struct Core(());

impl Core {
    pub fn take() -> Core {
        let cores = std::thread::available_parallelism().map_or(1, NonZero::get);
        let mut busy = BUSY.lock();
        ONE_ENDED.wait_while(&mut busy, |busy| *busy >= cores);
        *busy += 1;
        Core(())
    }
}

impl Drop for Core {
    fn drop(&mut self) {
        *BUSY.lock() -= 1;
        ONE_ENDED.notify_one();
    }
}

fn has_time_to_spare() -> bool {
    let (started, before) = (Instant::now(), spare_time());
    sleep(SAMPLE);
    spare_time().saturating_sub(before) >= started.elapsed() / 2
}

fn spare_time() -> Duration {
    spare_time_in(&fs::read_to_string("/proc/stat").expect("Linux's /proc/stat"))
}

/// How long all cores together have been idle, or busy with `nice` work, which gives way to tests.
fn spare_time_in(stat: &str) -> Duration {
    // The first line is `cpu user nice system idle iowait ...`.
    let fields = Vec::from_iter(stat.split_whitespace().take(6));
    let ticks = [2, 4, 5].map(|index| fields[index].parse::<f64>().expect("ticks"));
    TICK.mul_f64(ticks.iter().sum())
}

#[cfg(test)]
#[test]
fn spare_time_is_what_is_idle_or_nice() {
    let stat = "cpu  7000 100 9000 400 300 5 6 0 0 0\ncpu0 1 2 3 4 5 6 7 0 0 0\n";
    assert_eq!(spare_time_in(stat), Duration::from_secs(8));
}
