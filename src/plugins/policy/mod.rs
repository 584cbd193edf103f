//! Plugins that kube-scheduler does not have.

pub mod preemption_guard;
