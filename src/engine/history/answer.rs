//! What nodesift last told kube-scheduler about a pod, kept until the pod is bound.

use std::cmp::Reverse;

use super::decision::{NodeScores, Outcome};
use crate::cluster::{NodeId, Nodes};
use crate::framework::ScoreTable;
use crate::model::{GangId, Sym};
use crate::planner::Grounds;

pub enum Answer {
    Rejected,
    /// kube-scheduler picks among the nodes that passed.
    Passed,
    /// The same, and it has asked for their scores.
    Scored(ScoreTable),
    Chosen {
        node: Sym,
        reason: String,
        ranking: Ranking,
    },
}

/// The scores of the pod's node, and of the best other one.
type Ranking = [Option<NodeScores>; 2];

impl Answer {
    pub fn chosen(nodes: &Nodes, node: NodeId, grounds: &Grounds) -> Self {
        let (reason, ranking) = match grounds {
            Grounds::Nominated => ("it was nominated to that node".to_owned(), [None, None]),
            Grounds::OnlyFit => ("no other offered node fitted".to_owned(), [None, None]),
            Grounds::Scores(table) => {
                let (fitting, ranking) = (table.nodes.len(), rank(nodes, table, Some(node)));
                let is_tied =
                    matches!(&ranking, [Some(own), Some(other)] if own.total == other.total);
                let by = if is_tied {
                    "chance among the best scores"
                } else {
                    "the best score"
                };
                (
                    format!("nodesift chose it by {by} of {fitting} nodes that fitted"),
                    ranking,
                )
            }
        };
        Self::Chosen {
            node: nodes.name(node).clone(),
            reason,
            ranking,
        }
    }

    pub fn in_batch(mut self) -> Self {
        if let Self::Chosen { reason, .. } = &mut self {
            reason.push_str(", and bound it in a batch");
        }
        self
    }

    /// For the member of a gang.
    pub fn planned(node: Sym, gang: &GangId) -> Self {
        Self::Chosen {
            node,
            reason: format!("nodesift planned it with the rest of pod group {gang}"),
            ranking: [None, None],
        }
    }

    pub(super) fn scored_nodes(&self) -> usize {
        match self {
            Self::Scored(table) => table.nodes.len(),
            _ => 0,
        }
    }
}

/// What to record, and why, of a pod that was bound to `node` after this answer.
pub(super) fn placement(answer: Option<Answer>, nodes: &Nodes, node: &Sym) -> (Outcome, String) {
    let unscored = |reason: &str| (reason.to_owned(), [None, None]);
    let (reason, [scores, runner_up]) = match answer {
        Some(Answer::Chosen {
            node: chosen,
            reason,
            ranking,
        }) if chosen == *node => (reason, ranking),
        Some(Answer::Chosen { node: chosen, .. }) => unscored(&format!(
            "something else bound it here; nodesift had chosen {chosen}"
        )),
        Some(Answer::Scored(table)) => (
            format!(
                "kube-scheduler chose it of {} nodes that fitted, adding its own scores to nodesift's",
                table.nodes.len()
            ),
            rank(nodes, &table, nodes.id(node)),
        ),
        Some(Answer::Passed) => {
            unscored("kube-scheduler took it from the nodes that nodesift passed")
        }
        Some(Answer::Rejected) | None => {
            unscored("it was bound although this nodesift had approved no node for it")
        }
    };
    (
        Outcome::Placed {
            node: node.clone(),
            scores,
            runner_up,
        },
        reason,
    )
}

fn rank(nodes: &Nodes, table: &ScoreTable, node: Option<NodeId>) -> Ranking {
    let own = table.nodes.iter().position(|id| Some(*id) == node);
    let others = (0..table.nodes.len()).filter(|place| Some(*place) != own);
    [
        own,
        others.min_by_key(|place| Reverse(table.totals[*place])),
    ]
    .map(|place| {
        let place = place?;
        Some(NodeScores {
            name: nodes.get(table.nodes[place])?.name.clone(),
            scores: table
                .column(place)
                .map(|(plugin, score)| (plugin.into(), score))
                .collect(),
            total: table.totals[place],
        })
    })
}
