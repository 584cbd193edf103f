//! When to answer the binds of a burst.
//!
//! kube-scheduler keeps two idle connections to an extender and closes any other that falls free,
//! so replies that leave together make it dial again for every second pod. A reply that leaves just
//! as the next bind comes in takes the place of that bind's connection.

use std::pin::pin;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::time::{Instant, timeout_at};

/// With no bind for this long, the burst is over.
const LULL: Duration = Duration::from_millis(25);
const LONGEST_HOLD: Duration = Duration::from_millis(250);

pub struct Pacer {
    /// It saves up one turn, so a bind that is alone never waits.
    turns: Notify,
    last_arrival: Mutex<Instant>,
}

impl Default for Pacer {
    fn default() -> Self {
        Self {
            turns: Notify::new(),
            last_arrival: Mutex::new(Instant::now()),
        }
    }
}

impl Pacer {
    pub fn note_arrival(&self) {
        *self.last_arrival.lock() = Instant::now();
        self.turns.notify_one();
    }

    /// Resolves when the reply to a finished bind should leave.
    pub async fn turn(&self) {
        let latest = Instant::now() + LONGEST_HOLD;
        let deadline = || latest.min(*self.last_arrival.lock() + LULL);
        let mut turn = pin!(self.turns.notified());
        // Each arrival that was another reply's turn moves the deadline.
        while timeout_at(deadline(), &mut turn).await.is_err() && Instant::now() < deadline() {}
    }
}

#[cfg(test)]
mod tests {
    use futures_util::future::join_all;
    use tokio::time::sleep;

    use super::*;

    /// Each bind arrives and finishes at the given milliseconds. Returns when each is answered.
    async fn answered_at(binds: impl IntoIterator<Item = (u64, u64)>) -> Vec<u128> {
        let (pacer, start) = (Pacer::default(), Instant::now());
        let bind = async |(arrives, finishes)| {
            sleep(Duration::from_millis(arrives)).await;
            pacer.note_arrival();
            sleep(Duration::from_millis(finishes - arrives)).await;
            pacer.turn().await;
            start.elapsed().as_millis()
        };
        join_all(binds.into_iter().map(bind)).await
    }

    #[tokio::test(start_paused = true)]
    async fn binds_that_come_one_by_one_never_wait() {
        assert_eq!(answered_at([(0, 3), (4, 9), (10, 90)]).await, [3, 9, 90]);
    }

    #[tokio::test(start_paused = true)]
    async fn each_arrival_lets_one_reply_go_and_a_lull_the_rest() {
        let binds = [(0, 10), (1, 11), (2, 12), (3, 13), (20, 42), (40, 43)];
        assert_eq!(answered_at(binds).await, [10, 20, 40, 65, 65, 65]);
    }

    #[tokio::test(start_paused = true)]
    async fn a_long_queue_holds_no_reply_beyond_the_limit() {
        let backlog = (0..50).map(|_| (0, 5));
        let trickle = (1..50).map(|step| (20 * step, 2000));
        let answers = answered_at(backlog.chain(trickle)).await;
        assert_eq!(answers[..50].iter().max(), Some(&255));
    }
}
