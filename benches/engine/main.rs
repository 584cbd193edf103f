//! The benchmarks of the engine in memory, with no HTTP and no control plane.

mod backlog;
mod claims;
mod decisions;
mod large;
mod policies;
#[path = "../support/mod.rs"]
mod support;

use serde_json::{Value, json};

fn decide() -> Value {
    json!({"mode": "decide"})
}

fn main() {
    support::run_chosen(
        "engine",
        &[
            (
                "nodes",
                "A decision, by the number of nodes",
                decisions::by_nodes,
            ),
            (
                "pods",
                "A decision, by the number of pods",
                decisions::by_pods,
            ),
            ("preemption", "A search for victims", decisions::preemption),
            ("backlog", "Reviews of unschedulable pods", backlog::run),
            (
                "large",
                "The costliest requests at 150,000 pods",
                large::run,
            ),
            ("claims", "What volumes and devices cost", claims::run),
            (
                "policies",
                "What all seven policies add to a decision",
                policies::run,
            ),
        ],
    );
}
