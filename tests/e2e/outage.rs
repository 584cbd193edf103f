//! An API server that throttles, stalls, fails or changes what it serves.

use std::collections::BTreeMap;
use std::thread;
use std::time::{Duration, Instant};

use lab::claims::claiming;
use lab::{ControlPlane, Fault, Request, holds_for, node, pod, wait_for, wait_within};
use parking_lot::Mutex;
use serde_json::{Value, json};

use crate::support::{Direct, bindings_sent, is_binding, serves_devices};

const LEASE: &str = "/apis/coordination.k8s.io/v1/namespaces/default/leases/nodesift";
const ELECTED: [&str; 4] = ["--lease", "default/nodesift", "--pod-name", "replica"];

fn plane() -> ControlPlane {
    let plane = ControlPlane::start();
    plane.api.create(node("node").allocatable("pods", "1000"));
    plane
}

/// For `Proxy::inject`: the first requests that `is_meant` get these faults, in order.
fn in_turn(faults: &[Fault], is_meant: fn(&Request) -> bool) -> impl Fn(&Request) -> Fault + use<> {
    let faults = Mutex::new(Vec::from(faults).into_iter());
    move |request| {
        let fault = is_meant(request).then(|| faults.lock().next());
        fault.flatten().unwrap_or(Fault::None)
    }
}

fn is_pod_list(request: &Request) -> bool {
    request.path.starts_with("/api/v1/pods?") && !request.path.contains("watch=true")
}

fn is_pod_read(request: &Request) -> bool {
    request.method == "GET" && request.path.contains("/pods/")
}

fn pod_reads(direct: &Direct) -> Vec<Request> {
    Vec::from_iter(direct.proxy.requests().into_iter().filter(is_pod_read))
}

#[test]
fn a_throttled_bind_waits_as_told_but_not_past_its_deadline() {
    let direct = Direct::start_on(plane(), "decide", &[]);
    let [patient, hopeless] = ["patient", "hopeless"].map(|name| direct.api.create(pod(name)));
    direct.proxy.inject(in_turn(
        &[Fault::Throttle(2), Fault::Refuse(429)],
        is_binding,
    ));
    let started = Instant::now();
    assert_eq!(direct.nodesift.bind(&patient, "node"), Ok(()));
    assert!(started.elapsed() >= Duration::from_secs(2));
    assert_eq!(bindings_sent(&direct.proxy), 3);

    direct
        .proxy
        .inject(in_turn(&[Fault::Throttle(50)], is_binding));
    assert!(
        direct
            .nodesift
            .bind(&hopeless, "node")
            .unwrap_err()
            .contains("429")
    );
    wait_for("no reservation", || direct.nodesift.reservations() == 0);
    assert_eq!(bindings_sent(&direct.proxy), 4);
}

#[test]
fn a_list_goes_on_after_a_429_and_comes_whole_after_its_token_expires() {
    let plane = plane();
    plane
        .api
        .create_all((0..600).map(|index| pod(&format!("pod-{index}"))));
    let faults = [
        Fault::None,
        Fault::Throttle(1),
        Fault::Throttle(1),
        Fault::Refuse(410),
    ];
    let prepare = |proxy: &lab::Proxy| proxy.inject(in_turn(&faults, is_pod_list));
    let mut direct = Direct::spawn_on(plane, "advise", &[], prepare);
    direct.nodesift.wait_ready();
    assert_eq!(
        direct.nodesift.metrics().value("nodesift_cached_pods"),
        600.0
    );
    let describe = |list: Request| match ["continue=", "limit="].map(|it| list.path.contains(it)) {
        [true, _] => "second page",
        [_, true] => "first page",
        _ => "whole",
    };
    let lists = direct.proxy.requests().into_iter().filter(is_pod_list);
    let expected = [
        "first page",
        "second page",
        "second page",
        "second page",
        "whole",
    ];
    assert_eq!(Vec::from_iter(lists.map(describe)), expected);
}

#[test]
fn any_error_in_a_watch_is_followed_by_a_list() {
    let direct = Direct::start_on(plane(), "advise", &[]);
    let probe = pod("probe").into();
    for code in [400, 403, 404, 500, 504] {
        // The event that tells of this node is lost.
        direct.proxy.break_watch("nodes", code);
        let name = format!("node-{code}");
        direct.api.create(node(&name));
        wait_for(&name, || direct.fits(&probe, &name));
    }
}

#[test]
fn an_api_that_goes_and_comes_is_followed() {
    let mut direct = Direct::start_on(plane(), "advise", &[]);
    let trainer = pod("trainer").with(claiming("absent")).into();
    let is_judged = |direct: &Direct| !direct.fits(&trainer, "node");
    let is_served = serves_devices(&direct.api);
    assert_eq!(is_judged(&direct), is_served);

    direct
        .proxy
        .inject(|request| match request.path.contains("resource.k8s.io") {
            true => Fault::Refuse(404),
            false => Fault::None,
        });
    direct.plane.restart_api_server();
    wait_for("claims to be left alone", || !is_judged(&direct));
    direct.nodesift.wait_ready();

    direct.proxy.heal();
    wait_for("claims to be judged again", || {
        is_judged(&direct) == is_served
    });
}

#[test]
fn a_process_that_cannot_become_ready_ends_unless_the_api_server_is_down_or_busy() {
    let plane = plane();
    let start = |fault: fn(&Request) -> Fault| {
        let proxy = lab::Proxy::start(&plane.api);
        proxy.inject(fault);
        let source = ["--kubeconfig".as_ref(), proxy.kubeconfig()];
        (
            lab::Nodesift::spawn(crate::support::BINARY, &json!({}), &source),
            proxy,
        )
    };
    let mut waiting = [
        start(|_| Fault::Refuse(503)),
        start(|request| {
            if is_pod_list(request) {
                Fault::Refuse(429)
            } else {
                Fault::None
            }
        }),
    ];
    let (mut stuck, _proxy) = start(|request| {
        if is_pod_list(request) {
            Fault::Refuse(500)
        } else {
            Fault::None
        }
    });
    let status = wait_within(Duration::from_mins(3), "it to end", || {
        stuck.process.exit_status()
    });
    assert_eq!(status.code(), Some(1));
    assert!(
        stuck
            .process
            .log()
            .contains("the watch of pods stays broken")
    );
    holds_for(Duration::from_secs(6), "the others wait", || {
        (waiting.iter_mut()).all(|(nodesift, _)| nodesift.process.exit_status().is_none())
    });
    for (nodesift, proxy) in &mut waiting {
        proxy.heal();
        nodesift.wait_ready();
    }
}

#[test]
fn binds_of_unknown_outcome_are_read_sparingly_and_do_not_delay_the_lease() {
    const PODS: usize = 300;
    let plane = plane();
    let pods = plane
        .api
        .create_all((0..PODS).map(|index| pod(&format!("pod-{index}"))));
    let args = [&ELECTED[..], &["--api-qps", "50", "--bind-timeout", "3s"]].concat();
    let direct = Direct::start_on(plane, "advise", &args);
    let fail_reads = |fault: Fault| {
        direct.proxy.inject(move |request| match request {
            _ if is_binding(request) => Fault::Refuse(500),
            _ if is_pod_read(request) => fault,
            _ => Fault::None,
        })
    };
    wait_for("the pods", || {
        direct.nodesift.metrics().value("nodesift_cached_pods") == PODS as f64
    });
    fail_reads(Fault::Refuse(500));
    let started = Instant::now();
    thread::scope(|scope| {
        for pod in &pods {
            scope.spawn(|| direct.nodesift.bind(pod, "node").unwrap_err());
        }
    });
    thread::sleep(Duration::from_secs(3));
    assert!(pod_reads(&direct).len() as f64 <= 50.0 * (1.0 + started.elapsed().as_secs_f64()));
    assert!(direct.nodesift.reservations() > PODS / 2);

    // A stalled read ends only at its deadline, so all that arrive before that are open at once.
    fail_reads(Fault::Swallow);
    let (before, started) = (pod_reads(&direct).len(), Instant::now());
    let renewed = || direct.api.get(LEASE)["spec"]["renewTime"].take();
    for _ in 0..3 {
        let last = renewed();
        wait_for("a renewal", || renewed() != last);
    }
    let mut by_pod = BTreeMap::<_, usize>::new();
    for read in &pod_reads(&direct)[before..] {
        *by_pod
            .entry(read.path.split('?').next().unwrap().to_owned())
            .or_default() += 1;
    }
    let deadlines = 2 + started.elapsed().as_secs() as usize / 3;
    assert!((1..=8 * deadlines).contains(&by_pod.len()), "{by_pod:?}");
    assert!(by_pod.values().all(|count| *count == 1), "{by_pod:?}");

    direct.proxy.heal();
    wait_for("every doubt to be settled", || {
        direct.nodesift.reservations() == 0
    });
}

#[test]
fn the_room_of_a_lost_binding_is_held_until_the_pod_can_be_written_to() {
    let direct = Direct::start_on(plane(), "advise", &["--bind-timeout", "1s"]);
    let web = direct.api.create(pod("web"));
    assert!(direct.fits(&web, "node"));
    direct.proxy.inject(|request| match request {
        _ if is_binding(request) => Fault::Swallow,
        _ if request.method == "PATCH" => Fault::Refuse(503),
        _ => Fault::None,
    });
    direct.nodesift.bind(&web, "node").unwrap_err();
    wait_for("reads that find it pending", || {
        pod_reads(&direct).len() >= 3
    });
    assert_eq!(direct.nodesift.reservations(), 1);

    direct.proxy.heal();
    wait_for("no reservation", || direct.nodesift.reservations() == 0);
}

#[test]
fn only_a_bind_that_was_sent_keeps_the_lease_after_sigterm() {
    for (is_sent, holder) in [(false, Value::Null), (true, json!("replica"))] {
        let mut direct = Direct::start_on(plane(), "decide", &ELECTED);
        let web = direct.api.create(pod("web"));
        assert!(direct.fits(&web, "node"));
        if is_sent {
            direct
                .proxy
                .inject(|request| match request.path.contains("/pods/web") {
                    true => Fault::Refuse(502),
                    false => Fault::None,
                });
            direct.nodesift.bind(&web, "node").unwrap_err();
        }
        assert_eq!(direct.nodesift.reservations(), 1);
        direct.nodesift.process.signal("TERM");
        assert!(wait_for("it to end", || direct.nodesift.process.exit_status()).success());
        assert_eq!(direct.api.get(LEASE)["spec"]["holderIdentity"], holder);
    }
}

#[test]
fn the_lease_is_kept_while_the_leaders_label_cannot_be_written() {
    let patches = Mutex::new(0);
    let prepare = |proxy: &lab::Proxy| {
        proxy.inject(move |request| {
            let mut patches = patches.lock();
            *patches += usize::from(request.method == "PATCH");
            // The first one takes off the label of an earlier run.
            if request.method == "PATCH" && *patches > 1 {
                Fault::Swallow
            } else {
                Fault::None
            }
        })
    };
    let plane = plane();
    let held = json!({"metadata": {"name": "nodesift"}, "spec": {"holderIdentity": "former"}});
    plane
        .api
        .client()
        .post(LEASE.trim_end_matches("/nodesift"), &held)
        .json();
    let mut direct = Direct::spawn_on(plane, "advise", &ELECTED, prepare);
    direct.nodesift.wait_ready();
    holds_for(Duration::from_secs(12), "it leads", || {
        direct.nodesift.process.exit_status().is_none()
    });
}

#[test]
fn a_leader_whose_pod_does_not_exist_names_the_flag_to_check() {
    let direct = Direct::start_on(plane(), "advise", &ELECTED);
    let log = || direct.nodesift.process.log();
    wait_for("the warning", || log().contains("check --pod-name"));

    direct.api.create(pod("replica").on("node"));
    wait_for("the label, now that the pod exists", || {
        let replica = direct.api.get("/api/v1/namespaces/default/pods/replica");
        replica["metadata"]["labels"]["nodesift/leader"] == "true"
    });
}
