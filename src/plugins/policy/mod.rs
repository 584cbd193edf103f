//! Plugins that kube-scheduler does not have.

pub mod common;
pub mod coscheduling;
pub mod daemon_ready;
pub mod device_packing;
mod dry_run;
pub mod fair_share;
mod gauge;
pub mod least_fragmentation;
pub mod limit_overcommit;
mod load;
pub mod load_aware;
pub mod pod_limit;
pub mod preemption_guard;
pub mod resource_packing;
pub mod rules;
pub mod startup_throttle;
pub mod storage_capacity;
#[cfg(test)]
mod tests;
