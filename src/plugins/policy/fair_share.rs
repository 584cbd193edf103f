//! FairShare: at equal priority, the team that holds the least goes first. The order is the
//! engine's, and this plugin only turns it on.

use std::collections::BTreeMap;
use std::sync::Arc;

use schemars::JsonSchema;
use serde::Deserialize;

use crate::cluster::TeamRules;
use crate::framework::{Args, Facts, Plugin};
use crate::model::{FieldError, Kind, Sym};
use crate::plugins::Built;

const WEIGHTS: std::ops::RangeInclusive<f64> = 0.001..=1_000_000.0;

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Arguments {
    /// A label of the namespace, or else of the pod, whose value is the team. Without it, each namespace is a team.
    team_label: Option<Sym>,
    /// By team. One of weight 2 holds twice as much before it is behind one of weight 1, the default.
    weights: BTreeMap<Sym, f64>,
}

struct FairShare(Arc<TeamRules>);

pub fn build(args: &Args) -> Built {
    let Arguments {
        team_label,
        weights,
    } = args.parse()?;
    let is_key =
        |it: &Sym| !it.is_empty() && !it.contains(|it: char| it.is_whitespace() || it == '=');
    FieldError::ensure(
        team_label.iter().all(is_key),
        "teamLabel",
        "must be the key of a label",
    )?;
    for (team, weight) in &weights {
        let problem = format!("must be from {} to {}", WEIGHTS.start(), WEIGHTS.end());
        FieldError::ensure(
            WEIGHTS.contains(weight),
            format_args!("weights.{team}"),
            &problem,
        )?;
    }
    let rules = TeamRules {
        label: team_label,
        weights,
    };
    Ok(Arc::new(FairShare(rules.into())))
}

impl Plugin for FairShare {
    fn facts(&self) -> Facts {
        Facts {
            teams: Some(self.0.clone()),
            only_scores: true,
            ..Facts::needing(&[Kind::Namespace])
        }
    }
}
