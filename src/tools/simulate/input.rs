//! The objects that a user is about to apply.

use std::collections::BTreeMap;

use foldhash::HashMap;
use serde_json::Value;

use super::Entry;
use super::workload::{Workload, WorkloadKind};
use crate::model::json::{set, set_default, text};
use crate::model::{Body, Defaults, FieldError, Kind, Object, decode};
use crate::tools::explain::gates_note;

/// Objects as they are read, in any order: a pod may come before its PriorityClass.
pub struct Manifests {
    namespace: String,
    defaults: Defaults,
    /// Each with the name of its file.
    workloads: Vec<(String, WorkloadKind, Value)>,
    entries: Vec<Entry>,
    passed_over: BTreeMap<String, usize>,
}

#[derive(Default)]
pub struct Input {
    pub workloads: Vec<Workload>,
    /// The other objects that scheduling reads, such as claims and Services.
    pub entries: Vec<Entry>,
    pub notes: Vec<String>,
}

#[derive(Debug, thiserror::Error)]
#[error("{file}: {object}: {error}")]
pub struct InputError {
    file: String,
    object: String,
    error: FieldError,
}

impl Manifests {
    /// `namespace` is for the objects that name none, and `defaults` are the cluster's.
    pub fn new(namespace: &str, defaults: Defaults) -> Self {
        Self {
            namespace: namespace.to_owned(),
            defaults,
            workloads: Vec::new(),
            entries: Vec::new(),
            passed_over: BTreeMap::new(),
        }
    }

    pub fn add(
        &mut self,
        file: &str,
        api_version: &str,
        kind: &str,
        json: &str,
    ) -> Result<(), FieldError> {
        let known = Kind::find(api_version, kind);
        if let Some(kind) = WorkloadKind::find(api_version, kind) {
            let value = self.in_namespace(json)?;
            Workload::check(kind, json)?;
            self.workloads.push((file.to_owned(), kind, value));
        } else if let Some(kind) = known.filter(|kind| *kind != Kind::ReplicationController) {
            Object::from_json(kind, json)?;
            let mut value = self.in_namespace(json)?;
            if kind == Kind::PersistentVolume {
                set_default(&mut value, &["status", "phase"], "Available");
            }
            let entry = Entry::new(kind, &value)?;
            if let Body::PriorityClass(class) = &entry.object.body {
                (self.defaults).learn_priority_class(&entry.object.key.id, class);
            }
            self.entries.push(entry);
        } else if Defaults::reads(kind) {
            let json = self.in_namespace(json)?.to_string();
            self.defaults.learn(kind, &json)?;
        } else {
            *self.passed_over.entry(kind.to_owned()).or_default() += 1;
        }
        Ok(())
    }

    fn in_namespace(&self, json: &str) -> Result<Value, FieldError> {
        let mut value = decode(json)?;
        if text(&value, "/metadata/namespace").is_empty() {
            set(&mut value, &["metadata", "namespace"], &*self.namespace);
        }
        Ok(value)
    }

    /// Unless it `knows_classes`, a PriorityClass that is not in the input may still exist.
    pub fn finish(self, knows_classes: bool) -> Result<Input, InputError> {
        let mut input = Input {
            entries: self.entries,
            ..Input::default()
        };
        let mut places = HashMap::default();
        for (index, (file, kind, mut value)) in self.workloads.into_iter().enumerate() {
            if text(&value, "/metadata/name").is_empty() {
                let name = format!("{}{index}", text(&value, "/metadata/generateName"));
                set(&mut value, &["metadata", "name"], name);
            }
            let [namespace, name] =
                ["/metadata/namespace", "/metadata/name"].map(|pointer| text(&value, pointer));
            let object = format!("{kind:?} {namespace}/{name}");
            let checked = Workload::new(kind, value, &self.defaults).and_then(|workload| {
                if knows_classes {
                    workload.check_priority_class()?;
                }
                Ok(workload)
            });
            let workload = match checked {
                Ok(workload) => workload,
                Err(error) => {
                    return Err(InputError {
                        file,
                        object,
                        error,
                    });
                }
            };
            let runtime_class = self.defaults.missing_runtime_class(workload.template());
            input.notes.extend(runtime_class.map(|class| {
                format!("{object}: the RuntimeClass {class} is not known, so it adds no overhead.")
            }));
            // As with `kubectl apply`, the later of two objects with one name wins.
            let place = *places.entry(object).or_insert(input.workloads.len());
            if place < input.workloads.len() {
                (input.notes).push(format!("{workload} is given twice; the later one counts."));
                input.workloads[place] = workload;
            } else {
                input.workloads.push(workload);
            }
        }
        if !self.passed_over.is_empty() {
            let counts = self.passed_over.iter();
            let kinds: Vec<_> = counts.map(|(kind, n)| format!("{n} {kind}")).collect();
            (input.notes).push(format!("Passed over: {}.", kinds.join(", ")));
        }
        Ok(input)
    }
}

impl Input {
    /// What keeps the workloads' pods Pending although they are placed here.
    pub(super) fn gate_notes(&self) -> impl Iterator<Item = String> {
        let note = |workload: &Workload| {
            gates_note(workload.template()).map(|note| format!("{workload}: {note}"))
        };
        self.workloads.iter().filter_map(note)
    }
}
