//! The ResourceQuota that keeps the rest of a gang from being created.

use std::sync::Arc;

use crate::cluster::Cluster;
use crate::model::{GangId, Pod, Sym, decode};
use crate::workload::quota::Quotas;

#[derive(Clone, Debug, PartialEq)]
pub struct FullQuota {
    pub name: Sym,
    /// With the figures.
    pub refusal: String,
    /// Another gang of the namespace whose waiting members use the quota too.
    pub rival: Option<GangId>,
}

/// Judges by one more pod like any of `members`.
pub(super) fn full_quota(
    cluster: &Cluster,
    id: &GangId,
    members: &[Arc<Pod>],
) -> Option<FullQuota> {
    let mut quotas = Vec::from_iter(cluster.quotas().in_namespace(&id.namespace));
    quotas.sort_by_key(|(name, _)| *name);
    let member = members.last().filter(|_| !quotas.is_empty())?;
    let document = decode(member.document.as_ref()?).ok()?;
    let (name, refusal) = quotas.into_iter().find_map(|(name, quota)| {
        let mut alone = Quotas::new([&**quota].into_iter(), &[]);
        Some((name.clone(), alone.admit(member, &document).err()?))
    })?;
    let gangs = cluster.gangs();
    let is_rival = |other: &&GangId| {
        other.namespace == id.namespace && *other != id && gangs.placed.of(other).next().is_none()
    };
    let rival = gangs.unbound.gangs().filter(is_rival).min().cloned();
    Some(FullQuota {
        name,
        refusal,
        rival,
    })
}

impl FullQuota {
    /// Follows "is waiting until all members exist".
    pub(super) fn reason(&self) -> String {
        let rival = self.rival.as_ref().map(|it| {
            format!(
                "; pod group {:?} waits too and uses part of it",
                it.to_string()
            )
        });
        format!(
            "the ResourceQuota {} admits no more of them{}",
            self.name,
            rival.unwrap_or_default()
        )
    }
}
