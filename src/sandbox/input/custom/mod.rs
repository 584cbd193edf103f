//! Kinds whose controllers make pods, each told in terms of Kubernetes' own workloads.

mod argo;
mod described_pods;
mod description;
mod field;
mod job_set;
mod knative;
mod kubeflow;
mod leader_worker_set;
mod ray;
mod table;
pub mod train_job;
mod translations;
mod volcano;

pub use self::description::{Description, Descriptions};
pub use self::field::{Field, Surroundings};
pub use self::ray::RAY_SUBMITTER;
pub use self::table::{UnknownField, unknown_annotations, unknown_fields};
pub use self::translations::{Translation, translation};
pub use self::volcano::volcano_task_name;
