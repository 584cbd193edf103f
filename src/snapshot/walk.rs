//! The objects of one file, through its documents and lists.

use std::ffi::OsStr;
use std::io::Read;
use std::path::Path;

use serde::de::IgnoredAny;
use serde_json::Value;
use serde_json::value::RawValue;

use super::{Document, MAX_BYTES, MAX_NESTING, Origin, Visitor};
use crate::files::{self, FileError, Piece};
use crate::model::{FieldError, Kind, Packed, Packer, api_struct, decode};
use crate::workload::WorkloadKind;

api_struct! {
    struct Envelope<'a> {
        api_version: String,
        kind: String,
        metadata: Identity<'a>,
        items: Option<Vec<&'a RawValue>>,
        spec: Option<IgnoredAny>,
    }

    struct Identity<'a> {
        name: String,
        namespace: String,
        annotations: Option<&'a RawValue>,
    }
}

/// The files and folders of a support bundle in which a fault loses nothing that a verdict rests on.
#[rustfmt::skip]
const SIDE_FILES: &[&str] = &[
    "analysis", "auth-cani-list", "clusterrolebindings", "clusterroles", "configmaps", "cronjobs",
    "custom-resource-definitions", "endpoints", "endpointslices", "events", "groups", "helm",
    "image-pull-secrets", "ingress", "leases", "network-policy", "rolebindings", "roles",
    "secrets", "serviceaccounts",
];

/// Fields by which the kinds that scheduling reads can be told from others.
#[rustfmt::skip]
const TELLING_FIELDS: &[&str] = &[
    "/provisioner", "/spec/accessModes", "/spec/containers", "/spec/devices", "/spec/drivers", "/spec/hard",
    "/spec/limits", "/spec/maxUnavailable", "/spec/minAvailable", "/spec/minMember", "/spec/taints", "/spec/template",
    "/status/allocatable", "/status/capacity", "/value",
];

pub(super) struct Walk<'a, 'v> {
    pub file: &'a Path,
    pub visitor: &'a mut Visitor<'v>,
    /// Whether the file was only found in a dump's folder, and may hold anything.
    pub may_be_foreign: bool,
    pub origin: &'a mut Origin,
    /// Whether something that is no Kubernetes object was passed over.
    pub has_foreign: bool,
}

/// Where a document is, and the type that the list around it implies.
#[derive(Default)]
struct Place {
    name: String,
    api_version: String,
    kind: String,
    depth: usize,
}

impl Place {
    fn of_document(number: usize) -> Self {
        Self {
            name: format!("document {number}"),
            ..Self::default()
        }
    }

    /// The same place, with the type that a document gives itself.
    fn typed_by(&self, envelope: &Envelope) -> Self {
        let either =
            |own: &String, implied: &String| if own.is_empty() { implied } else { own }.clone();
        Self {
            api_version: either(&envelope.api_version, &self.api_version),
            kind: either(&envelope.kind, &self.kind),
            name: self.name.clone(),
            depth: self.depth,
        }
    }

    fn of_item(&self, number: usize) -> Self {
        let kind = self.kind.strip_suffix("List").unwrap_or_default();
        let api_version = (!kind.is_empty()).then(|| self.api_version.clone());
        Self {
            name: format!("{}, item {number}", self.name),
            api_version: api_version.unwrap_or_default(),
            kind: kind.to_owned(),
            depth: self.depth + 1,
        }
    }
}

impl Walk<'_, '_> {
    pub fn run(&mut self) -> Result<(), String> {
        match self.read() {
            Err(_)
                if self.may_be_foreign
                    && (is_side_file(self.file) || !mentions_objects(self.file)) =>
            {
                self.has_foreign = true
            }
            result => result?,
        }
        Ok(())
    }

    fn read(&mut self) -> Result<(), String> {
        let (mut documents, mut items) = (1, 0);
        let mut list = Place::of_document(documents);
        // Items without a type, in a list that names its own only at its end.
        let (mut untyped, mut packer) = (Vec::<(usize, Packed)>::new(), Packer::default());
        for piece in files::stream(self.file, MAX_BYTES).map_err(|error| error.to_string())? {
            match piece.map_err(|error| Self::describe(&error))? {
                Piece::Head(json) => list = list.typed_by(&decode(&json).unwrap_or_default()),
                Piece::Item(json) => {
                    items += 1;
                    let lacks_kind = || decode(&json).is_ok_and(|it: Envelope| it.kind.is_empty());
                    if list.kind.is_empty() && (!untyped.is_empty() || lacks_kind()) {
                        untyped.push((items, packer.pack(&json)));
                    } else {
                        self.visit(&json, &list.of_item(items))?;
                    }
                }
                Piece::Rest(json) => {
                    list = list.typed_by(&decode(&json).unwrap_or_default());
                    if list.kind.is_empty() || list.kind.ends_with("List") {
                        for (number, item) in &untyped {
                            self.visit(&item.unpack(), &list.of_item(*number))?;
                        }
                    }
                    self.visit(&json, &Place::of_document(documents))?;
                    (documents, items, untyped) = (documents + 1, 0, Vec::new());
                    list = Place::of_document(documents);
                }
            }
        }
        // A gate must not pass because the command that feeds it has failed.
        if documents == 1 && self.file == Path::new("-") {
            return Err("holds no object".to_owned());
        }
        Ok(())
    }

    fn describe(error: &FileError) -> String {
        let advice = match error {
            FileError::NotText => {
                ". If it is an archive, such as a support bundle, unpack it and give the folder"
            }
            FileError::Json(_)
            | FileError::Yaml {
                may_be_json: true, ..
            } => {
                ". If it is from `kubectl cluster-info dump`, which mixes in logs, run that with `--all-namespaces --output-directory DIR` and give the folder"
            }
            _ => "",
        };
        format!("{error}{advice}")
    }

    fn visit(&mut self, json: &str, around: &Place) -> Result<(), String> {
        let located = |error: FieldError| format!("{}: {error}", around.name);
        let envelope = match json.starts_with('[') {
            true => decode(json).map(|items| Envelope {
                items,
                ..Envelope::default()
            }),
            false => decode(json),
        };
        let envelope = envelope.map_err(located)?;
        if self.may_be_foreign && around.kind.is_empty() && envelope.is_foreign() {
            self.has_foreign = true;
            return Ok(());
        }
        let place = around.typed_by(&envelope);
        let kind = &*place.kind;
        let has_items = envelope.items.is_some();
        // A custom kind may have such a name too.
        if (kind.ends_with("List") && envelope.spec.is_none()) || (kind.is_empty() && has_items) {
            if place.depth >= MAX_NESTING {
                return Err(format!("holds lists more than {MAX_NESTING} deep"));
            }
            if let Some(annotations) = envelope.metadata.annotations {
                self.origin.learn(annotations.get()).map_err(located)?;
            }
            let mut items = envelope.items.iter().flatten().zip(1..);
            return items
                .try_for_each(|(item, number)| self.visit(item.get(), &place.of_item(number)));
        }
        if self.may_be_foreign && kind.is_empty() && around.depth > 0 && !bears_on_scheduling(json)
        {
            self.has_foreign = true;
            return Ok(());
        }
        check_kind(kind).map_err(located)?;
        let document = Document {
            file: self.file,
            api_version: &place.api_version,
            kind,
            json,
        };
        let (namespace, name) = (&envelope.metadata.namespace, &envelope.metadata.name);
        (self.visitor)(document).map_err(|error| match (namespace.as_str(), name.as_str()) {
            (_, "") => format!("{} ({kind}): {error}", place.name),
            ("", _) => format!("{kind} {name}: {error}"),
            _ => format!("{kind} {namespace}/{name}: {error}"),
        })
    }
}

/// Below `cluster-resources`, a folder is named after a kind and its files after namespaces.
fn is_side_file(file: &Path) -> bool {
    let mut names = file
        .iter()
        .rev()
        .map(|it| Path::new(it).file_stem().unwrap_or_default());
    let (own, folder) = (names.next(), names.next());
    let is_listed = |name: Option<&OsStr>| SIDE_FILES.iter().any(|it| name == Some(OsStr::new(it)));
    let is_in_bundle = names.next() == Some(OsStr::new("cluster-resources"));
    is_listed(if is_in_bundle { folder } else { own })
}

/// For an item of a list that names no kind.
fn bears_on_scheduling(json: &str) -> bool {
    let object: Value = decode(json).unwrap_or_default();
    TELLING_FIELDS.iter().any(|it| object.pointer(it).is_some())
}

/// Tells a damaged dump, which must not pass for a smaller cluster, from any other file.
fn mentions_objects(file: &Path) -> bool {
    let mut start = Vec::new();
    let read = std::fs::File::open(file).and_then(|it| it.take(1 << 16).read_to_end(&mut start));
    let text = encoding_rs::UTF_8.decode(&start).0;
    read.is_err() || text.contains("apiVersion") || text.contains("metadata")
}

impl Envelope<'_> {
    /// Whether nothing suggests an object, not even one whose kind was forgotten.
    fn is_foreign(&self) -> bool {
        self.kind.is_empty()
            && self.items.is_none()
            && (self.metadata.name.is_empty() || self.spec.is_none())
    }
}

/// Unknown kinds are passed over, so a mistyped one would go unnoticed.
fn check_kind(kind: &str) -> Result<(), FieldError> {
    let known = Kind::ALL.iter().map(|known| known.api().kind);
    let mut known = known.chain(WorkloadKind::all().map(WorkloadKind::name));
    let is_allowed = |letter: char| letter.is_ascii_alphanumeric() || letter == '-';
    let problem = match known.find(|known| known.eq_ignore_ascii_case(kind)) {
        Some(meant) if meant != kind => format!("`{kind}` must be written `{meant}`"),
        _ if kind.is_empty() => "is missing".to_owned(),
        _ if !kind.chars().all(is_allowed) => "may hold only ASCII letters and digits".to_owned(),
        _ => return Ok(()),
    };
    Err(FieldError::new("kind", problem))
}
