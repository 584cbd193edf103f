//! The preempt verb, own evictions and the guard.

use super::*;

fn guarded(args: Value, nodes: &[&str]) -> World {
    let profile = json!({
        "plugins": {"multiPoint": {"enabled": [{"name": "PreemptionGuard"}]}},
        "pluginConfig": [{"name": "PreemptionGuard", "args": args}],
    });
    World::new(json!({"mode": "decide", "profiles": [profile]}), nodes)
}

fn urgent(name: &str, count: u32) -> lab::Pod {
    with_priority(cpus(name, count), 100)
}

fn started(pod: lab::Pod, time: &str) -> lab::Pod {
    let time = format!("2026-01-01T{time}:00Z");
    let scheduled = json!({"type": "PodScheduled", "status": "True", "lastTransitionTime": time});
    pod.with(json!({"status": {"startTime": time, "conditions": [scheduled]}}))
}

fn terminating(pod: lab::Pod) -> lab::Pod {
    pod.with(json!({"metadata": {"deletionTimestamp": "2026-01-01T12:00:30Z"}}))
}

fn budget(selector: Value, allowed: i32) -> Value {
    json!({
        "kind": "PodDisruptionBudget", "metadata": {"name": "budget"},
        "spec": {"selector": selector}, "status": {"disruptionsAllowed": allowed},
    })
}

impl World {
    /// Proposals and answers are written `node: victim victim`.
    pub(super) fn preempt(&mut self, pod: &lab::Pod, proposals: &[&str]) -> Vec<String> {
        let proposal = |text: &&str| {
            let (node, victims) = text.split_once(':').unwrap();
            let victim = |name| Victim {
                uid: format!("default/{name}").into(),
                pod: None,
            };
            Proposal {
                node: node.into(),
                victims: victims.split_whitespace().map(victim).collect(),
                violations: 0,
            }
        };
        let answers = self
            .engine
            .preempt(
                &parse(pod),
                proposals.iter().map(proposal).collect(),
                self.now,
            )
            .unwrap();
        let text = |answer: &Proposal| {
            let victims: Vec<_> = answer
                .victims
                .iter()
                .map(|victim| victim.uid.trim_start_matches("default/"))
                .collect();
            format!("{}: {}", answer.node, victims.join(" "))
        };
        answers.iter().map(text).collect()
    }
}

#[test]
fn lists_are_kept_extended_swapped_or_dropped() {
    let mut world = World::deciding(&["kept", "extended", "swapped", "dropped", "empty"]);
    for (name, count, node) in [
        ("k", 4, "kept"),
        ("e", 4, "extended"),
        ("s", 2, "swapped"),
        ("d", 4, "dropped"),
    ] {
        world.apply(cpus(name, count).on(node));
    }
    for (name, count, node, priority) in [
        ("e2", 0, "extended", -1),
        ("s2", 2, "swapped", 0),
        ("d2", 0, "dropped", 100),
        ("x", 0, "empty", 0),
    ] {
        world.apply(
            with_priority(cpus(name, count), priority)
                .label("app", "foe")
                .on(node),
        );
    }
    let proposals = [
        "kept: k",
        "extended: e",
        "swapped: s",
        "dropped: d",
        "empty:",
        "unknown: u",
    ];
    let answers = world.preempt(&urgent("p", 2).anti_affinity(HOSTNAME, "foe"), &proposals);
    assert_eq!(
        answers,
        ["kept: k", "extended: e e2", "swapped: s2", "empty: x"]
    );
}

#[test]
fn an_unseen_victim_stays_on_the_list_unless_a_guard_would_have_to_vouch_for_it() {
    let mut world = World::deciding(&["n"]);
    world.apply(cpus("a", 3).on("n"));
    assert_eq!(world.preempt(&urgent("p", 4), &["n: a new"]), ["n: a new"]);
    assert_eq!(
        guarded(json!({}), &["n"]).preempt(&urgent("p", 4), &["n: new"]),
        NOTHING
    );
}

#[test]
fn nodes_are_chosen_in_upstreams_order() {
    // Each node beats all those before it, by one more tie-break.
    let nodes: [(&str, &[(i32, &str)]); 5] = [
        ("budgeted", &[(1, "11:00")]),
        ("important", &[(9, "11:00")]),
        ("many", &[(5, "11:00"), (0, "11:00")]),
        ("old", &[(5, "10:00")]),
        ("young", &[(5, "11:00")]),
    ];
    let mut world = World::deciding(&[]);
    world.apply(budget(json!({"matchLabels": {"on": "budgeted"}}), 0));
    for (name, pods) in nodes {
        world.apply(node(name));
        for (index, (priority, start)) in pods.iter().enumerate() {
            let pod = with_priority(cpus(&format!("{name}{index}"), 2), *priority);
            world.apply(started(pod, start).label("on", name).on(name));
        }
        assert!(
            world.preempt(&urgent("p", 4), &["unknown:"])[0].starts_with(name),
            "{name}"
        );
    }
}

#[test]
fn nobody_is_evicted_for_a_pod_that_fits_outside_the_sample() {
    let mut world = World::deciding(&["offered", "full", "spare"]);
    world.apply(pod("foe").label("app", "foe").on("offered"));
    world.apply(cpus("a", 4).on("full"));
    let pod = urgent("p", 4).anti_affinity(HOSTNAME, "foe");
    world.reject(&pod, &["offered"]);
    assert_eq!(world.preempt(&pod, &["full: a"]), NOTHING);
    assert_eq!(world.wait(1), ["nominate p to spare"]);
}

#[test]
fn an_own_eviction_happens_once_and_holds_the_room() {
    let mut world = World::deciding(&["n", "m"]);
    let foe = |name: &str, node| cpus(name, 1).label("app", "foe").on(node);
    world.apply(foe("a", "n"));
    world.apply(with_priority(foe("b", "m"), 1));
    let pod = urgent("p", 3).anti_affinity(HOSTNAME, "foe");
    world.reject(&pod, &["n", "m"]);
    assert_eq!(world.wait(1), ["evict [a] for p"]);

    world.apply(terminating(foe("a", "n")));
    let verdicts = world.verdicts(&pod, &["n", "m"]).unwrap();
    assert!(
        matches!(verdicts[..], [Verdict::Clearing(_), Verdict::Rejected(_)]),
        "{verdicts:?}"
    );
    assert_eq!(world.preempt(&pod, &["m: b"]), NOTHING);
    assert_eq!(world.wait(90), NOTHING);

    world.delete("a");
    assert_eq!(world.wait(1), ["nominate p to n"]);
    assert_eq!(world.wait(90), NOTHING);
    assert_eq!(world.filter(&cpus("low", 2), &["n"]), NOTHING);
    world.delete("p");
    assert_eq!(world.filter(&cpus("low", 2), &["n"]), ["n"]);
}

#[test]
fn there_is_no_own_eviction_where_it_is_not_nodesifts_to_make() {
    let off = json!({"profiles": [{"plugins": {"multiPoint": {"disabled": [{"name": "DefaultPreemption"}]}}}]});
    let never = json!({"spec": {"preemptionPolicy": "Never"}});
    for (config, patch, proposals) in [
        (off, json!({}), None),
        (json!({}), never, None),
        (json!({}), json!({}), Some(["n: a"])),
    ] {
        let mut world = World::new(config, &["n"]);
        world.apply(cpus("a", 4).on("n"));
        let pod = urgent("p", 4).with(patch);
        world.reject(&pod, &["n"]);
        proposals.inspect(|proposals| assert_eq!(world.preempt(&pod, proposals), proposals));
        assert_eq!(world.wait(20), NOTHING);
    }
}

#[test]
fn two_preemptors_share_the_room_that_one_victim_frees() {
    let mut world = World::deciding(&["n", "m"]);
    world.apply(cpus("a", 4).on("n"));
    world.apply(cpus("b", 4).on("m"));
    world.reject(&urgent("p", 2), &["n", "m"]);
    world.reject(&urgent("q", 2), &["n", "m"]);
    let actions = world.wait(1);
    assert!(
        actions == ["evict [a] for p", "nominate q to n"]
            || actions == ["evict [b] for p", "nominate q to m"],
        "{actions:?}"
    );
}

#[test]
fn a_spared_victim_is_swapped_for_its_neighbour() {
    let class = json!({"kind": "PriorityClass", "value": 0, "metadata": {"name": "patient", "annotations": {
        "preemption-toleration.scheduling.x-k8s.io/minimum-preemptable-priority": "101",
        "preemption-toleration.scheduling.x-k8s.io/toleration-seconds": "-1",
    }}});
    let old = |name| started(cpus(name, 2), "11:00").on("n");
    let system = with_priority(cpus("p", 2), 2_000_000_000);
    for spared in [
        old("a").label("keep", "yes"),
        started(old("a"), "11:55"),
        old("a").with(json!({"spec": {"priorityClassName": "patient"}})),
    ] {
        let mut world = guarded(
            json!({"minRuntime": "10m", "protected": {"matchLabels": {"keep": "yes"}}}),
            &["n"],
        );
        world.apply(class.clone());
        world.apply(spared);
        world.apply(old("b"));
        assert_eq!(world.preempt(&urgent("p", 2), &["n: a"]), ["n: b"]);
        assert_eq!(world.preempt(&urgent("p", 4), &["n: a b"]), NOTHING);
        assert_eq!(world.preempt(&system, &["n: a"]), ["n: a"]);
    }
}

#[test]
fn a_vetoed_pod_gets_its_node_when_the_guard_lapses() {
    let mut world = guarded(json!({"minRuntime": "2m"}), &["n"]);
    world.apply(started(cpus("a", 4), "11:59").on("n"));
    assert_eq!(world.preempt(&urgent("p", 4), &["n: a"]), NOTHING);
    world.apply(marked(&urgent("p", 4)));
    assert_eq!(world.wait(59), NOTHING);
    assert_eq!(world.wait(3), ["evict [a] for p"]);
}

#[test]
fn a_hard_budget_is_debited_until_its_status_catches_up() {
    let mut world = guarded(json!({"hardBudgets": true}), &["n", "m"]);
    world.apply(budget(json!({}), 1));
    world.apply(cpus("a", 4).on("n"));
    world.apply(with_priority(cpus("b", 4), 1).on("m"));
    assert_eq!(world.preempt(&urgent("p", 4), &["n: a", "m: b"]), ["n: a"]);
    assert_eq!(world.preempt(&urgent("q", 4), &["n: a", "m: b"]), NOTHING);

    world.apply(terminating(cpus("a", 4).on("n")));
    world.apply(budget(json!({}), 0));
    assert_eq!(world.preempt(&urgent("q", 4), &["m: b"]), NOTHING);
    world.apply(budget(json!({}), 1));
    assert_eq!(world.preempt(&urgent("q", 4), &["m: b"]), ["m: b"]);
}

#[test]
fn a_named_victim_that_runs_on_stays_debited_when_its_budget_falls_for_another_reason() {
    let mut world = guarded(json!({"hardBudgets": true}), &["n", "m"]);
    world.apply(budget(json!({}), 1));
    world.apply(cpus("a", 4).on("n"));
    world.apply(with_priority(cpus("b", 4), 1).on("m"));
    assert_eq!(world.preempt(&urgent("p", 4), &["n: a"]), ["n: a"]);
    world.wait(10);
    world.apply(budget(json!({}), 0));
    world.apply(budget(json!({}), 1));
    let elsewhere = urgent("q", 4).with(json!({"spec": {"nodeSelector": {HOSTNAME: "m"}}}));
    assert_eq!(world.preempt(&elsewhere, &["m: b"]), NOTHING);
}

#[test]
fn a_pod_that_its_budget_lists_as_disrupted_is_not_debited_again() {
    let mut world = guarded(json!({"hardBudgets": true}), &["n"]);
    let mut spent = budget(json!({}), 0);
    spent["status"]["disruptedPods"] = json!({"a": "2026-01-01T12:00:00Z"});
    world.apply(spent);
    world.apply(cpus("a", 4).on("n"));
    assert_eq!(world.preempt(&urgent("p", 4), &["n: a"]), ["n: a"]);
    assert_eq!(
        world
            .engine
            .victims
            .debits(&Sym::new("default"), &Sym::new("budget")),
        0
    );
}

#[test]
fn a_hard_budget_is_spent_on_the_pod_that_must_go() {
    let mut world = guarded(json!({"hardBudgets": true}), &["n"]);
    world.apply(budget(json!({"matchLabels": {"covered": "yes"}}), 1));
    world.apply(
        with_priority(cpus("covered", 1), 1)
            .label("covered", "yes")
            .on("n"),
    );
    world.apply(
        cpus("foe", 1)
            .label("covered", "yes")
            .label("app", "foe")
            .on("n"),
    );
    world.apply(with_priority(cpus("free", 2), 2).on("n"));
    let pod = urgent("p", 2).anti_affinity(HOSTNAME, "foe");
    assert_eq!(world.preempt(&pod, &["n: covered foe"]), ["n: free foe"]);
}

#[test]
fn a_pods_own_reservation_does_not_count_against_it() {
    let mut world = World::deciding(&["n"]);
    world.apply(cpus("a", 1).on("n"));
    let pod = urgent("p", 2);
    assert_eq!(world.filter(&pod, &["n"]), ["n"]);
    world.apply(with_priority(cpus("b", 2), 1).on("n"));
    assert_eq!(world.preempt(&pod, &["n: a"]), ["n: a"]);

    // The same holds while a bind is in doubt, when the room cannot be given back.
    world.delete("b");
    world.bind(&pod, "n").unwrap();
    world.apply(with_priority(cpus("b", 2), 1).on("n"));
    assert_eq!(world.preempt(&pod, &["n: a"]), ["n: a"]);
    assert_eq!(world.engine.reservations().count(), 1);
}

#[test]
fn nobody_is_evicted_or_approved_while_the_cache_may_be_stale() {
    let mut world = guarded(json!({"minRuntime": "2m"}), &["n"]);
    world.apply(started(cpus("a", 4), "11:59").on("n"));
    world.reject(&urgent("p", 4), &["n"]);
    world.engine.set_cache_current(false);
    assert_eq!(world.wait(90), NOTHING);
    assert_eq!(world.preempt(&urgent("p", 4), &["n: a"]), NOTHING);
    world.engine.set_cache_current(true);
    assert_eq!(world.wait(1), ["evict [a] for p"]);
}

#[test]
fn an_eviction_is_confirmed_only_by_a_cache_that_shows_the_mark_and_still_agrees() {
    let condition =
        json!({"type": "DisruptionTarget", "status": "True", "reason": "PreemptionByScheduler"});
    let victim = || {
        cpus("a", 4)
            .on("n")
            .with(json!({"status": {"conditions": [condition]}}))
    };
    let unchanged = Value::from(node("n"));
    for (change, expected) in [
        (unchanged, Confirmation::Confirmed),
        (victim().label("keep", "yes").into(), Confirmation::Outdated),
        (node("new").into(), Confirmation::Outdated),
        (
            node("n").allocatable("cpu", "8").into(),
            Confirmation::Outdated,
        ),
        (
            with_priority(cpus("late", 1), 200).on("n").into(),
            Confirmation::Outdated,
        ),
        (budget(json!({}), 0), Confirmation::Outdated),
    ] {
        let args = json!({"hardBudgets": true, "protected": {"matchLabels": {"keep": "yes"}}});
        let mut world = guarded(args, &["n"]);
        world.apply(budget(json!({}), 1));
        world.apply(cpus("a", 4).on("n"));
        world.reject(&urgent("p", 4), &["n"]);
        let now = world.now + Duration::from_secs(1);
        let Some(Action::Evict(eviction)) = world.engine.tick(now, || true).pop() else {
            panic!("no eviction");
        };
        assert_eq!(
            world.engine.confirm_eviction(&eviction, now),
            Confirmation::CacheIsBehind
        );
        world.apply(victim());
        world.apply(change.clone());
        assert_eq!(
            world.engine.confirm_eviction(&eviction, now),
            expected,
            "{change}"
        );
    }
}

#[test]
fn a_budget_is_refunded_only_once_a_read_finds_the_victim_running() {
    for by_scheduler in [true, false] {
        let mut world = guarded(json!({"hardBudgets": true}), &["n", "m"]);
        world.apply(budget(json!({}), 1));
        world.apply(cpus("a", 4).on("n"));
        world.apply(with_priority(cpus("b", 4), 1).on("m"));
        if by_scheduler {
            assert_eq!(world.preempt(&urgent("p", 4), &["n: a"]), ["n: a"]);
            assert_eq!(
                world.preempt(&urgent("p", 4), &["m: b", "n: a"]),
                ["n: a"],
                "asked again"
            );
        } else {
            world.reject(&urgent("p", 4), &["n", "m"]);
            assert_eq!(world.wait(1), ["evict [a] for p"]);
        }
        let reads = world.wait(600);
        assert_eq!(reads.contains(&"verify victim a".to_owned()), by_scheduler);
        assert_eq!(
            world.preempt(
                &urgent("q", 4).with(json!({"spec": {"nodeSelector": {HOSTNAME: "m"}}})),
                &["m: b"]
            ),
            NOTHING
        );
        world
            .engine
            .victim_survived(&"default/a".into(), world.now, world.now);
        let answer = world.preempt(&urgent("r", 4), &["m: b"]);
        assert_eq!(answer == ["m: b"], by_scheduler, "{answer:?}");
    }
}

#[test]
fn a_victim_that_cannot_be_deleted_gives_way_to_the_next_and_is_the_last_resort() {
    let mut world = World::deciding(&["n", "m"]);
    world.apply(cpus("a", 3).label("undeletable", "yes").on("n"));
    world.apply(with_priority(cpus("b", 4), 1).on("m"));
    world.reject(&urgent("p", 4), &["n", "m"]);
    assert_eq!(world.wait(1), ["evict [a] for p", "evict [b] for p"]);
    assert_eq!(world.filter(&cpus("small", 1), &["n"]), ["n"]);

    world.delete("small");
    world.reject(&urgent("q", 4), &["n", "m"]);
    assert_eq!(world.wait(8), NOTHING);
    world.apply(cpus("a", 3).on("n"));
    assert_eq!(world.wait(4), ["evict [a] for q"]);
}

#[test]
fn nobody_is_evicted_while_kube_scheduler_has_yet_to_try_a_node_that_fits() {
    let mut world = World::deciding(&["n", "spare"]);
    world.apply(cpus("a", 4).on("n"));
    world.reject(&urgent("p", 4), &["n"]);
    assert_eq!(world.wait(120), ["nominate p to spare"]);
}

#[test]
fn a_cleared_node_that_goes_unused_is_given_up_and_costs_nobody_else() {
    let mut world = World::deciding(&["n", "m"]);
    world.apply(cpus("a", 4).on("n"));
    world.apply(with_priority(cpus("b", 4), 1).on("m"));
    world.reject(&urgent("p", 4), &["n", "m"]);
    assert_eq!(world.wait(1), ["evict [a] for p"]);
    world.delete("a");
    assert_eq!(world.wait(370), ["nominate p to n"]);
    assert_eq!(world.filter(&cpus("low", 4), &["n"]), ["n"]);
    world.apply(cpus("low", 4).on("n"));
    assert_eq!(world.wait(60), NOTHING);
}

#[test]
fn a_rival_cannot_take_the_cleared_place_on_another_node_of_the_zone() {
    let rules: [fn(lab::Pod) -> lab::Pod; 2] = [
        |pod| pod.anti_affinity(lab::ZONE, "web"),
        |pod| pod.spread(lab::ZONE, "web"),
    ];
    for rule in rules {
        let mut world = World::deciding(&[]);
        for (name, zone) in [("n", "a"), ("neighbour", "a"), ("closed", "b")] {
            let cpus = if zone == "a" { "4" } else { "0" };
            world.apply(node(name).label(lab::ZONE, zone).allocatable("cpu", cpus));
        }
        let member = |name| rule(cpus(name, 1).label("app", "web"));
        world.apply(member("old").on("n"));
        world.reject(&with_priority(member("p"), 100), &["n", "neighbour"]);
        assert_eq!(world.wait(1), ["evict [old] for p"]);
        world.delete("old");
        assert_eq!(world.filter(&member("rival"), &["n", "neighbour"]), NOTHING);
        assert_eq!(
            world.filter(&with_priority(member("p"), 100), &["n"]),
            ["n"]
        );
    }
}

#[test]
fn a_victim_that_kube_scheduler_did_not_delete_becomes_nodesifts() {
    let mut world = guarded(json!({"hardBudgets": true}), &["n"]);
    world.apply(budget(json!({}), 1));
    world.apply(cpus("a", 4).on("n"));
    world.apply(marked(&urgent("p", 4)));
    assert_eq!(world.preempt(&urgent("p", 4), &["n: a"]), ["n: a"]);
    assert_eq!(world.wait(31), ["verify victim a", "evict [a] for p"]);
}

#[test]
fn of_two_pods_that_wait_for_their_victims_only_one_is_nominated_to_room_that_comes_free() {
    let mut world = World::deciding(&["n", "m", "o"]);
    world.add([cpus("a", 4).on("n"), cpus("b", 4).on("m")]);
    world.apply(urgent("ends", 4).on("o"));
    for name in ["p", "q"] {
        world.reject(&urgent(name, 4), &["n", "m"]);
    }
    let evictions = world
        .wait(2)
        .into_iter()
        .filter(|it| it.starts_with("evict"));
    assert_eq!(evictions.count(), 2);
    world.delete("ends");
    let actions = world.wait(3);
    let to_free_node = actions.iter().filter(|it| it.ends_with(" to o"));
    assert_eq!(to_free_node.count(), 1, "{actions:?}");
}

#[test]
fn victims_that_were_all_refused_take_turns() {
    let mut world = World::deciding(&["n", "m"]);
    world.apply(cpus("a", 4).label("undeletable", "yes").on("n"));
    let dearer = with_priority(cpus("b", 4), 1).on("m");
    world.apply(dearer.clone().label("undeletable", "yes"));
    world.reject(&urgent("p", 4), &["n", "m"]);
    world.wait(900);
    world.apply(dearer);
    assert_eq!(world.wait(400).last().unwrap(), "evict [b] for p");
}

fn nominated(pod: &lab::Pod, node: &str) -> lab::Pod {
    marked(pod).with(json!({"status": {"nominatedNodeName": node}}))
}

/// Node `n` has one CPU free, and a protected pod on the other three.
fn with_protected_pod() -> (World, lab::Pod) {
    let mut world = guarded(
        json!({"protected": {"matchLabels": {"keep": "yes"}}}),
        &["n"],
    );
    let kept = cpus("kept", 3).label("keep", "yes").on("n");
    world.apply(kept.clone());
    (world, kept)
}

#[test]
fn a_useless_nomination_is_withdrawn_until_the_watch_shows_it_gone() {
    let ((mut world, _), pod) = (with_protected_pod(), urgent("p", 3));
    world.apply(marked(&pod));
    assert_eq!(world.preempt(&pod, &["n: kept"]), NOTHING);
    assert_eq!(world.wait(5), NOTHING);

    world.engine.set_cache_current(false);
    world.apply(nominated(&pod, "n"));
    assert_eq!(world.wait(5), NOTHING);
    world.engine.set_cache_current(true);
    assert_eq!(world.wait(2), ["withdraw p", "withdraw p"]);
    world.apply(marked(&pod));
    assert_eq!(world.wait(60), NOTHING);
    assert_eq!(world.filter(&cpus("small", 1), &["n"]), ["n"]);
}

#[test]
fn a_nomination_stays_while_the_pod_in_its_way_terminates() {
    let (mut world, kept) = with_protected_pod();
    world.apply(terminating(kept));
    let pod = urgent("p", 3).with(json!({"spec": {"preemptionPolicy": "Never"}}));
    world.apply(nominated(&pod, "n"));
    assert_eq!(world.filter(&nominated(&pod, "n"), &["n"]), NOTHING);
    assert_eq!(world.wait(60), NOTHING);
}

#[test]
fn two_pods_that_are_nominated_to_the_same_room_do_not_block_each_other() {
    let (mut world, _) = with_protected_pod();
    let pods = ["a", "b"].map(|name| urgent(name, 1));
    (pods.iter()).for_each(|pod| world.apply(nominated(pod, "n")));
    for pod in &pods {
        assert_eq!(world.preempt(pod, &["n: kept"]), NOTHING);
    }
    assert_eq!(world.wait(1), ["withdraw a", "withdraw b"]);
    pods.iter().for_each(|pod| world.apply(marked(pod)));
    assert_eq!(world.filter(&pods[1], &["n"]), NOTHING);
    assert_eq!(world.filter(&pods[0], &["n"]), ["n"]);
}

#[test]
fn of_hundreds_of_proposals_the_reply_has_the_cheapest_and_its_pod_needs_no_write() {
    let mut world = World::deciding(&[]);
    let mut proposals = Vec::new();
    for index in 0..200 {
        let (name, priority) = (format!("n{index}"), i32::from(index != 77));
        world.apply(node(&name));
        world.apply(with_priority(cpus(&name, 4), priority).on(&name));
        proposals.push(format!("{name}: {name}"));
    }
    let pod = urgent("urgent", 4);
    world.apply(pod.clone());
    let proposals = Vec::from_iter(proposals.iter().map(String::as_str));
    assert_eq!(world.preempt(&pod, &proposals), ["n77: n77"]);
    world.apply(marked(&pod).with(json!({"status": {"nominatedNodeName": "n77"}})));
    world.delete("n77");
    assert_eq!(world.wait(2), NOTHING);
}

#[test]
fn a_replacement_waits_for_its_predecessor_to_leave_the_limit_unless_that_is_stuck() {
    let limit = json!({"PodLimit": {"rules": [{"topologyKey": "zone", "max": 2}]}});
    let mut world = World::new(
        json!({"mode": "decide", "profiles": [lab::profile_with(&limit)]}),
        &[],
    );
    ["a", "b"]
        .iter()
        .for_each(|it| world.apply(node(it).label("zone", "one")));
    let owner = json!([{"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": "web", "uid": "web", "controller": true}]);
    let replica = |name| urgent(name, 1).with(json!({"metadata": {"ownerReferences": owner}}));
    world.apply(terminating(replica("old").on("a")));
    world.apply(cpus("low", 1).on("b"));
    world.apply(replica("new"));
    world.reject(&replica("new"), &["a", "b"]);
    assert_eq!(world.wait(140), NOTHING);
    assert_eq!(world.wait(20)[0], "evict [low] for new");
}
