//! The `autoscalers` section.

use std::time::Duration;

use crate::engine::Autoscalers;
use crate::model::FieldError;

const UNPROTECTED: &str = "autoscalers: with `addNodes` and without `protect`, an autoscaler removes the nodes \
    that nodesift has asked for, and adds them again without end, unless you protect those pods yourself";

pub fn check(autoscalers: &Autoscalers, warnings: &mut Vec<String>) -> Result<(), FieldError> {
    let is_allowed = |it: char| it.is_ascii_lowercase() || it.is_ascii_digit() || it == '-';
    let is_name = |name: &str| {
        (1..=63).contains(&name.len())
            && name.chars().all(is_allowed)
            && name.trim_matches('-') == name
    };
    let problem = "must be a namespace's name: up to 63 lower-case letters, digits and hyphens";
    FieldError::ensure(
        autoscalers.namespace.as_deref().is_none_or(is_name),
        "namespace",
        problem,
    )?;
    let range = Duration::from_secs(1)..=Duration::from_hours(24);
    FieldError::ensure(
        range.contains(&autoscalers.node_timeout),
        "nodeTimeout",
        "must be from 1s to 24h",
    )?;
    if autoscalers.add_nodes && !autoscalers.protect {
        warnings.push(UNPROTECTED.to_owned());
    }
    Ok(())
}
