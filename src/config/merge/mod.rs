//! Adding nodesift to an operator's KubeSchedulerConfiguration.
//!
//! What the nodesift config changes from the defaults is taken as meant. What the file changes
//! must hold afterwards too, so wherever nodesift takes part its config must say the same.

mod arguments;
mod document;
mod extenders;
mod profiles;

use std::path::Path;

use serde_json::{Value, json};

use self::document::Document;
pub use self::extenders::UNBATCHED;
use self::profiles::Pair;
use super::Config;
use super::profile::ProfileSpec;
use super::scheduler::MAX_BACKOFF;
use crate::files::FileError;
use crate::model::json::set_default;
use crate::model::{DEFAULT_SCHEDULER, Features, FieldError, Release, Witness};

pub struct Merged {
    pub configuration: Value,
    pub warnings: Vec<String>,
}

#[derive(Debug, thiserror::Error)]
pub enum MergeError {
    #[error(transparent)]
    File(#[from] FileError),
    #[error(transparent)]
    Field(#[from] FieldError),
    #[error("nodesift cannot be added without changing how pods are scheduled:\n- {}", .0.join("\n- "))]
    Conflicts(Vec<String>),
}

#[derive(Default)]
struct Findings {
    conflicts: Vec<String>,
    warnings: Vec<String>,
}

impl Config {
    /// `url` is where kube-scheduler reaches nodesift.
    pub fn merge_into(&self, file: &Path, url: &str) -> Result<Merged, MergeError> {
        let (configuration, document) = Document::read(file)?;
        // The file does not name its release, and may spell out the defaults of any.
        let merge = |release| {
            let features = self.overrides.apply(Features::of(release, Witness::Nobody));
            self.merge(configuration.clone(), &document, url, features)
        };
        let (mut configuration, mut findings) = merge(Release::ASSUMED);
        for (other, other_findings) in Release::later().map(merge) {
            if other_findings.conflicts.len() < findings.conflicts.len() {
                (configuration, findings) = (other, other_findings);
            }
        }
        if !findings.conflicts.is_empty() {
            return Err(MergeError::Conflicts(findings.conflicts));
        }
        Ok(Merged {
            configuration,
            warnings: findings.warnings,
        })
    }

    fn merge(
        &self,
        mut configuration: Value,
        document: &Document,
        url: &str,
        features: Features,
    ) -> (Value, Findings) {
        let (role, mut findings) = (self.settings.role, Findings::default());
        extenders::check(&document.extenders, url, role, &mut findings);
        let mut has_other_scorers =
            (document.extenders.iter()).any(|it| it.scores() && !it.is_at(url));

        let (field, seconds) = MAX_BACKOFF;
        let initial = configuration["podInitialBackoffSeconds"].as_u64();
        let longest = initial.unwrap_or(1).max(seconds.into());
        set_default(&mut configuration, &[field], longest);

        if configuration["profiles"][0].is_null() {
            configuration["profiles"] = json!([{"schedulerName": DEFAULT_SCHEDULER}]);
        }
        for (index, theirs) in document.profiles.iter().enumerate() {
            let pair = Pair {
                theirs,
                ours: self.spec_for(theirs),
                document,
                role,
                features,
            };
            let profile = &mut configuration["profiles"][index];
            let was_merged = document.extenders.iter().any(|it| it.is_at(url));
            pair.check(profile, was_merged, &mut findings);
            self.align(pair.ours, theirs, profile, features);
            pair.apply(profile, self.sample_for(pair.ours));
            has_other_scorers |= pair.may_score_otherwise();
        }
        let mut weight = self.extender_weight();
        if weight > 1 && has_other_scorers {
            findings.warnings.push("another extender or plugin may score, so nodesift's scores are only added to the others and its \
                 policies count for less than their weights. To let them decide, give its extender a weight such as 1000".to_owned());
            weight = 1;
        }
        extenders::register(&mut configuration, &document.extenders, url, role, weight);
        // Adding these would make this scheduler take pods that belong to another.
        for name in self.specs.iter().map(ProfileSpec::scheduler_name) {
            let mut used = document.profiles.iter().map(|theirs| self.spec_for(theirs));
            if !used.any(|ours| ours.scheduler_name() == name) {
                findings.warnings.push(format!(
                    "nodesift's profile {name} gets no pods from this scheduler; \
                     add a profile of that name if it should"
                ));
            }
        }

        (configuration, findings)
    }

    /// The profile that serves the pods of one of kube-scheduler's.
    fn spec_for(&self, theirs: &ProfileSpec) -> &ProfileSpec {
        let is_namesake = |ours: &&ProfileSpec| ours.scheduler_name() == theirs.scheduler_name();
        let namesake = self.specs.iter().find(is_namesake);
        namesake.unwrap_or(&self.specs[0])
    }
}
