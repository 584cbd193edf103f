//! Amounts of resources, in the words that every command uses.

use crate::model::ResourceName;
use crate::sandbox::usage::{FULL, Share};

pub fn amount(resource: &str, amount: i64) -> String {
    ResourceName::new(resource).show(amount)
}

pub fn percent(share: Share) -> String {
    let fraction = share.fraction();
    fraction.map_or_else(|| "-".to_owned(), |part| format!("{:.0}%", 100.0 * part))
}

pub fn used(resource: &str, share: Share) -> String {
    let [requested, allocatable] =
        [share.requested, share.allocatable].map(|n| amount(resource, n));
    format!("{requested} of {allocatable}")
}

pub fn zone_name(zone: &str) -> &str {
    if zone.is_empty() { "no zone" } else { zone }
}

pub fn used_with_percent(resource: &str, share: Share) -> String {
    format!("{} ({})", used(resource, share), percent(share))
}

pub fn meaning_of_stranded() -> String {
    let full = 100.0 * FULL;
    format!(
        "Stranded capacity is free, but on a node whose cpu, memory or pod slots are at least {full:.0}% taken."
    )
}
