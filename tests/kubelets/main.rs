//! The guides, followed as typed on three nodes with real kubelets. `tests/kubelets/run` starts
//! the cluster and these tests, which take turns on it.

mod guides;
mod install;
mod operator;
mod outage;
mod packing;
mod two_schedulers;
