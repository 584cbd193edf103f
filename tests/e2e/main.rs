//! nodesift with a real etcd, kube-apiserver and kube-scheduler. See docs/testing.md.

mod bind;
mod burst;
mod large;
mod lifecycle;
mod merge;
mod preemption;
mod support;
mod topology;
mod verbs;
mod waking;
