//! Reading manifests into the workloads and other objects of an [`Input`].

use std::collections::BTreeMap;

use foldhash::{HashMap, HashSet};
use serde_json::Value;

use super::custom::{self, unknown_fields};
use super::given::{Given, Input, Maker, Opaque, ReadOptions};
use super::kinds;
use super::replicas::{Autoscaler, ReplicaCounts};
use super::workloads::WorkloadReader;
use crate::model::json::{remove, set, set_default, text};
use crate::model::{
    Body, Defaults, FieldError, Kind, Object, Related, SavedObject, WorkloadName, decode, group_of,
};
use crate::sandbox::inventory::Inventory;
use crate::workload::quota;
use crate::workload::{Workload, WorkloadKind};

/// Objects as they are read, in any order: a pod may come before its PriorityClass.
pub struct Manifests<'a> {
    namespace: String,
    /// `None` if the cluster cannot be seen.
    inventory: Option<&'a Inventory>,
    options: &'a ReadOptions,
    defaults: Defaults,
    sources: Vec<(Given, Maker)>,
    autoscalers: Vec<Given>,
    volume_claims: Vec<Given>,
    /// Those of the kinds in [`Related::FOR_JOBS`].
    for_jobs: Vec<Value>,
    /// How many objects of each kind `--ignore-kind` has taken out.
    ignored: BTreeMap<String, usize>,
    passed_over: BTreeMap<String, usize>,
    input: Input,
}

impl<'a> Manifests<'a> {
    /// `namespace` is for the objects that name none.
    pub fn new(
        namespace: &str,
        inventory: Option<&'a Inventory>,
        options: &'a ReadOptions,
    ) -> Self {
        let mut defaults = inventory.map(|it| it.defaults.clone()).unwrap_or_default();
        defaults.features = options.features.unwrap_or(defaults.features);
        Self {
            namespace: namespace.to_owned(),
            inventory,
            options,
            defaults,
            sources: Vec::new(),
            autoscalers: Vec::new(),
            volume_claims: Vec::new(),
            for_jobs: Vec::new(),
            ignored: BTreeMap::new(),
            passed_over: BTreeMap::new(),
            input: Input::default(),
        }
    }

    pub fn add(
        &mut self,
        file: &str,
        api_version: &str,
        kind: &str,
        json: &str,
    ) -> Result<(), FieldError> {
        let mut given = self.read(file, kind, json)?;
        set(&mut given.object, &["apiVersion"], api_version);
        set(&mut given.object, &["kind"], kind);
        let names = [kind.to_owned(), format!("{kind}.{}", group_of(api_version))];
        let is_named = |it: &String| names.iter().any(|name| name.eq_ignore_ascii_case(it));
        if self.options.ignored_kinds.iter().any(is_named) {
            *self.ignored.entry(kind.to_owned()).or_default() += 1;
            return self.pass_over(kind);
        }
        if kinds::is_idle_hook(&given.object) {
            return self.pass_over("Helm hook for tests, deletion or rollback");
        }
        kinds::check_served(api_version, kind)?;
        if kinds::has_finished(kind, &given.object) {
            return self.pass_over(&format!("finished {kind}"));
        }
        kinds::admit_from_queue(&mut given.object);
        let described = self
            .options
            .descriptions
            .of(&given.object)
            .map(Maker::Described);
        let custom = described.or(custom::translation(api_version, kind).map(Maker::Custom));
        if let Some(maker) = custom.or(WorkloadKind::find(api_version, kind).map(Maker::BuiltIn)) {
            FieldError::ensure(!given.name.name.is_empty(), "metadata.name", "is missing")?;
            if let Maker::BuiltIn(kind) = &maker {
                Workload::check(*kind, json)?;
            }
            self.sources.push((given, maker));
        } else if kind == "ResourceQuota" {
            quota::check(&given.object)?;
            // The API server counts anew, whatever a saved copy says.
            remove(&mut given.object, "", &["status"]);
            self.input.quotas.push(given.object);
        } else if let Some(kind) = Kind::find(api_version, kind) {
            Object::from_json(kind, json)?;
            if kind == Kind::PersistentVolume {
                set_default(&mut given.object, &["status", "phase"], "Available");
            }
            // `kubectl create --dry-run=client` writes a status that allows no disruption.
            if kind == Kind::PodDisruptionBudget {
                remove(&mut given.object, "", &["status"]);
            }
            let entry = SavedObject::new(kind, &given.object)?;
            if let Body::PriorityClass(class) = &entry.object.body {
                self.defaults
                    .learn_priority_class(&entry.object.key.id, class);
            }
            self.input.objects.push(entry);
            self.volume_claims
                .extend((kind == Kind::PersistentVolumeClaim).then_some(given));
        } else if Defaults::reads(kind) {
            self.defaults.learn(kind, &given.object.to_string())?;
        } else if Autoscaler::read(kind, &given.object).is_some() {
            Autoscaler::check(&given.object)?;
            self.autoscalers.push(given);
        } else if Related::FOR_JOBS
            .iter()
            .any(|it| it.api.is(api_version, kind))
        {
            self.for_jobs.push(given.object);
        } else if kinds::makes_no_pods(api_version, kind, &given.object) {
            return self.pass_over(kind);
        } else {
            let reason = match group_of(api_version) {
                "kustomize.config.k8s.io" => Some(
                    "it must be rendered first: `kubectl kustomize DIR | nodesift simulate -f -`"
                        .to_owned(),
                ),
                group if kinds::WORKLOAD_GROUPS.contains(&group) => {
                    Some(format!("Kubernetes has no kind {kind} in {api_version}"))
                }
                _ => None,
            };
            let may_be_described = reason.is_none();
            let mut opaque = given.opaque(
                reason.unwrap_or("nodesift cannot tell which pods this kind makes".to_owned()),
            );
            opaque.may_be_described = may_be_described;
            self.input.opaque.push(opaque);
        }
        Ok(())
    }

    fn pass_over(&mut self, what: &str) -> Result<(), FieldError> {
        *self.passed_over.entry(what.to_owned()).or_default() += 1;
        Ok(())
    }

    /// Gives the object its namespace, and a name if it asks for one.
    fn read(&self, file: &str, kind: &str, json: &str) -> Result<Given, FieldError> {
        let mut object: Value = decode(json)?;
        if text(&object, "/metadata/namespace").is_empty() {
            set(&mut object, &["metadata", "namespace"], &*self.namespace);
        }
        let prefix = text(&object, "/metadata/generateName");
        if text(&object, "/metadata/name").is_empty() && !prefix.is_empty() {
            let name = format!("{prefix}{}", self.sources.len());
            set(&mut object, &["metadata", "name"], name);
        }
        Ok(Given {
            file: file.to_owned(),
            name: WorkloadName::from_metadata(kind, &object["metadata"]),
            object,
        })
    }

    pub fn finish(mut self) -> anyhow::Result<Input> {
        let mut sources = self.distinct_sources();
        let unseen = Inventory::default();
        let read = |it: &Given| Autoscaler::read(&it.name.kind, &it.object);
        let counts = ReplicaCounts::new(
            self.inventory.unwrap_or(&unseen),
            self.autoscalers.iter().filter_map(read),
        );
        let mut input = self.input;
        for given in &self.autoscalers {
            let Some(Autoscaler { target, least, .. }) = read(given) else {
                continue;
            };
            let is_given = sources.iter().any(|(source, _)| source.name == target);
            let is_raised = |live| (1..least).contains(&live);
            if !is_given && counts.live(&target).is_some_and(is_raised) {
                let reason = format!(
                    "it raises {target} to {least} replicas, and the input lacks that workload"
                );
                input.opaque.push(given.opaque(reason));
            }
        }
        for claim in &self.volume_claims {
            let checked = self
                .defaults
                .check_claim_bounds(&claim.name.namespace, &claim.object);
            checked.map_err(|error| claim.refused(error))?;
        }
        input.opaque.extend(resolve_references(&mut sources));
        let listed = |counts: &BTreeMap<String, usize>| {
            Vec::from_iter(counts.iter().map(|(kind, n)| format!("{n} {kind}")))
        };
        input.left_out = listed(&self.ignored);
        let mut reader = WorkloadReader::new(
            input,
            self.options,
            self.inventory,
            &self.defaults,
            &counts,
            &self.for_jobs,
        );
        for given in &self.autoscalers {
            reader.note_unknown(given, &given.name.kind, unknown_fields(&given.object));
        }
        for (given, maker) in sources {
            reader.add(given, &maker)?;
        }
        let mut input = reader.input;
        if !self.passed_over.is_empty() {
            (input.notes).push(format!(
                "Passed over: {}.",
                listed(&self.passed_over).join(", ")
            ));
        }
        Ok(input)
    }

    /// Each workload once, and none whose owner is in the input too.
    fn distinct_sources(&mut self) -> Vec<(Given, Maker)> {
        let (mut sources, mut places) = (Vec::<(Given, Maker)>::new(), HashMap::default());
        for (given, maker) in std::mem::take(&mut self.sources) {
            let group = group_of(text(&given.object, "/apiVersion"));
            let group = (!matches!(maker, Maker::BuiltIn(_))).then(|| group.to_owned());
            // As with `kubectl apply`, the later of two objects with one name wins.
            let key = (group, given.name.clone());
            let place = *places.entry(key).or_insert(sources.len());
            if place < sources.len() {
                let note = format!("{} is given twice; the later one counts.", given.name);
                self.input.notes.push(note);
                sources[place] = (given, maker);
            } else {
                sources.push((given, maker));
            }
        }
        let owned = |names: &HashSet<WorkloadName>, given: &Given| {
            given.owners().any(|it| names.contains(&it))
        };
        // A Job that was made by hand from a suspended CronJob runs all the same.
        let is_active = |given: &&Given| {
            given.name.kind.as_str() != "CronJob" || given.object["spec"]["suspend"] != true
        };
        let active = || sources.iter().map(|(given, _)| given).filter(is_active);
        let all: HashSet<_> = active().map(|given| given.name.clone()).collect();
        // Start from the objects that have no owner here, and drop what they own, level by level.
        // Objects that own each other in a ring are never reached, and so are kept.
        let mut counted: HashSet<_> = active()
            .filter(|given| !owned(&all, given))
            .map(|given| given.name.clone())
            .collect();
        loop {
            let below = Vec::from_iter(sources.extract_if(.., |(it, _)| owned(&counted, it)));
            if below.is_empty() {
                return sources;
            }
            let what = "object(s) whose owner is in the input too".to_owned();
            *self.passed_over.entry(what).or_default() += below.len();
            counted.extend(below.into_iter().map(|(given, _)| given.name));
        }
    }
}

/// A Rollout may take its template from a Deployment. Takes out those whose Deployment is missing.
fn resolve_references(sources: &mut Vec<(Given, Maker)>) -> Vec<Opaque> {
    let target = |given: &Given| {
        let reference = given.object.pointer("/spec/workloadRef")?;
        let [kind, name] = ["/kind", "/name"].map(|at| text(reference, at));
        let name = WorkloadName::new(kind, &given.name.namespace, name);
        (given.name.kind.as_str() == "Rollout").then_some(name)
    };
    let all = sources.iter().map(|(given, _)| given);
    let wanted: HashSet<_> = all.clone().filter_map(target).collect();
    let specs: HashMap<_, _> = (all.filter(|given| wanted.contains(&given.name)))
        .map(|given| (given.name.clone(), given.object["spec"].clone()))
        .collect();
    let mut missing = Vec::new();
    sources.retain_mut(|(given, _)| {
        let Some(target) = target(given) else {
            return true;
        };
        let Some(spec) = specs.get(&target) else {
            let reason = format!("it takes its pods from {target}, which the input lacks");
            missing.push(given.opaque(reason));
            return false;
        };
        for field in ["template", "selector"] {
            set_default(&mut given.object, &["spec", field], spec[field].clone());
        }
        true
    });
    missing
}
