//! The one control plane of a run, and putting it back between trials.

use std::collections::{BTreeSet, HashMap};
use std::path::{Path, PathBuf};

use lab::{ControlPlane, condition, name_of, namespace, node_of, uid_of, wait_for};
use serde_json::Value;

use super::check;
use super::objects::{self, node_name};
use super::store::{Record, Store};
use super::workload::{App, Workload};

/// The label of the pods that a trial schedules.
pub const ARRIVAL: &str = "arrival";

pub struct Testbed {
    pub plane: ControlPlane,
    pub binary: PathBuf,
    pub nodes: usize,
    pub workload: Workload,
    pub apps: Vec<App>,
    store: Store,
    /// As they were before any scheduler saw them.
    arrivals: Vec<Record>,
}

impl Testbed {
    pub fn start(nodes: usize, binary: &Path) -> Testbed {
        eprintln!("Starting a control plane with {nodes} nodes");
        let plane = ControlPlane::start();
        plane.api.create_all((0..nodes).map(objects::node));
        Testbed {
            store: Store(plane.etcd_client()),
            plane,
            binary: binary.to_owned(),
            nodes,
            workload: Workload::Plain,
            apps: Vec::new(),
            arrivals: Vec::new(),
        }
    }

    pub fn prepare(&mut self, workload: Workload, pods: usize) {
        self.store.delete(&self.arrivals);
        self.wait_for_arrivals(0);
        self.workload = workload;
        self.apps = workload.apps(self.nodes);
        if workload == Workload::Mix {
            self.add_residents();
        }
        let arrival = |(index, app): (usize, &App)| {
            app.pod(&format!("new-{index:05}")).label(ARRIVAL, "true")
        };
        let arrivals = self.apps.iter().cycle().take(pods).enumerate().map(arrival);
        self.arrivals = self.store.read(&self.plane.api.create_all(arrivals));
    }

    /// The API server makes each app's first pod, and the others are copies of that.
    fn add_residents(&self) {
        let broken = check::violations(&self.apps, self.nodes, &[]);
        assert!(
            broken.is_empty(),
            "choose another number of nodes: {broken:?}"
        );
        let api = &self.plane.api;
        let namespaces: BTreeSet<_> = self.apps.iter().map(|app| app.namespace.as_str()).collect();
        api.create_all(namespaces.into_iter().map(namespace));
        api.create_all(self.apps.iter().map(App::replica_set));
        let (mut count, mut bytes) = (0, 0);
        for app in &self.apps {
            let name = |replica: usize| format!("{}-{replica:05}", app.name());
            let first_node = node_name(app.residents[0]);
            let first = api.create(app.pod(&name(0)).on(&first_node));
            let first = api.patch_status(&first, objects::running_status(&first));
            let record = self.store.read(std::slice::from_ref(&first)).remove(0);
            let copy = |(replica, &node): (usize, &usize)| {
                record.with(&[
                    (name_of(&first), &name(replica)),
                    (
                        uid_of(&first),
                        &format!("{replica:08}{}", &uid_of(&first)[8..]),
                    ),
                    (&first_node, &node_name(node)),
                ])
            };
            let copies: Vec<_> = app.residents.iter().enumerate().skip(1).map(copy).collect();
            self.store.write(&copies);
            count += app.residents.len();
            bytes += app.residents.len() * first.to_string().len();
        }
        eprintln!(
            "Added {count} running pods of {} bytes of JSON each",
            bytes / count
        );
    }

    /// Leaves this many arrivals in the cluster, all of them waiting.
    pub fn reset(&self, pods: usize) {
        let (kept, dropped) = self.arrivals.split_at(pods);
        self.store.delete_events();
        self.store.write(kept);
        self.store.delete(dropped);
        self.wait_for_arrivals(pods);
    }

    pub fn delete(&self, pods: &[Value]) {
        self.store.delete(&self.store.read(pods));
    }

    /// Pods that lack a Scheduled event or PodScheduled=True, or whose event names another node.
    pub fn misreported(&self, pods: &[Value]) -> Vec<String> {
        let events = self
            .plane
            .api
            .list("/api/v1/events?fieldSelector=reason%3DScheduled");
        let mut notes = HashMap::<_, Vec<_>>::new();
        for event in &events {
            (notes.entry(&event["involvedObject"]["uid"]).or_default()).push(&event["message"]);
        }
        let is_reported = |pod: &Value| {
            let names_node =
                |note: &&Value| note.as_str().and_then(|it| it.rsplit(' ').next()) == node_of(pod);
            notes
                .get(&pod["metadata"]["uid"])
                .is_some_and(|notes| notes.iter().all(names_node))
                && condition(pod, "PodScheduled").is_some_and(|it| it["status"] == "True")
        };
        let wrong = pods.iter().filter(|pod| !is_reported(pod));
        wrong
            .map(|pod| format!("{} is misreported", name_of(pod)))
            .collect()
    }

    /// Or a trial would pay, by chance, for the garbage of what came before it.
    pub fn collect_garbage(&self) {
        // The reply is a binary profile, which the client refuses as text.
        let _ = self.plane.api.client().status("/debug/pprof/heap?gc=1");
    }

    fn wait_for_arrivals(&self, count: usize) {
        wait_for("the API server to catch up with etcd", || {
            let pods = self.arrivals();
            pods.len() == count && pods.iter().all(|pod| node_of(pod).is_none())
        });
    }

    pub fn arrivals(&self) -> Vec<Value> {
        self.plane
            .api
            .list(&format!("/api/v1/pods?labelSelector={ARRIVAL}"))
    }
}
