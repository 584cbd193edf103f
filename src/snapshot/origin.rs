//! What a snapshot records of how it was taken, in the annotations of its List.

use serde_json::{Value, json};

use crate::model::{Defaults, FieldError, Kept, Kind, KindApi, Related, Release, decode};
use crate::workload::fingerprint::Fingerprints;

const VERSION: &str = "nodesift/kubernetes-version";
const KEPT: &str = "nodesift/kept-fields";
const FORBIDDEN: &str = "nodesift/forbidden-kinds";
const FINGERPRINTS: &str = "nodesift/template-fingerprints";

/// The default is for a dump that records nothing.
#[derive(Default)]
pub struct Origin {
    /// The API server's.
    pub release: Option<Release>,
    pub kept: Kept,
    pub fingerprints: Fingerprints,
    /// The kinds that the user was not allowed to list.
    pub forbidden: Vec<KindApi>,
}

impl Origin {
    pub fn annotations(&self) -> Value {
        let mut annotations = json!({KEPT: self.kept.record()});
        if let Some(release) = self.release {
            annotations[VERSION] = release.to_string().into();
        }
        if !self.fingerprints.0.is_empty() {
            annotations[FINGERPRINTS] = json!(self.fingerprints).to_string().into();
        }
        if !self.forbidden.is_empty() {
            let kinds = Vec::from_iter(self.forbidden.iter().map(|api| api.name));
            annotations[FORBIDDEN] = kinds.join(",").into();
        }
        annotations
    }

    /// Of several lists, the newest release counts, and only the fields that all have kept.
    pub(super) fn learn(&mut self, annotations: &str) -> Result<(), FieldError> {
        let annotations: Value = decode(annotations)?;
        let text = |key| annotations[key].as_str().unwrap_or_default();
        self.release = self.release.max(text(VERSION).parse().ok());
        if annotations.get(KEPT).is_some() {
            let located =
                |error: FieldError| error.under(format_args!("metadata.annotations[{KEPT}]"));
            self.kept.narrow(&decode(text(KEPT)).map_err(located)?);
        }
        // Without them every update is played, which errs on the safe side.
        let saved: Fingerprints = decode(text(FINGERPRINTS)).unwrap_or_default();
        self.fingerprints.0.extend(saved.0);
        let kinds = (Kind::ALL.iter().map(|kind| kind.api())).chain(Defaults::KINDS);
        for api in kinds.chain(Related::all().map(|related| related.api)) {
            let is_new = self.forbidden.iter().all(|known| known.name != api.name);
            if is_new && text(FORBIDDEN).split(',').any(|kind| kind == api.name) {
                self.forbidden.push(api);
            }
        }
        Ok(())
    }
}
