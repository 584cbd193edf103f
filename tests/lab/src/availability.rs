//! How many Ready pods each service had at its worst moment.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use parking_lot::Mutex;
use serde_json::Value;

use crate::api::Api;
use crate::http::Task;
use crate::objects::{condition, uid_of};

pub fn is_ready(pod: &Value) -> bool {
    pod["metadata"]["deletionTimestamp"].is_null()
        && condition(pod, "Ready").is_some_and(|it| it["status"] == "True")
}

/// A service is the pods with one `app` label in one namespace, apart from those of Jobs.
pub struct Availability {
    lowest: Arc<Mutex<BTreeMap<String, usize>>>,
    _watch: Task,
}

impl Availability {
    pub fn record(api: &Api) -> Availability {
        let lowest = Arc::<Mutex<BTreeMap<_, _>>>::default();
        let (noted, ready) = (
            lowest.clone(),
            Mutex::new(BTreeMap::<_, BTreeSet<_>>::new()),
        );
        let watch = api.watch("/api/v1/pods?labelSelector=!job-name", move |event, pod| {
            let text = |at| pod.pointer(at).and_then(Value::as_str).unwrap_or_default();
            let service = format!(
                "{}/{}",
                text("/metadata/namespace"),
                text("/metadata/labels/app")
            );
            let mut ready = ready.lock();
            let own = ready.entry(service.clone()).or_default();
            if event != "DELETED" && is_ready(pod) {
                own.insert(uid_of(pod).to_owned());
            } else if own.remove(uid_of(pod)) {
                let mut lowest = noted.lock();
                let count = lowest.entry(service).or_insert(usize::MAX);
                *count = own.len().min(*count);
            }
        });
        Availability {
            lowest,
            _watch: watch,
        }
    }

    /// Of a service in namespace `default`. `None` if it has lost no Ready pod.
    pub fn lowest(&self, app: &str) -> Option<usize> {
        self.lowest.lock().get(&format!("default/{app}")).copied()
    }

    /// The services that lost their last Ready pod.
    pub fn outages(&self) -> Vec<String> {
        let lowest = self.lowest.lock();
        Vec::from_iter(lowest.iter().filter(|it| *it.1 == 0).map(|it| it.0.clone()))
    }
}
