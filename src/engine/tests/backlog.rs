//! Thousands of unschedulable pods, and one that is retried without a pause.

use super::*;

fn with_full_node() -> World {
    let mut world = World::deciding(&["n"]);
    world.apply(cpus("filler", 4).on("n"));
    world
}

impl World {
    /// Says whether the answer was an error.
    fn fail_attempt(&mut self, pod: &lab::Pod) -> bool {
        let is_error = self.verdicts(pod, &["n"]).is_err();
        let reason = if is_error {
            "SchedulerError"
        } else {
            "Unschedulable"
        };
        let condition = json!({"type": "PodScheduled", "status": "False", "reason": reason});
        self.apply(
            pod.clone()
                .with(json!({"status": {"conditions": [condition]}})),
        );
        is_error
    }

    /// How many pods the next tick looks at.
    fn reviews(&mut self) -> usize {
        self.now += Duration::from_secs(1);
        let (moment, cluster) = (self.engine.moment(self.now), self.engine.cluster());
        self.engine
            .queue
            .due_for_review(cluster, moment, usize::MAX)
            .len()
    }
}

#[test]
fn an_urgent_pod_is_reviewed_first_behind_pods_that_all_differ() {
    let mut world = with_full_node();
    for index in 0..1000 {
        world.fail_attempt(&cpus(&format!("held-{index}"), 1).label("index", &index.to_string()));
    }
    world.reject(&with_priority(cpus("urgent", 4), 100), &["n"]);
    world.apply(node("n").label("changed", "yes"));
    world.now += Duration::from_secs(1);
    let no_time_to_spare = || false;
    let actions = world.engine.tick(world.now, no_time_to_spare);
    assert_eq!(
        Vec::from_iter(actions.into_iter().map(describe)),
        ["evict [filler] for urgent"]
    );
}

#[test]
fn like_pods_are_judged_once_and_again_only_after_a_change_that_could_help() {
    let mut world = with_full_node();
    (0..150).for_each(|index| world.reject(&cpus(&format!("held-{index}"), 1), &["n"]));
    world.reject(&pod("follower").affinity(HOSTNAME, "leader"), &["n"]);
    assert_eq!(world.reviews(), 151);
    world.engine.tick(world.now, || true);
    world.engine.tick(world.now, || true);
    assert_eq!(world.reviews(), 0, "two ticks cover 128 pods one by one");

    world.apply(pod("bystander").on("n"));
    assert_eq!(world.reviews(), 1, "an arrival can help only the follower");
    world.delete("bystander");
    assert_eq!(world.reviews(), 151);
    world.apply(pod("leader").label("app", "leader").on("n"));
    assert_eq!(world.wait(1), ["wake follower"]);
}

#[test]
fn pods_that_a_policy_tells_apart_share_no_verdict() {
    let rule =
        json!({"name": "named", "expression": "pod.metadata.name == node.metadata.labels.owner"});
    let profile = lab::profile_with(&json!({"Rules": {"filters": [rule]}}));
    let mut world = World::new(json!({"profiles": [profile]}), &[]);
    world.apply(node("n").label("owner", "nobody"));
    ["a", "b", "c"]
        .iter()
        .for_each(|name| world.reject(&pod(name), &["n"]));
    assert_eq!(world.wait(1), NOTHING);
    world.apply(node("n").label("owner", "c"));
    assert_eq!(world.wait(1), ["wake c"]);
}

/// kube-scheduler's part, in a cluster where a pod changes every 20 ms.
#[test]
fn a_stuck_pod_in_a_busy_cluster_gets_under_sixty_calls_a_minute_and_stays_visible() {
    let (mut world, stuck) = (with_full_node(), cpus("stuck", 1));
    let (mut calls, mut errors, mut retry_at, mut marks) = ([0; 3], 0, world.now, 0);
    for step in 0..9000 {
        world.now += Duration::from_millis(20);
        world.apply(pod("busy").label("step", &step.to_string()).on("n"));
        if world.now >= retry_at {
            calls[step / 3000] += 1;
            errors = if world.fail_attempt(&stuck) {
                errors + 1
            } else {
                0
            };
            assert!(errors <= 4, "the pod would miss free room for too long");
            retry_at = world.now + Duration::from_secs((1 << errors) / 2);
        }
        let actions = world.engine.tick(world.now, || true);
        marks += (actions.into_iter().map(describe))
            .filter(|action| action == "mark stuck")
            .count();
    }
    assert!(calls.iter().all(|calls| *calls < 60), "{calls:?}");
    assert!(marks >= 10, "{marks}");
}

/// The same in a cluster at rest, where only the pod's own message changes with each attempt.
#[test]
fn a_stuck_pod_in_a_quiet_cluster_gets_at_most_twenty_calls_a_minute() {
    let (mut world, stuck) = (with_full_node(), cpus("stuck", 1));
    let (mut calls, mut errors, mut retry_at) = ([0; 3], 0, world.now);
    for step in 0..1800 {
        world.now += Duration::from_millis(100);
        if world.now >= retry_at {
            calls[step / 600] += 1;
            errors = if world.fail_attempt(&stuck) {
                errors + 1
            } else {
                0
            };
            retry_at = world.now + Duration::from_secs(((1 << errors) / 2).min(60));
        }
        world.engine.tick(world.now, || true);
    }
    assert!(calls.iter().all(|it| (1..=20).contains(it)), "{calls:?}");
}

#[test]
fn important_pods_that_stay_hopeless_do_not_starve_the_others() {
    let mut world = with_full_node();
    for size in 5..15 {
        world.reject(
            &with_priority(cpus(&format!("huge-{size}"), size), 100),
            &["n"],
        );
    }
    world.reject(&cpus("small", 1), &["n"]);
    world.delete("filler");
    let mut actions = Vec::new();
    for step in 0..15 {
        world.now += Duration::from_secs(1);
        world.apply(node("n").label("step", &step.to_string()));
        actions.extend(
            world
                .engine
                .tick(world.now, || false)
                .into_iter()
                .map(describe),
        );
    }
    assert_eq!(actions.first().unwrap(), "wake small");
}
