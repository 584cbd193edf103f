//! The two ways in which a pod does not get a node.

use std::borrow::Cow;

use smallvec::{SmallVec, smallvec};

/// A node does not suit a pod. Reasons are constant text: kube-scheduler retries a pod whenever
/// its message changes, so figures belong in `Filter::detail`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Rejection {
    pub reasons: SmallVec<[Cow<'static, str>; 2]>,
    /// Whether removing pods from the node could help.
    pub resolvable: bool,
}

impl Rejection {
    pub fn resolvable(reason: impl Into<Cow<'static, str>>) -> Self {
        Self {
            reasons: smallvec![reason.into()],
            resolvable: true,
        }
    }

    pub fn unresolvable(reason: impl Into<Cow<'static, str>>) -> Self {
        Self {
            reasons: smallvec![reason.into()],
            resolvable: false,
        }
    }

    /// Takes each reason with whether it is resolvable. The whole is if all are.
    pub fn of_all(all: impl Iterator<Item = (impl Into<Cow<'static, str>>, bool)>) -> Self {
        let (mut reasons, mut resolvable) = (SmallVec::new(), true);
        for (reason, is_resolvable) in all {
            resolvable &= is_resolvable;
            reasons.push(reason.into());
        }
        Self {
            reasons,
            resolvable,
        }
    }

    /// All reasons as one text.
    pub fn into_message(mut self) -> Cow<'static, str> {
        if self.reasons.len() == 1 {
            self.reasons.remove(0)
        } else {
            self.reasons.join(", ").into()
        }
    }
}

/// A plugin could not judge the pod at all.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{plugin}: {message}")]
pub struct Failure {
    pub plugin: &'static str,
    pub message: String,
}

impl Failure {
    pub fn new(plugin: &'static str, message: String) -> Self {
        Self { plugin, message }
    }
}
