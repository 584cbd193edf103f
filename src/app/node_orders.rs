//! Keeping the placeholders, markers and gates as the waiting pods need them.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use tokio::time::{Instant, sleep};

use super::App;
use super::search_thread::SearchThread;
use crate::cluster::Generation;
use crate::engine::{Engine, NodeDemand};
use crate::metrics::METRICS;
use crate::model::Pod;
use crate::sandbox::scale_up::{Orders, Round, ScaleUp, Sender, Writes, order_of};

const POLL: Duration = Duration::from_millis(250);
/// How often the search is repeated on a cluster that has not changed: while an order is open, and otherwise.
const QUIET_PAUSES: (Duration, Duration) = (Duration::from_secs(1), Duration::from_secs(5));
const RETRY_AFTER: Duration = Duration::from_secs(2);

struct LastSearch {
    generation: Generation,
    demand: NodeDemand,
    ended_at: Instant,
    /// So that searches take a fifth of a core, and a twentieth of the lock's time, at most.
    rest: Duration,
}

impl LastSearch {
    fn is_outdated(
        &self,
        generation: Generation,
        demand: &NodeDemand,
        has_open_order: bool,
    ) -> bool {
        let is_urgent = has_open_order || !demand.gated.is_empty();
        let pause = match (
            generation == self.generation && *demand == self.demand,
            is_urgent,
        ) {
            (false, _) => Duration::ZERO,
            (true, true) => QUIET_PAUSES.0,
            (true, false) => QUIET_PAUSES.1,
        };
        self.ended_at.elapsed() >= pause.max(self.rest * if is_urgent { 1 } else { 5 })
    }
}

impl App {
    /// What has been asked for the pod's workload or group.
    pub fn note_on_order(&self, pod: &Pod) -> Option<String> {
        let id = order_of(&self.settings(), pod);
        self.orders.lock().summary(&id).map(str::to_owned)
    }

    pub(super) async fn order_nodes(&self, thread: SearchThread) -> Infallible {
        let Some(api) = self.api() else {
            return std::future::pending().await;
        };
        let (mut last, mut settings) = (None::<LastSearch>, self.settings());
        loop {
            sleep(POLL).await;
            let before = std::mem::replace(&mut settings, self.settings());
            // A new config may have mended what stopped an order.
            if !self.may_act() || !Arc::ptr_eq(&before, &settings) {
                (*self.orders.lock(), last) = (Orders::default(), None);
                METRICS.wanted_nodes.set(0);
                METRICS.gated_pods.set(0);
            }
            if !self.may_act_on_cache() {
                continue;
            }
            let (round, generation) = {
                let engine = self.engine();
                (self.round(&engine), engine.cluster().generation())
            };
            METRICS.gated_pods.set(round.demand.gated.len() as i64);
            let has_open_order = self.orders.lock().is_active();
            let writes = if round.demand.is_empty() || !settings.autoscalers.add_nodes {
                self.orders.lock().end_round(round.clock(self.now()));
                Writes::withdrawing(&round.demand)
            } else if (last.as_ref())
                .is_none_or(|it| it.is_outdated(generation, &round.demand, has_open_order))
            {
                let (writes, search) = self.search_for_nodes(thread).await;
                last = Some(search);
                writes
            } else {
                continue;
            };
            self.engine().spare_for_gangs(&writes.to_spare);
            METRICS.wanted_nodes.set(writes.wanted_nodes as i64);
            if !self.carry_out_orders(&api, writes, &round).await {
                sleep(RETRY_AFTER).await;
            }
        }
    }

    fn round(&self, engine: &Engine) -> Round {
        let (own, autoscalers) = (&self.identity, &engine.settings().autoscalers);
        let namespace = autoscalers.namespace.as_ref().unwrap_or(&own.namespace);
        Round {
            demand: engine.node_demand(&own.name, &own.id, self.now()),
            sender: Sender {
                id: own.id.clone(),
                namespace: namespace.clone(),
            },
            node_timeout: autoscalers.node_timeout,
        }
    }

    async fn search_for_nodes(&self, thread: SearchThread) -> (Writes, LastSearch) {
        let (started, now) = (Instant::now(), self.now());
        let (fork, round) = {
            let engine = self.engine();
            (engine.fork(), self.round(&engine))
        };
        let (locked_for, mut orders) = (started.elapsed(), self.orders.lock().clone());
        let (generation, demand) = (fork.cluster.generation(), round.demand.clone());
        let search = move || (ScaleUp::new(fork, now).writes(&round, &mut orders), orders);
        // No gate may depend on a search that fails.
        let failed = || (Writes::withdrawing(&demand), Orders::default());
        let (writes, orders) = thread.run(search).await.unwrap_or_else(failed);
        *self.orders.lock() = orders;
        (METRICS.node_search_duration).observe(started.elapsed().as_secs_f64());
        let (ended_at, rest) = (Instant::now(), (4 * started.elapsed()).max(20 * locked_for));
        (
            writes,
            LastSearch {
                generation,
                demand,
                ended_at,
                rest,
            },
        )
    }
}
