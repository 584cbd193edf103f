//! nodesift with a real etcd, kube-apiserver and kube-scheduler. See docs/testing.md.

mod apis;
mod backlog;
mod bind;
mod burst;
mod chart;
mod devices;
mod eviction_faults;
mod faults;
mod large;
mod lifecycle;
mod load;
mod merge;
mod policies;
mod policy_burst;
mod preemption;
mod reload;
mod static_pod;
mod storage;
mod support;
mod tls;
mod tools;
mod topology;
mod verbs;
mod waking;
