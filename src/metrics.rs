//! The process's Prometheus metrics. Every label value comes from a fixed set or the config.

use std::sync::LazyLock;
use std::time::Duration;

use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::{Metric, Registry};

pub static METRICS: LazyLock<Metrics> = LazyLock::new(Metrics::new);

const VERBS: [&str; 5] = ["filter", "prioritize", "preempt", "bind", "explain"];
const OUTCOMES: [&str; 7] = [
    "ok",
    "error",
    "braked",
    "malformed",
    "too_large",
    "too_slow",
    "overloaded",
];

const MOVE_OUTCOMES: [&str; 4] = ["done", "called_off", "failed", "dry_run"];

/// Why rebalancing has stopped for a while.
#[derive(Clone, Copy)]
pub enum Stop {
    NotReady,
    Missed,
    PodsWait,
    Refused,
    Stalled,
    CannotPlan,
}

/// In the order of [`Stop`].
const STOPS: [&str; 6] = [
    "not_ready",
    "missed",
    "pods_wait",
    "refused",
    "stalled",
    "cannot_plan",
];

type Labels<const N: usize> = [(&'static str, &'static str); N];

pub struct Metrics {
    registry: Registry,
    requests: Family<Labels<2>, Counter>,
    request_seconds: Family<Labels<1>, Histogram, fn() -> Histogram>,
    rejections: Family<Labels<1>, Counter>,
    dry_run_rejections: Family<Labels<1>, Counter>,
    rule_errors: Family<[(&'static str, String); 1], Counter>,
    load_polls: Family<Labels<2>, Counter>,
    unreadable_objects: Family<Labels<1>, Counter>,
    unmodelled_claims: Family<Labels<1>, Counter>,
    watch_errors: Family<Labels<1>, Counter>,
    reloads: Family<Labels<2>, Counter>,
    moves: Family<Labels<1>, Counter>,
    rebalance_stops: Family<Labels<1>, Counter>,
    pub moves_in_progress: Gauge,
    pub emptied_nodes: Counter,
    pub protected_pods: Gauge,
    pub wanted_nodes: Gauge,
    pub gated_pods: Gauge,
    node_orders: Family<Labels<1>, Counter>,
    pub plan_duration: Histogram,
    pub protection_duration: Histogram,
    pub node_search_duration: Histogram,
    pub load_unmatched: Family<Labels<1>, Gauge>,
    pub config_current: Gauge,
    pub ready: Gauge,
    pub serving: Gauge,
    pub cache_age: Gauge,
    pub failed_handshakes: Counter,
    pub routed_pods: Counter,
    pub wakeups: Counter,
    pub nominations: Counter,
    pub evictions: Counter,
    pub batched_pods: Counter,
    pub batch_failures: Counter,
    pub batch_repairs: Counter,
    pub batch_seconds: Histogram,
    pub unreported_pods: Gauge,
    pub group_starts: Counter,
    pub group_releases: Counter,
    pub waiting_groups: Gauge,
    pub groups_keeping_room: Gauge,
    pub partly_bound_groups: Gauge,
    pub unfinished_evictions: Gauge,
    pub reservations: Gauge,
    pub waiting_pods: Gauge,
    pub cached_nodes: Gauge,
    pub cached_pods: Gauge,
    pub tracked_selectors: Gauge,
}

fn add<M: Metric + Clone + Default>(registry: &mut Registry, name: &str, help: &str) -> M {
    let metric = M::default();
    registry.register(name, help, metric.clone());
    metric
}

fn start<const N: usize>(family: &Family<Labels<N>, Counter>, labels: Labels<N>) {
    drop(family.get_or_create(&labels));
}

fn count<const N: usize>(family: &Family<Labels<N>, Counter>, labels: Labels<N>, by: usize) {
    family.get_or_create(&labels).inc_by(by as u64);
}

impl Metrics {
    fn new() -> Self {
        let mut registry = Registry::with_prefix("nodesift");
        let from_50_microseconds: fn() -> Histogram =
            || Histogram::new(exponential_buckets(0.000_05, 2.0, 19));
        let request_seconds = Family::new_with_constructor(from_50_microseconds);
        registry.register(
            "request_duration_seconds",
            "Time taken to answer a request, without any batch",
            request_seconds.clone(),
        );
        let plan_duration = Histogram::new(exponential_buckets(0.125, 2.0, 12));
        registry.register(
            "plan_duration_seconds",
            "Time to list the cluster and plan moves",
            plan_duration.clone(),
        );
        let protection_duration = Histogram::new(exponential_buckets(0.002, 4.0, 9));
        registry.register(
            "protection_duration_seconds",
            "Time to find the pods that a policy would not place again",
            protection_duration.clone(),
        );
        let node_search_duration = Histogram::new(exponential_buckets(0.002, 4.0, 9));
        registry.register(
            "node_search_duration_seconds",
            "Time to find the new nodes that waiting pods lack",
            node_search_duration.clone(),
        );
        let batch_seconds = Histogram::new([0.01, 0.025, 0.05, 0.1, 0.2, 0.25, 0.3, 0.5]);
        registry.register(
            "batch_duration_seconds",
            "Time for which a batch held its filter call",
            batch_seconds.clone(),
        );
        let all = &mut registry;
        Self {
            request_seconds,
            requests: add(all, "requests", "Requests by verb and outcome"),
            rejections: add(
                all,
                "rejections",
                "Nodes rejected in filter calls, by the first plugin that rejected each",
            ),
            dry_run_rejections: add(
                all,
                "dry_run_rejections",
                "Nodes that a policy would have rejected, but for dryRun",
            ),
            rule_errors: add(
                all,
                "rule_errors",
                "Offered nodes on which a rule could not be evaluated",
            ),
            load_polls: add(
                all,
                "load_polls",
                "Reads of the load of nodes, by source and outcome",
            ),
            load_unmatched: add(
                all,
                "load_unmatched",
                "1 while a source's last reply had a figure for no node",
            ),
            unreadable_objects: add(
                all,
                "unreadable_objects",
                "Watched objects that could not be read",
            ),
            unmodelled_claims: add(
                all,
                "unmodelled_claims",
                "Times that a plugin left some of a pod's claims to kube-scheduler",
            ),
            watch_errors: add(all, "watch_errors", "Lists and watches that failed"),
            reloads: add(
                all,
                "reloads",
                "Changes of the config, the certificates or the kubeconfig",
            ),
            config_current: add(
                all,
                "config_current",
                "0 while the config file holds a change that was refused",
            ),
            ready: add(all, "ready", "1 while /readyz succeeds"),
            serving: add(all, "serving", "0 while another replica holds the Lease"),
            cache_age: add(
                all,
                "cache_age_seconds",
                "Time since every watch was last known to work",
            ),
            failed_handshakes: add(all, "failed_handshakes", "Clients turned away by TLS"),
            routed_pods: add(all, "routed_pods", "Pods that the webhook routed"),
            wakeups: add(
                all,
                "wakeups",
                "Rejected pods woken because they would now fit",
            ),
            nominations: add(all, "nominations", "Nodes nominated for pods"),
            evictions: add(all, "evictions", "Pods that nodesift itself evicted"),
            moves: add(all, "moves", "Moves of running pods, by outcome"),
            moves_in_progress: add(
                all,
                "moves_in_progress",
                "Pods that are on their way to another node",
            ),
            plan_duration,
            protection_duration,
            node_search_duration,
            protected_pods: add(
                all,
                "protected_pods",
                "Pods that are marked so that no autoscaler evicts them",
            ),
            wanted_nodes: add(
                all,
                "wanted_nodes",
                "New nodes that an autoscaler is being asked for",
            ),
            gated_pods: add(
                all,
                "gated_pods",
                "Members of pod groups that have nodesift's scheduling gate",
            ),
            node_orders: add(
                all,
                "node_orders",
                "Times that nodesift began or gave up asking for nodes, by the event's reason",
            ),
            emptied_nodes: add(all, "emptied_nodes", "Nodes that moves have emptied"),
            rebalance_stops: add(
                all,
                "rebalance_stops",
                "Times that rebalancing stopped for a while, by reason",
            ),
            batch_seconds,
            batched_pods: add(all, "batched_pods", "Pods bound in a batch"),
            batch_failures: add(
                all,
                "batch_failures",
                "Bindings of a batch that failed, or got no answer",
            ),
            batch_repairs: add(
                all,
                "batch_repairs",
                "Bound pods whose PodScheduled condition was set back to true",
            ),
            unreported_pods: add(
                all,
                "unreported_pods",
                "Batched pods whose Scheduled event is still to be written",
            ),
            group_starts: add(
                all,
                "group_starts",
                "Pod groups that had a node for every member and began to be bound",
            ),
            group_releases: add(
                all,
                "group_releases",
                "Plans of pod groups that were given up before any member was bound",
            ),
            waiting_groups: add(
                all,
                "waiting_groups",
                "Pod groups with members that cannot be placed",
            ),
            groups_keeping_room: add(
                all,
                "groups_keeping_room",
                "Pod groups for which room is kept as it frees up",
            ),
            partly_bound_groups: add(
                all,
                "partly_bound_groups",
                "Pod groups of which only some members have been bound for at least 10 s",
            ),
            unfinished_evictions: add(
                all,
                "unfinished_evictions",
                "Pods that still run although the rest of their pod group has been evicted",
            ),
            reservations: add(
                all,
                "reservations",
                "Pods for which room is held until they are seen bound",
            ),
            waiting_pods: add(
                all,
                "waiting_pods",
                "Rejected pods that nodesift keeps watching",
            ),
            cached_nodes: add(all, "cached_nodes", "Nodes in the cache"),
            cached_pods: add(all, "cached_pods", "Unfinished pods in the cache"),
            tracked_selectors: add(
                all,
                "tracked_selectors",
                "Label selectors for which the number of matching pods on each node is cached",
            ),
            registry,
        }
    }

    /// `increase()` does not see a series' first value, so each must be there at 0 beforehand.
    pub fn start_counters(&self, kinds: impl Iterator<Item = &'static str>) {
        for verb in VERBS {
            for outcome in OUTCOMES {
                start(&self.requests, [("verb", verb), ("outcome", outcome)]);
            }
            drop(self.request_seconds.get_or_create(&[("verb", verb)]));
        }
        for file in ["config", "tls", "kubeconfig"] {
            for outcome in ["ok", "refused"] {
                start(&self.reloads, [("file", file), ("outcome", outcome)]);
            }
        }
        for outcome in MOVE_OUTCOMES {
            start(&self.moves, [("outcome", outcome)]);
        }
        for reason in STOPS {
            start(&self.rebalance_stops, [("reason", reason)]);
        }
        for kind in kinds {
            start(&self.watch_errors, [("kind", kind)]);
            start(&self.unreadable_objects, [("kind", kind)]);
        }
    }

    pub fn start_plugin_counters(&self, plugin: &'static str) {
        for family in [
            &self.rejections,
            &self.dry_run_rejections,
            &self.unmodelled_claims,
        ] {
            start(family, [("plugin", plugin)]);
        }
    }

    pub fn start_load_polls(&self, source: &'static str) {
        for outcome in ["ok", "error"] {
            start(&self.load_polls, [("source", source), ("outcome", outcome)]);
        }
    }

    pub fn set_load_unmatched(&self, source: &'static str, is_unmatched: bool) {
        (self.load_unmatched.get_or_create(&[("source", source)])).set(is_unmatched.into());
    }

    pub fn count_request(&self, verb: &'static str, outcome: &'static str, took: Duration) {
        count(&self.requests, [("verb", verb), ("outcome", outcome)], 1);
        (self.request_seconds.get_or_create(&[("verb", verb)])).observe(took.as_secs_f64());
    }

    pub fn count_rejections(&self, plugin: &'static str, nodes: usize) {
        count(&self.rejections, [("plugin", plugin)], nodes);
    }

    pub fn count_dry_run(&self, plugin: &'static str, nodes: usize) {
        count(&self.dry_run_rejections, [("plugin", plugin)], nodes);
    }

    pub fn count_rule_errors(&self, rule: &str, nodes: usize) {
        self.rule_errors
            .get_or_create(&[("rule", rule.to_owned())])
            .inc_by(nodes as u64);
    }

    pub fn count_load_poll(&self, source: &'static str, outcome: &'static str) {
        let labels = [("source", source), ("outcome", outcome)];
        count(&self.load_polls, labels, 1);
    }

    pub fn count_moves(&self, outcome: &'static str, moves: usize) {
        count(&self.moves, [("outcome", outcome)], moves);
    }

    pub fn count_stop(&self, stop: Stop) {
        count(&self.rebalance_stops, [("reason", STOPS[stop as usize])], 1);
    }

    pub fn count_node_order(&self, reason: &'static str) {
        count(&self.node_orders, [("reason", reason)], 1);
    }

    pub fn count_unreadable(&self, kind: &'static str) {
        count(&self.unreadable_objects, [("kind", kind)], 1);
    }

    pub fn count_unmodelled_claims(&self, plugin: &'static str) {
        count(&self.unmodelled_claims, [("plugin", plugin)], 1);
    }

    pub fn count_watch_error(&self, kind: &'static str) {
        count(&self.watch_errors, [("kind", kind)], 1);
    }

    pub fn count_reload(&self, file: &'static str, is_applied: bool) {
        let outcome = if is_applied { "ok" } else { "refused" };
        count(&self.reloads, [("file", file), ("outcome", outcome)], 1);
    }

    /// In the OpenMetrics text format.
    pub fn render(&self) -> String {
        let mut text = String::new();
        // Writing to a string cannot fail.
        let _ = prometheus_client::encoding::text::encode(&mut text, &self.registry);
        text
    }
}
