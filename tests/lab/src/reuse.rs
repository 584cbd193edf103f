//! Handing etcd and kube-apiserver on to the next test, since starting them costs more CPU time
//! than most tests do.
//!
//! The next test must find them as if they were new. So what a test has stored is deleted straight
//! from etcd, where no finalizer or admission policy is in the way. If it has written anything but
//! the plain kinds in [`CLEARED`], such as a role or a CRD, its servers are ended instead.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use base64::prelude::{BASE64_STANDARD, Engine};
use parking_lot::Mutex;
use serde_json::{Value, json};

use crate::control_plane::Servers;
use crate::wait::wait_for;

/// Each kind's folder in etcd, and its API group. The API server remembers nothing of these once
/// they are gone, as it does of quotas and LimitRanges.
const CLEARED: [(&str, &str); 22] = [
    ("pods", "api/v1"),
    ("minions", "api/v1"),
    ("events", "api/v1"),
    ("namespaces", "api/v1"),
    ("persistentvolumes", "api/v1"),
    ("persistentvolumeclaims", "api/v1"),
    ("deployments", "apis/apps/v1"),
    ("replicasets", "apis/apps/v1"),
    ("statefulsets", "apis/apps/v1"),
    ("controllerrevisions", "apis/apps/v1"),
    ("jobs", "apis/batch/v1"),
    ("leases", "apis/coordination.k8s.io/v1"),
    ("poddisruptionbudgets", "apis/policy/v1"),
    ("priorityclasses", "apis/scheduling.k8s.io/v1"),
    ("storageclasses", "apis/storage.k8s.io/v1"),
    ("csidrivers", "apis/storage.k8s.io/v1"),
    ("csinodes", "apis/storage.k8s.io/v1"),
    ("csistoragecapacities", "apis/storage.k8s.io/v1"),
    ("deviceclasses", "apis/resource.k8s.io/v1"),
    ("resourceclaims", "apis/resource.k8s.io/v1"),
    ("resourceclaimtemplates", "apis/resource.k8s.io/v1"),
    ("resourceslices", "apis/resource.k8s.io/v1"),
];
/// What the API server writes by itself, also after it has become ready.
const ITS_OWN: [&str; 7] = [
    "leases/kube-system/apiserver-",
    "configmaps/kube-system/extension-apiserver-authentication",
    "configmaps/kube-system/kube-apiserver-legacy-service-account-token-tracking",
    "ipaddresses/",
    "ranges/",
    "servicecidrs/kubernetes",
    "services/specs/default/kubernetes",
];
const ROOT: &str = "/registry/";
/// Deleting more takes longer than a new start.
const MOST_OBJECTS: usize = 2000;
/// etcd takes at most 128 operations in a transaction.
const BATCH: usize = 100;

/// What servers were like when they had just started.
pub(crate) struct Fresh {
    api_server_id: u32,
    revision: u64,
    keys: BTreeSet<String>,
    files: BTreeSet<PathBuf>,
}

impl Fresh {
    pub(crate) fn note(servers: &Servers) -> Fresh {
        let (revision, keys) = written_since(servers, 0);
        Fresh {
            api_server_id: servers.api_server.id(),
            revision,
            keys,
            files: files_in(servers.dir()),
        }
    }

    /// Makes them so again, or says that it cannot.
    fn restore(&self, servers: &mut Servers) -> bool {
        if servers.api_server.id() != self.api_server_id {
            return false;
        }
        for path in files_in(servers.dir()).difference(&self.files) {
            let removal = fs::remove_file(path).or_else(|_| fs::remove_dir_all(path));
            removal.expect("clearing the scratch folder");
        }
        // A request of the last test may still have been on its way, so this looks again.
        loop {
            let (_, mut keys) = written_since(servers, self.revision);
            keys.retain(|key| !ITS_OWN.iter().any(|own| key.starts_with(own)));
            if keys.is_empty() {
                return true;
            }
            let lists = Option::<BTreeSet<_>>::from_iter(keys.iter().map(|key| list_path(key)));
            let may_go = keys.len() <= MOST_OBJECTS && keys.is_disjoint(&self.keys);
            let Some(lists) = lists.filter(|_| may_go) else {
                return false;
            };
            delete(servers, &keys);
            for path in lists {
                wait_for("the API server's cache to be emptied", || {
                    let cached = servers.api.list(&format!("{path}?resourceVersion=0"));
                    cached.iter().all(|object| self.had(object))
                });
            }
        }
    }

    fn had(&self, object: &Value) -> bool {
        let kind = object["kind"].as_str().expect("a kind");
        let name = crate::objects::name_of(object);
        match kind {
            "Namespace" => self.keys.contains(&format!("namespaces/{name}")),
            "PriorityClass" => self.keys.contains(&format!("priorityclasses/{name}")),
            "Lease" => name.starts_with("apiserver-"),
            // Events are not cached.
            _ => kind == "Event",
        }
    }
}

fn files_in(folder: &Path) -> BTreeSet<PathBuf> {
    let entries = fs::read_dir(folder).expect("the scratch folder");
    entries.map(|it| it.expect("a file").path()).collect()
}

/// Where all objects of a key's kind are listed, if that is one of the cleared kinds.
fn list_path(key: &str) -> Option<String> {
    let (folder, _) = key.split_once('/')?;
    let (_, group) = CLEARED.iter().find(|(name, _)| *name == folder)?;
    Some(format!("/{group}/{}", folder.replace("minions", "nodes")))
}

/// etcd's revision, and the keys that were written after the given one.
fn written_since(servers: &Servers, revision: u64) -> (u64, BTreeSet<String>) {
    let request = json!({
        "key": BASE64_STANDARD.encode(ROOT), "range_end": BASE64_STANDARD.encode("/registry0"),
        "min_mod_revision": revision + 1, "keys_only": true,
    });
    let reply = servers.etcd_client().post("/v3/kv/range", &request).json();
    let key = |entry: &Value| {
        let bytes = BASE64_STANDARD.decode(entry["key"].as_str().expect("a key"));
        String::from_utf8_lossy(&bytes.expect("base64")[ROOT.len()..]).into_owned()
    };
    let keys = reply["kvs"].as_array().into_iter().flatten().map(key);
    let revision = reply["header"]["revision"].as_str().expect("a revision");
    (revision.parse().expect("a number"), keys.collect())
}

fn delete(servers: &Servers, keys: &BTreeSet<String>) {
    let deletion = |key| json!({"request_delete_range": {"key": BASE64_STANDARD.encode(format!("{ROOT}{key}"))}});
    let client = servers.etcd_client();
    for batch in Vec::from_iter(keys.iter().map(deletion)).chunks(BATCH) {
        client.post("/v3/kv/txn", &json!({"success": batch})).json();
    }
}

/// Servers between two tests.
struct Spare {
    reaper: Reaper,
    servers: Servers,
    fresh: Fresh,
}

/// A static is never dropped, so a shell ends spare servers once this process has closed its input.
struct Reaper(Child);

impl Reaper {
    fn of(servers: &Servers) -> Reaper {
        // Ctrl-C reaches this shell too, which still has the files to remove.
        let script = r#"trap '' INT; read -r _; kill -s KILL "$0" "$1"; shift; rm -rf "$@""#;
        let processes = [&servers.api_server, &servers.etcd];
        let mut shell = Command::new("sh");
        shell
            .args(["-c", script])
            .args(processes.map(|it| it.id().to_string()))
            .args(processes.map(|it| it.log_path()))
            .arg(servers.dir())
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::null());
        Reaper(shell.spawn().expect("a shell"))
    }
}

impl Drop for Reaper {
    fn drop(&mut self) {
        // Both fail only for a process that has already ended.
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

static SPARE: Mutex<Vec<Spare>> = Mutex::new(Vec::new());

/// A test may drop its control plane before the controllers that write to it. So its servers are
/// spare only once its thread has ended, or asks for the next control plane.
struct Returned(RefCell<Vec<Spare>>);

impl Returned {
    fn hand_on(&self) {
        SPARE.lock().append(&mut self.0.borrow_mut());
    }
}

impl Drop for Returned {
    fn drop(&mut self) {
        self.hand_on();
    }
}

thread_local! {
    static RETURNED: Returned = const { Returned(RefCell::new(Vec::new())) };
}

pub(crate) fn give_back(mut servers: Servers, fresh: Fresh) {
    // The number of a process that has ended may be another's by the time that the shell acts.
    if servers.api_server.exit_status().is_none() && servers.etcd.exit_status().is_none() {
        let spare = Spare {
            reaper: Reaper::of(&servers),
            servers,
            fresh,
        };
        RETURNED.with(|it| it.0.borrow_mut().push(spare));
    }
}

/// Servers that are as good as new, if there are any.
pub(crate) fn take() -> Option<(Servers, Fresh)> {
    RETURNED.with(Returned::hand_on);
    loop {
        let Spare {
            reaper,
            mut servers,
            fresh,
        } = SPARE.lock().pop()?;
        drop(reaper);
        if fresh.restore(&mut servers) {
            return Some((servers, fresh));
        }
    }
}
