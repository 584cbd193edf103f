//! kube-scheduler's own plugins, with its verdicts, reasons and scores.

pub mod affinity;
pub mod declared_features;
pub mod devices;
pub mod images;
pub mod inert;
pub mod node_affinity;
pub mod node_name;
pub mod ports;
pub mod preemption;
pub mod resources;
mod shape;
pub mod spread;
pub mod taints;
pub mod unschedulable;
pub mod volumes;
