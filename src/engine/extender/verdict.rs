//! What filter answers.

use std::borrow::Cow;
use std::collections::BTreeSet;

use crate::framework::Failure;
use crate::model::Sym;

/// What became of one offered node.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Verdict {
    Fits,
    /// Another node was chosen, or the name was offered twice.
    LeftOut,
    Rejected(Cow<'static, str>),
    /// Rejected until the pod's victims there have gone.
    Clearing(Cow<'static, str>),
}

/// kube-scheduler copies a verb's error into the pod's condition, where `explain` knows it by these words.
pub const NO_NODE_FITS: &str = "no node fits";
pub const NOT_READY: &str = "nodesift is not ready";

#[derive(Debug, thiserror::Error)]
pub enum FilterError {
    #[error(transparent)]
    Plugin(#[from] Failure),
    #[error(
        "an earlier bind of this pod to node {0} is not settled yet: it may still succeed, so the pod will be tried again later"
    )]
    Unsettled(Sym),
    #[error("nodesift has already bound this pod to node {0}")]
    AlreadyBound(Sym),
    #[error(
        "{NO_NODE_FITS}, and the pod is being retried too often, so kube-scheduler is told to back off: {0}"
    )]
    Braked(String),
}

/// Passes that node alone; `None` if it was not offered.
pub(super) fn passing_only(node: &str, names: &[impl AsRef<str>]) -> Option<Vec<Verdict>> {
    let position = names.iter().position(|name| name.as_ref() == node)?;
    let mut verdicts = vec![Verdict::LeftOut; names.len()];
    verdicts[position] = Verdict::Fits;
    Some(verdicts)
}

/// Without counts, which change with each sample of nodes.
pub(super) fn distinct_reasons(verdicts: &[Verdict]) -> String {
    let messages = verdicts.iter().filter_map(|verdict| match verdict {
        Verdict::Rejected(message) | Verdict::Clearing(message) => Some(&**message),
        Verdict::Fits | Verdict::LeftOut => None,
    });
    let mut messages: Vec<_> = messages.collect();
    messages.dedup();
    let reasons: BTreeSet<_> = messages.iter().flat_map(|one| one.split(", ")).collect();
    Vec::from_iter(reasons).join(", ")
}
