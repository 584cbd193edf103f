//! From one object that makes pods to its workloads, as its operator, Kueue and the API server would treat it.

use std::cell::OnceCell;

use serde_json::Value;

use super::admission::ApiServerChecks;
use super::custom::{
    Field, Surroundings, UnknownField, train_job, unknown_annotations, unknown_fields,
};
use super::fields::check_spelling;
use super::flavors::{KueueQueues, NotAdmitted, QueuedJob};
use super::given::{Given, Input, Maker, OpaqueField, ReadOptions};
use super::groups::GroupedJob;
use super::kinds::queue_of;
use super::replicas::ReplicaCounts;
use super::revisions::Revisions;
use crate::model::json::text;
use crate::model::{Body, Defaults, FieldError, Kind, Labels, SavedObject, Sym};
use crate::sandbox::inventory::Inventory;
use crate::text::joined;
use crate::workload::Part;

pub(super) struct WorkloadReader<'a> {
    pub input: Input,
    options: &'a ReadOptions,
    checks: ApiServerChecks<'a>,
    surroundings: Surroundings<'a>,
    /// The cluster's related objects, and then the input's.
    related: Vec<&'a Value>,
    queues: KueueQueues<'a>,
    revisions: OnceCell<Revisions>,
}

fn parts_of(
    given: &Given,
    maker: &Maker,
    surroundings: Surroundings,
) -> Result<Vec<Part>, FieldError> {
    match maker {
        Maker::BuiltIn(kind) => Ok(vec![Part::whole(*kind, given.object.clone())]),
        Maker::Custom(translate) => translate(&Field::spec_of(&given.object, surroundings)),
        Maker::Described(description) => description.parts(&given.object, surroundings),
    }
}

impl<'a> WorkloadReader<'a> {
    pub fn new(
        input: Input,
        options: &'a ReadOptions,
        inventory: Option<&'a Inventory>,
        defaults: &'a Defaults,
        counts: &'a ReplicaCounts<'a>,
        related: &'a [Value],
    ) -> Self {
        let related = Vec::from_iter(inventory.iter().flat_map(|it| &it.related).chain(related));
        Self {
            input,
            options,
            checks: ApiServerChecks {
                defaults,
                inventory,
            },
            surroundings: Surroundings {
                defaults,
                counts,
                is_update: true,
            },
            queues: KueueQueues::new(related.iter().copied()),
            related,
            revisions: OnceCell::new(),
        }
    }

    pub fn add(&mut self, mut given: Given, maker: &Maker) -> anyhow::Result<()> {
        let added = self.try_to_add(&mut given, maker);
        added.map_err(|error| given.refused(error))
    }

    fn try_to_add(&mut self, given: &mut Given, maker: &Maker) -> Result<(), FieldError> {
        self.check_fields(given, maker)?;
        let is_train_job =
            matches!(maker, Maker::Custom(_)) && given.name.kind.as_str() == "TrainJob";
        if is_train_job && !self.expand_train_job(given)? {
            return Ok(());
        }
        let note = (self.surroundings.counts).settle(&given.name, &mut given.object);
        self.input.notes.extend(note);
        let mut parts = match self.unchanged_parts(given, maker)? {
            Some(parts) => parts,
            None => parts_of(given, maker, self.surroundings)?,
        };
        let spec = Field::spec_of(&given.object, self.surroundings);
        let mut notes = Vec::new();
        let mut job = GroupedJob::new(spec, &mut parts);
        let (of_group, fewest) = (job.mark(&mut notes)?, job.fewest_admitted()?);
        self.input.objects.extend(of_group);
        notes.extend(self.admit_to_queue(given, &mut parts, fewest));
        let named = notes.iter().map(|note| format!("{}: {note}", given.name));
        self.input.notes.extend(named);
        for mut part in parts {
            for claim in std::mem::take(&mut part.claims) {
                (self.checks.defaults).check_claim_bounds(&given.name.namespace, &claim)?;
                let claim = SavedObject::new(Kind::PersistentVolumeClaim, &claim)?;
                self.input.objects.push(claim);
            }
            let workload = self
                .checks
                .admit(&given.name, part, &mut self.input.notes)?;
            self.input.workloads.push(workload);
        }
        Ok(())
    }

    /// `None` unless the cluster's pods have its template already. Its controller then starts no update.
    fn unchanged_parts(
        &self,
        given: &Given,
        maker: &Maker,
    ) -> Result<Option<Vec<Part>>, FieldError> {
        let Some(inventory) = (self.checks.inventory).filter(|_| Revisions::exist_for(&given.name))
        else {
            return Ok(None);
        };
        let at_rest = Surroundings {
            is_update: false,
            ..self.surroundings
        };
        let (mut parts, revisions) = (
            parts_of(given, maker, at_rest)?,
            self.revisions.get_or_init(|| Revisions::new(inventory)),
        );
        (parts.iter_mut()).for_each(|it| it.revision = revisions.kept_by(&given.name, it));
        Ok(Some(parts).filter(|all| all.iter().all(|it| it.revision.is_some())))
    }

    fn check_fields(&mut self, given: &Given, maker: &Maker) -> Result<(), FieldError> {
        let unknown = match maker {
            Maker::Described(description) => Some(description.unknown_fields(&given.object)),
            _ => unknown_fields(&given.object),
        };
        match (maker, unknown) {
            (_, None) => {
                check_spelling(&given.object["spec"])?;
                // A pod that was saved from a cluster has many that Kueue wrote itself.
                let is_queued =
                    queue_of(&given.object).is_some() && given.name.kind.as_str() != "Pod";
                let unknown = is_queued.then(|| unknown_annotations(&given.object));
                self.note_unknown(given, &given.name.kind, unknown);
            }
            (Maker::Described(description), Some(unread))
                if !description.is_complete() && !unread.is_empty() =>
            {
                let paths = joined(unread.iter().map(|it| &it.path), ", ");
                let note = format!("{}: its description does not read {paths}.", given.name);
                self.input.notes.push(note);
                for field in unread {
                    self.leave_out(format!("{}.{}", given.name.kind, field.path));
                }
            }
            (_, unknown) => self.note_unknown(given, &given.name.kind, unknown),
        }
        Ok(())
    }

    /// `kind` is that of the object with the fields: the given one, or the runtime that it names.
    pub fn note_unknown(&mut self, given: &Given, kind: &str, unknown: Option<Vec<UnknownField>>) {
        for UnknownField { path, problem } in unknown.into_iter().flatten() {
            let name = format!("{kind}.{path}");
            if (self.options.ignored_fields.iter()).any(|it| it.eq_ignore_ascii_case(&name)) {
                self.leave_out(name);
            } else {
                let path = if kind == given.name.kind.as_str() {
                    path
                } else {
                    format!("{path} of its {kind}")
                };
                let error = given.refused(FieldError::new(path, problem));
                self.input.opaque_fields.push(OpaqueField { error, name });
            }
        }
    }

    fn leave_out(&mut self, what: String) {
        if !self.input.left_out.contains(&what) {
            self.input.left_out.push(what);
        }
    }

    /// False if its runtime is missing.
    fn expand_train_job(&mut self, given: &mut Given) -> Result<bool, FieldError> {
        match train_job::runtime_of(&given.object, self.related.iter().copied()) {
            Ok(runtime) => {
                self.note_unknown(given, text(runtime, "/kind"), unknown_fields(runtime));
                train_job::expand(&mut given.object, runtime, self.surroundings).map(|()| true)
            }
            Err(missing) => {
                let reason = format!(
                    "it takes its pods from {missing}, which is neither in the input nor to be read in the cluster"
                );
                self.input.opaque.push(given.opaque(reason));
                Ok(false)
            }
        }
    }

    /// Returns a note.
    fn admit_to_queue(
        &mut self,
        given: &Given,
        parts: &mut [Part],
        fewest: Option<u64>,
    ) -> Option<String> {
        let (queue, mut used) = (
            queue_of(&given.object).filter(|_| !parts.is_empty())?,
            Vec::new(),
        );
        let job = QueuedJob {
            queue,
            namespace: &given.name.namespace,
            namespace_labels: self.labels_of_namespace(&given.name.namespace),
            parts,
            fewest,
        };
        let admitted = self.queues.admit(job, self.checks.defaults, &mut used);
        for object in &used {
            self.note_unknown(given, text(object, "/kind"), unknown_fields(object));
        }
        let mut names = used.iter().skip(1).map(|it| text(it, "/metadata/name"));
        match (admitted, names.next().unwrap_or_default(), joined(names, " and ")) {
            (Ok(()), _, flavors) => (!flavors.is_empty())
                .then(|| format!("Kueue is taken to admit it once there is quota, with the ResourceFlavor {flavors}.")),
            (Err(NotAdmitted::Never(why)), queue, _) => {
                let refusal = format!("Kueue would not admit it: the ClusterQueue {queue} {why}.");
                (parts.iter_mut()).for_each(|it| it.refusal = Some(refusal.clone()));
                None
            }
            (Err(NotAdmitted::Missing(missing)), ..) => {
                self.leave_out(format!("the quota and flavors of Kueue's {missing}"));
                Some(format!(
                    "Kueue's {missing} is neither in the input nor to be read in the cluster, so no ClusterQueue's quota or ResourceFlavor applies."
                ))
            }
        }
    }

    fn labels_of_namespace(&self, name: &Sym) -> Labels {
        let of_cluster = self
            .checks
            .inventory
            .iter()
            .flat_map(|it| it.of_kind(Kind::Namespace));
        let saved = of_cluster
            .chain(&self.input.objects)
            .filter_map(|it| match &it.object.body {
                Body::Namespace(labels) if *it.object.key.id == **name => Some(labels),
                _ => None,
            });
        let own = (Sym::new("kubernetes.io/metadata.name"), name.clone());
        let others = saved
            .last()
            .into_iter()
            .flat_map(Labels::iter)
            .filter(|it| it.0 != own.0);
        others.cloned().chain([own.clone()]).collect()
    }
}
