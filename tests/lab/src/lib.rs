//! A real Kubernetes control plane on loopback, for tests and benchmarks.
//!
//! Every call blocks, objects are `serde_json::Value`s, and a failure is a panic. Whatever starts
//! a process or a task ends it when dropped; after a panic it first prints the end of its log.
//! Only etcd and kube-apiserver may live on, emptied, for the next test.
//! Start with [`Stack`] for everything at once, or [`ControlPlane`] for the parts.

mod api;
pub mod autoscaler;
mod availability;
pub mod claims;
mod control_plane;
pub mod groups;
mod half_full;
mod http;
mod kubelet;
mod metrics;
mod mock;
mod nodesift;
mod objects;
mod port;
mod process;
pub mod programs;
mod prometheus;
mod proxy;
mod relay;
mod reuse;
mod scheduler;
mod services;
mod slot;
mod stack;
mod tunnel;
mod wait;

pub use api::{Api, collection_path, object_path};
pub use autoscaler::{Autoscaler, NodeGroup};
pub use availability::{Availability, is_ready};
pub use control_plane::{ControlPlane, Servers, kubeconfig};
pub use half_full::HalfFull;
pub use http::{Client, Reply, Task};
pub use kubelet::Kubelet;
pub use metrics::Metrics;
pub use mock::{MockServer, Request};
pub use nodesift::{Nodesift, profile_with, scheduler_config};
pub use objects::{
    HOSTNAME, Node, Pod, ZONE, condition, merge, name_of, namespace, node, node_of, now, pod,
    priority_class, push, uid_of,
};
pub use port::Port;
pub use process::{Process, run};
pub use prometheus::{NodeExporter, Prometheus};
pub use proxy::{Fault, Proxy};
pub use relay::Relay;
pub use scheduler::Scheduler;
pub use services::Services;
pub use slot::Core;
pub use stack::{Setup, Stack};
pub use tunnel::Tunnel;
pub use wait::{Outcome, holds_for, wait_for, wait_within};
