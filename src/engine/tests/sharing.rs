//! Batches beside a kube-scheduler that binds too, and may have gone on alone.

use super::gangs::{NODES, created, gang};
use super::*;

fn world(plugins: Value) -> World {
    let profile = lab::profile_with(&plugins);
    let config =
        json!({"mode": "decide", "failurePolicy": "Ignore", "batch": true, "profiles": [profile]});
    let mut world = World::new(config, &NODES);
    world.wait(10);
    world
}

fn small(name: &str) -> lab::Pod {
    pod(name).request("cpu", "100m")
}

fn burst(name: &str, count: usize) -> Vec<lab::Pod> {
    Vec::from_iter((0..count).map(|index| small(&format!("{name}-{index}"))))
}

impl World {
    /// Nominated pods are marked with a star.
    fn take_all(&mut self, batch: Option<Batch>) -> Vec<String> {
        let (Some(mut batch), mut bound) = (batch, Vec::new()) else {
            return Vec::new();
        };
        loop {
            match self.engine.step_batch(&mut batch, self.now) {
                BatchStep::Bind(pod, _) => bound.push(pod.name.to_string()),
                BatchStep::NominateAndBind(pod, _) => bound.push(format!("{}*", pod.name)),
                BatchStep::PassedOver => {}
                BatchStep::Done => return bound,
            }
        }
    }

    /// A filter call, the prioritize call that confirms it, and the batch.
    fn lead(&mut self, pod: &lab::Pod, offer: &[&str]) -> Vec<String> {
        let node = self.filter(pod, offer)[0];
        let batch = self.engine.start_batch(&parse(pod), offer, self.now);
        assert!(self.engine.wants_confirmation(self.now));
        assert!(self.engine.confirm_node(&parse(pod), &[node; 2], self.now));
        self.take_all(batch)
    }
}

#[test]
fn no_batch_starts_while_a_pod_that_kube_scheduler_has_passed_over_may_be_on_its_way() {
    let (mut world, pods) = (world(json!({})), burst("web", 12));
    world.apply(cpus("assumed", 4));
    world.add(pods.clone());
    world.wait(30);
    assert_eq!(world.lead(&pods[0], &NODES), NOTHING);
    world.apply(cpus("assumed", 4).on("d"));
    assert_eq!(world.lead(&pods[1], &NODES).len(), 10);
}

#[test]
fn a_kube_scheduler_that_takes_its_pods_in_another_order_gets_batches_all_the_same() {
    let (mut world, pods) = (world(json!({})), burst("web", 12));
    world.add(pods.clone());
    assert_eq!(world.lead(&pods[5], &NODES), NOTHING);
    assert_eq!(world.lead(&pods[0], &NODES).len(), 10);
}

#[test]
fn no_batch_starts_until_a_pod_whose_reply_may_have_been_lost_is_bound() {
    let (mut world, pods) = (world(json!({})), burst("web", 12));
    let early = cpus("early", 1);
    world.apply(early.clone());
    let node = world.filter(&early, &NODES)[0];
    world.add(pods.clone());
    assert_eq!(world.lead(&pods[0], &NODES), NOTHING);
    world.apply(early.on(node));
    assert_eq!(world.lead(&pods[1], &NODES).len(), 10);
}

#[test]
fn after_a_hang_a_pod_that_had_failed_holds_batches_back_for_five_seconds() {
    let (mut world, pods) = (world(json!({})), burst("web", 12));
    world.apply(marked(&cpus("failed", 9)));
    world.now += Duration::from_secs(2);
    world.add(pods.clone());
    assert_eq!(world.lead(&pods[0], &NODES), NOTHING);
    world.wait(4);
    assert_eq!(world.lead(&pods[1], &NODES), NOTHING);
    world.wait(2);
    assert_eq!(world.lead(&pods[2], &NODES).len(), 9);
}

#[test]
fn a_sibling_is_nominated_first_if_its_node_has_no_room_for_two_more() {
    let mut world = world(json!({}));
    let pods = Vec::from_iter((0..6).map(|index| cpus(&format!("p{index}"), 1)));
    world.add(pods.clone());
    assert_eq!(world.lead(&pods[0], &["a"]), ["p1", "p2*", "p3*"]);
}

#[test]
fn a_sibling_that_kube_scheduler_binds_too_keeps_its_room_when_the_batch_fails() {
    let (mut world, pods) = (world(json!({})), burst("web", 6));
    world.add(pods.clone());
    world.lead(&pods[0], &NODES);
    assert_eq!(world.filter(&pods[1], &NODES).len(), 1);
    for pod in &pods[1..3] {
        (world.engine).finish_bind(&parse(pod).uid, BindOutcome::Refused, world.now);
    }
    let is_reserved = |pod| world.engine.reservations().get(&parse(pod).uid).is_some();
    assert_eq!([&pods[1], &pods[2]].map(is_reserved), [true, false]);
}

#[test]
fn an_offer_that_spread_has_narrowed_is_widened_by_earlier_ones() {
    let mut world = world(json!({}));
    (NODES.iter()).for_each(|name| world.apply(node(name).label(lab::ZONE, name)));
    let spread = |it: lab::Pod| it.label("app", "web").spread(lab::ZONE, "web");
    let pods = Vec::from_iter(burst("web", 12).into_iter().map(spread));
    world.apply(pods[0].clone());
    let first = world.filter(&pods[0], &NODES)[0];
    world.apply(pods[0].clone().on(first));
    world.add(pods[1..].to_vec());
    let others = Vec::from_iter(NODES.into_iter().filter(|it| *it != first));
    assert_eq!(world.lead(&pods[1], &others).len(), 10);
}

#[test]
fn nodesift_binds_all_of_a_gang_but_the_member_in_hand() {
    let (mut world, members) = (world(json!({"Coscheduling": {}})), gang("g", 4));
    world.add(members.clone());
    assert_eq!(world.lead(&members[0], &NODES), ["g-1*", "g-2*", "g-3*"]);
}

#[test]
fn a_gang_that_may_start_gives_way_until_its_first_member_has_passed() {
    let (mut world, members) = (world(json!({"Coscheduling": {}})), gang("g", 4));
    let older = cpus("older", 4).with(json!({"spec": {"nodeSelector": {"pool": "new"}}}));
    world.apply(marked(&created(older, "11:00:00")));
    world.add(members.iter().map(|it| created(it.clone(), "11:30:00")));
    world.now += Duration::from_secs(2);
    assert_eq!(world.filter(&members[0], &NODES), NOTHING);
    world.wait(6);
    assert_eq!(world.assigned("g"), 4);
    world.apply(node("a").label("pool", "new"));
    assert_eq!(world.filter(&members[0], &NODES), NOTHING);
    assert_eq!(world.assigned("g"), 0);
}

#[test]
fn a_gang_with_claims_says_that_it_may_start_in_part() {
    let mut world = world(json!({"Coscheduling": {}}));
    world.apply(lab::claims::gpu_class());
    NODES
        .iter()
        .for_each(|it| world.apply(lab::claims::gpus(it, 1)));
    let members = Vec::from_iter(gang("g", 2).into_iter().zip(["one", "two"]).map(
        |(pod, claim)| {
            world.apply(lab::claims::gpu_claim(claim, &[json!({})]));
            pod.with(lab::claims::claiming(claim))
        },
    ));
    world.add(members.clone());
    for member in &members {
        let reason = format!("{:?}", world.verdicts(member, &NODES));
        assert!(reason.contains("Set failurePolicy: Fail"), "{reason}");
    }
    assert_eq!(world.filter(&members[1], &NODES).len(), 1);
    assert!(
        world
            .wait(1)
            .iter()
            .any(|it| it.starts_with("PodGroupNotAtomic"))
    );
}

#[test]
fn a_new_pod_overtakes_a_backlog_on_a_node_that_has_been_offered() {
    let selector = json!({"matchLabels": {"app": "held"}});
    let rule = json!({"selector": selector, "topologyKey": lab::HOSTNAME, "max": 1});
    let mut world = world(json!({"PodLimit": {"rules": [rule]}}));
    world.add(NODES.map(|it| small(it).label("app", "held").on(it)));
    let held = Vec::from_iter(
        burst("held", 100)
            .into_iter()
            .map(|it| it.label("app", "held")),
    );
    world.add(held.clone());
    world.apply(small("new"));
    world.wait(1);
    for (rejected, expected) in [(0..4, &[][..]), (4..10, &["new"])] {
        held[rejected]
            .iter()
            .for_each(|it| world.reject(it, &["b", "c"]));
        let batch = world.engine.start_overtaking(world.now);
        assert_eq!(world.take_all(batch), expected);
    }
    let reserved = world.engine.reservations().iter().next().unwrap();
    assert!(["b", "c"].contains(&reserved.node().as_str()));
}

#[test]
fn a_pod_that_kube_scheduler_asks_about_after_its_deletion_gets_no_room_and_no_victim() {
    let (mut world, pods) = (world(json!({})), burst("web", 6));
    let late = with_priority(cpus("late", 4), 10);
    world.add([cpus("low", 4).on("d"), late.clone()]);
    world.delete("late");
    assert_eq!(world.filter(&late, &NODES), NOTHING);
    assert_eq!(world.preempt(&late, &["d: low"]), NOTHING);
    assert_eq!(world.engine.reservations().count(), 0);
    world.add(pods.clone());
    assert_eq!(world.lead(&pods[0], &NODES).len(), 5);
}

#[test]
fn after_an_outage_a_limit_waits_for_the_pod_that_may_have_taken_its_last_place() {
    let selector = json!({"matchLabels": {"app": "web"}});
    let rule = json!({"selector": selector, "topologyKey": lab::HOSTNAME, "max": 1});
    let mut world = world(json!({"PodLimit": {"rules": [rule]}}));
    let [assumed, next] = ["assumed", "next"].map(|it| small(it).label("app", "web"));
    world.add([assumed.clone(), next.clone(), small("unrelated")]);
    world.now += Duration::from_secs(2);
    world.wait(1);
    assert_eq!(world.filter(&next, &["a", "b"]), NOTHING);
    assert_eq!(world.filter(&small("unrelated"), &["a"]), ["a"]);
    world.apply(marked(&next));
    world.apply(assumed.on("a"));
    assert_eq!(world.wait(2), ["wake next"]);
    assert_eq!(world.filter(&next, &["a", "b"]), ["b"]);
}

#[test]
fn a_member_that_kube_scheduler_is_binding_alone_is_not_evicted_without_its_gang() {
    let (mut world, members) = (world(json!({"Coscheduling": {}})), gang("g", 2));
    let urgent = with_priority(cpus("urgent", 4), 10);
    world.add(["b", "c", "d"].map(|it| with_priority(cpus(it, 4), 10).on(it)));
    let half = |it: &lab::Pod| it.clone().request("cpu", "2");
    world.add([half(&members[0]).on("a"), half(&members[1]), urgent.clone()]);
    assert_eq!(world.preempt(&urgent, &["a: g-1"]), ["a: g-0"]);
}

#[test]
fn after_an_outage_nobody_is_evicted_until_no_pod_can_be_on_its_way() {
    let mut world = world(json!({"Coscheduling": {}}));
    world.add(NODES.map(|it| cpus(it, 4).on(it)));
    world.add(
        gang("g", 2)
            .into_iter()
            .map(|it| marked(&with_priority(it, 10))),
    );
    world.now += Duration::from_secs(2);
    let evicts = |actions: Vec<String>| actions.iter().any(|it| it.starts_with("evict"));
    assert!(!evicts(world.wait(4)));
    assert!(evicts(world.wait(4)));
}

#[test]
fn batches_wait_for_as_long_as_a_volume_that_names_no_node_is_being_bound() {
    use lab::claims::{bound_to, mounting, storage_class, volume, volume_claim, with};
    let (mut world, pods) = (world(json!({})), burst("web", 12));
    let kept = json!({"spec": {"nodeAffinity": null, "claimRef": {"namespace": "default", "name": "data"}}});
    world.apply(storage_class("disk"));
    world.apply(with(volume("zonal", "disk", ""), kept));
    world.apply(volume_claim("data", "disk"));
    world.apply(marked(&cpus("db", 2).with(mounting("data"))));
    world.now += Duration::from_secs(2);
    world.wait(90);
    world.add(pods.clone());
    assert_eq!(world.lead(&pods[0], &NODES), NOTHING);
    world.apply(with(volume_claim("data", "disk"), bound_to("zonal")));
    world.wait(2);
    assert_eq!(world.lead(&pods[1], &NODES), NOTHING);
    world.wait(4);
    assert_eq!(world.lead(&pods[2], &NODES).len(), 9);
}

#[test]
fn a_batch_ends_where_its_first_pods_have_taken_the_room_that_was_found_for_an_older_one() {
    let mut world = world(json!({}));
    let pods = Vec::from_iter((0..12).map(|index| cpus(&format!("p{index}"), 1)));
    world.add(pods[..4].to_vec());
    world.apply(cpus("large", 4));
    world.add(pods[4..].to_vec());
    assert_eq!(world.lead(&pods[0], &NODES), ["p1", "p2", "p3"]);
}

#[test]
fn a_pod_whose_bind_fails_again_in_the_same_way_keeps_its_room_for_half_a_minute() {
    let mut world = world(json!({}));
    let condition = json!({"type": "PodScheduled", "status": "False", "reason": "SchedulerError", "message": "refused"});
    let refused = small("refused").with(json!({"status": {"conditions": [condition]}}));
    world.add([refused.clone(), small("slow")]);
    assert_eq!(world.filter(&refused, &NODES).len(), 1);
    for (seconds, held) in [(29, 1), (2, 0)] {
        world.wait(seconds);
        assert_eq!(world.engine.reservations().count(), held);
    }
    // It keeps it for longer while other binds are slow too.
    let node = world.filter(&small("slow"), &NODES)[0];
    assert_eq!(world.filter(&refused, &NODES).len(), 1);
    world.wait(28);
    world.apply(small("slow").on(node));
    for (seconds, held) in [(9, 1), (2, 0)] {
        world.wait(seconds);
        assert_eq!(world.engine.reservations().count(), held);
    }
}

#[test]
fn a_pod_whose_binds_keep_failing_loses_its_room_to_a_younger_one() {
    let mut world = world(json!({}));
    world.add(["b", "c", "d"].map(|it| cpus(it, 4).on(it)));
    let condition = json!({"type": "PodScheduled", "status": "False", "reason": "SchedulerError", "message": "refused"});
    let refused = cpus("refused", 4).with(json!({"status": {"conditions": [condition]}}));
    let younger = cpus("younger", 4);
    world.add([refused.clone(), younger.clone()]);
    assert_eq!(world.filter(&refused, &["a"]), ["a"]);
    world.reject(&younger, &["a"]);
    assert_eq!(world.wait(60), NOTHING);
    assert_eq!(world.filter(&refused, &["a"]), ["a"]);
    assert_eq!(world.wait(33), ["wake younger"]);
    // After a silence, kube-scheduler gets two seconds to come to the older pod.
    world.reject(&younger, &["a"]);
    assert_eq!(world.wait(3), ["wake younger"]);
    assert_eq!(world.filter(&younger, &["a"]), ["a"]);
}

#[test]
fn events_wait_for_a_gap_in_the_burst() {
    let (mut world, pods) = (world(json!({})), burst("web", 6));
    world.add(pods.clone());
    world.lead(&pods[0], &["a"]);
    world.apply(pods[1].clone().on("a"));
    let defers = |millis| (world.engine).defers_reports(world.now + Duration::from_millis(millis));
    assert_eq!([50, 150].map(defers), [true, false]);
}

#[test]
fn the_place_in_a_zone_that_kube_scheduler_has_cleared_goes_to_its_preemptor() {
    let mut world = world(json!({}));
    for (name, zone) in NODES.into_iter().zip(["east", "east", "west", "west"]) {
        world.apply(node(name).label(lab::ZONE, zone));
    }
    let solitary = |name| {
        small(name)
            .label("app", "db")
            .anti_affinity(lab::ZONE, "db")
    };
    let (urgent, held) = (with_priority(solitary("urgent"), 10), solitary("held"));
    world.add([solitary("one").on("a"), solitary("two").on("c")]);
    world.add([marked(&held), urgent.clone()]);
    assert_eq!(world.preempt(&urgent, &["a: one", "c: two"]).len(), 2);
    world.apply(marked(&urgent).with(json!({"status": {"nominatedNodeName": "a"}})));
    world.delete("one");
    assert_eq!(world.filter(&held, &["b"]), NOTHING);
    assert_eq!(world.filter(&urgent, &["a"]), ["a"]);
}

#[test]
fn where_the_order_tells_nothing_batches_wait_until_a_later_pod_has_been_bound() {
    let (mut world, pods) = (world(json!({})), burst("web", 12));
    world.add(pods.clone());
    world.now += Duration::from_secs(2);
    world.wait(3);
    assert_eq!(world.lead(&pods[5], &["a"]), NOTHING);
    assert_eq!(world.lead(&pods[0], &["a"]), NOTHING);
    world.apply(pods[5].clone().on("a"));
    assert_eq!(world.lead(&pods[1], &NODES).len(), 9);
}

#[test]
fn a_kube_scheduler_that_starts_with_the_first_name_has_passed_over_no_pod() {
    let (mut world, pods) = (world(json!({})), burst("web", 8));
    world.add(pods.iter().rev().cloned());
    world.wait(2);
    assert_eq!(world.lead(&pods[0], &NODES).len(), 7);
}
