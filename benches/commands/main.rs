//! The benchmarks of whole commands on generated snapshots, with no control plane.

mod consolidate;
mod gate;
mod growth;
#[path = "../support/mod.rs"]
mod support;
mod waiting;

fn main() {
    support::run_chosen(
        "commands",
        &[
            (
                "consolidate",
                "`consolidate` on half-full clusters",
                consolidate::run,
            ),
            (
                "gate",
                "The memory and time of `simulate` at 150,000 pods",
                gate::run,
            ),
            ("growth", "How three costs grow with the size", growth::run),
            (
                "waiting",
                "`explain -A` with 20,000 Pending pods",
                waiting::run,
            ),
        ],
    );
}
