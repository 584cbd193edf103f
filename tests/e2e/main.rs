//! nodesift with a real etcd, kube-apiserver and kube-scheduler. See docs/testing.md.

mod apis;
mod bind;
mod burst;
mod devices;
mod large;
mod lifecycle;
mod load;
mod merge;
mod policies;
mod policy_burst;
mod preemption;
mod storage;
mod support;
mod topology;
mod verbs;
mod waking;
