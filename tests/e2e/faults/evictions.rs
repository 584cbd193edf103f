//! What must hold of every eviction in a fault run, judged without nodesift.

use std::collections::BTreeSet;

use lab::{Api, condition, name_of};
use serde_json::{Value, json};

use super::world::{PRIORITIES, World, is_terminating, label};

pub const PROTECTED: &str = "protected";
pub const BUDGETED: &str = "budgeted";
const ALLOWED_DISRUPTIONS: usize = 2;

pub fn guard() -> Value {
    json!({"hardBudgets": true, "protected": {"matchLabels": {PROTECTED: "yes"}}})
}

/// Stands in for the disruption controller too, as one that is slow and never gives a
/// disruption back: it debits the budget only once it has seen the victim.
pub struct Audit {
    budget: Value,
    victims: BTreeSet<String>,
    spent: usize,
}

impl Audit {
    pub fn start(api: &Api) -> Self {
        let budget = api.create(json!({
            "apiVersion": "policy/v1", "kind": "PodDisruptionBudget",
            "metadata": {"name": BUDGETED, "namespace": "default"},
            "spec": {"maxUnavailable": ALLOWED_DISRUPTIONS, "selector": {"matchLabels": {BUDGETED: "yes"}}},
        }));
        let audit = Self {
            budget,
            victims: BTreeSet::new(),
            spent: 0,
        };
        audit.publish(api);
        audit
    }

    fn publish(&self, api: &Api) {
        let allowed = ALLOWED_DISRUPTIONS - self.spent;
        api.patch_status(&self.budget, json!({"disruptionsAllowed": allowed}));
    }

    /// The test's own deletes take effect at once, so every terminating pod is a victim.
    #[track_caller]
    pub fn check(&mut self, api: &Api, world: &World, may_guard_lapse: bool) {
        for victim in world.pods.iter().filter(|pod| is_terminating(pod)) {
            let name = name_of(victim);
            let is_marked = condition(victim, "DisruptionTarget").is_some();
            assert!(is_marked, "evicted without DisruptionTarget: {victim}");
            assert_ne!(victim["spec"]["priority"], PRIORITIES[1], "{name}");
            if may_guard_lapse {
                self.victims.insert(name.to_owned());
                continue;
            }
            assert_eq!(label(victim, PROTECTED), "", "{name}");
            if self.victims.insert(name.to_owned()) && label(victim, BUDGETED) == "yes" {
                self.spent += 1;
                assert!(self.spent <= ALLOWED_DISRUPTIONS, "{name} broke the budget");
                self.publish(api);
            }
        }
    }

    pub fn count(&self) -> usize {
        self.victims.len()
    }
}

/// The pods that nodesift has marked as victims, and not deleted. kube-scheduler leaves its own
/// marks for the disruption controller to clear.
pub fn marked_survivors(world: &World) -> Vec<&str> {
    let is_marked = |pod: &&Value| {
        let message = condition(pod, "DisruptionTarget").and_then(|it| it["message"].as_str());
        message.is_some_and(|it| it.ends_with("(by nodesift)"))
    };
    world.pods.iter().filter(is_marked).map(name_of).collect()
}

/// What the disruption controller does for the marks that a killed nodesift leaves.
pub fn clear_stale_marks(api: &Api) {
    for pod in api.pods().iter().filter(|pod| !is_terminating(pod)) {
        if condition(pod, "DisruptionTarget").is_some() {
            api.patch_status(pod, json!({"conditions": []}));
        }
    }
}
