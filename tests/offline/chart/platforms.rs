//! What the chart renders for each platform, and for the values that charts usually have.

use super::*;

fn routing() -> Value {
    json!({"routing": {"namespaces": ["shop"]}})
}

fn scheduler_image(objects: &[Value]) -> &str {
    pod_template(objects)["spec"]["containers"][0]["image"]
        .as_str()
        .unwrap()
}

#[test]
fn argo_cd_gives_a_version_of_two_parts() {
    for minor in 30..=38 {
        let flags = [
            "--kube-version",
            &format!("1.{minor}"),
            "--api-versions",
            "apps/v1/Deployment",
        ];
        let objects = render_with(&flags, &json!({})).unwrap();
        assert_eq!(
            scheduler_image(&objects),
            format!("registry.k8s.io/kube-scheduler:v1.{minor}.0")
        );
    }
}

#[test]
fn plain_helm_template_does_not_guess_the_schedulers_version() {
    let error = render_with(&[], &json!({})).unwrap_err();
    assert!(
        error.contains("--kube-version") && error.contains("scheduler.image.tag"),
        "{error}"
    );
    // The way that it names, for a cluster that has the very version that Helm reports.
    let remedy = error.split_once("add --set ").unwrap().1;
    let remedy = remedy.split_once(". ").unwrap().0;
    let version = remedy.split_once('=').unwrap().1;
    let objects = render_with(&["--kube-version", version, "--set", remedy], &json!({})).unwrap();
    assert!(scheduler_image(&objects).ends_with(version));
    let objects = render_with(&[], &json!({"scheduler": {"image": {"tag": "v1.33.4"}}})).unwrap();
    assert!(scheduler_image(&objects).ends_with(":v1.33.4"));
    render_with(&[], &json!({"scheduler": {"enabled": false}})).unwrap();
}

/// From the go.mod of each release. Helm's own report is replaced, since only one release is here.
#[test]
fn the_default_version_of_each_helm_3_is_known() {
    let chart = tempfile::tempdir().unwrap();
    let write = |name: &str, text: &str| std::fs::write(chart.path().join(name), text).unwrap();
    std::fs::create_dir(chart.path().join("templates")).unwrap();
    write(
        "Chart.yaml",
        "{apiVersion: v2, name: versions, version: 1.0.0}",
    );
    write(
        "templates/_images.tpl",
        include_str!("../../../charts/nodesift/templates/_images.tpl"),
    );
    write(
        "templates/own.yaml",
        r#"own: {{ include "nodesift.helmsOwnVersions" .Values | quote }}"#,
    );
    for (helm, own) in [
        ("3.17.3", "1.32"),
        ("3.20.2", "1.35"),
        ("3.21.0", "1.35"),
        ("3.21.2", "1.36"),
    ] {
        let mut command = Command::new(programs::conda("helm", "kubernetes-helm"));
        let report = format!("--set=Capabilities.HelmVersion.version=v{helm}");
        let output = command
            .arg("template")
            .arg(chart.path())
            .arg(report)
            .output()
            .unwrap();
        let known = String::from_utf8(output.stdout).unwrap();
        assert!(
            known.contains(&format!("v{own}.0")) && !known.contains("v1.34.0"),
            "{helm}: {known}"
        );
    }
}

#[test]
fn openshift_assigns_the_user_itself() {
    let ids = |flags: &[&str], context: Value| {
        let flags = [&["--kube-version", "v1.34.3"], flags].concat();
        let objects = render_with(&flags, &json!({"podSecurityContext": context})).unwrap();
        let context = &pod_template(&objects)["spec"]["securityContext"];
        assert_eq!(context["runAsNonRoot"], true);
        ["runAsUser", "runAsGroup"].map(|field| context[field].as_u64())
    };
    let openshift = ["--api-versions", "security.openshift.io/v1"];
    assert_eq!(ids(&[], json!({})), [Some(65532); 2]);
    assert_eq!(ids(&openshift, json!({})), [None; 2]);
    assert_eq!(
        ids(&openshift, json!({"runAsUser": 1_000_680_000})),
        [Some(1_000_680_000), None]
    );
    assert_eq!(
        ids(&[], json!({"runAsUser": null, "runAsGroup": null})),
        [None; 2]
    );
}

#[test]
fn aks_is_told_to_leave_the_webhook_alone() {
    let mut values = routing();
    values["routing"]["annotations"] = json!({"cert-manager.io/inject-ca-from": "a/b"});
    let objects = render(&values).unwrap();
    let webhook = all(&objects, "MutatingWebhookConfiguration")
        .next()
        .unwrap();
    let expected =
        json!({"admissions.enforcer/disabled": "true", "cert-manager.io/inject-ca-from": "a/b"});
    assert_eq!(webhook["metadata"]["annotations"], expected);
}

#[test]
fn the_webhooks_port_is_one_that_private_gke_admits() {
    for (flags, chosen, port) in [
        (&["--kube-version", "v1.34.3"][..], 0, 9443),
        (&["--kube-version", "v1.34.3"], 8443, 8443),
        (&["--kube-version", "v1.34.3-gke.1200"], 0, 10250),
        (
            &[
                "--kube-version",
                "1.33",
                "--api-versions",
                "networking.gke.io/v1,apps/v1/Deployment",
            ],
            0,
            10250,
        ),
    ] {
        let mut values = routing();
        values["routing"]["port"] = chosen.into();
        let objects = render_with(flags, &values).unwrap();
        let container = nodesift_container(&objects);
        assert_eq!(
            container["ports"][1],
            json!({"name": "webhook", "containerPort": port})
        );
        assert!(
            container["args"]
                .to_string()
                .contains(&format!("--webhook-listen=0.0.0.0:{port}\""))
        );
        assert_eq!(
            all(&objects, "Service").next().unwrap()["spec"]["ports"][1]["targetPort"],
            "webhook"
        );
    }
}

#[test]
fn the_usual_values_reach_the_pod_and_cannot_break_its_selector() {
    let digest = format!("sha256:{}", "a".repeat(64));
    let affinity = json!({"nodeAffinity": {"preferredDuringSchedulingIgnoredDuringExecution": []}});
    let objects = render(&json!({
        "image": {"digest": digest}, "scheduler": {"image": {"digest": digest}},
        "commonLabels": {"team": "platform", "app.kubernetes.io/name": "other"},
        "podLabels": {"tier": "1", "app.kubernetes.io/instance": "other"},
        "monitoring": {"dashboard": true, "alerts": true, "labels": {"team": "sre"}},
        "routing": {"namespaces": ["shop"]},
        "nodeSelector": {"pool": "system"}, "affinity": affinity,
        "topologySpreadConstraints": [{"maxSkew": 1, "topologyKey": "zone", "whenUnsatisfiable": "DoNotSchedule"}],
        "securityContext": {"runAsUser": 7}, "extraEnv": [{"name": "RUST_LOG", "value": "debug"}],
    }))
    .unwrap();
    for object in &objects {
        let labels = &object["metadata"]["labels"];
        assert!(
            labels["team"].is_string() && labels["app.kubernetes.io/name"] == "nodesift",
            "{object}"
        );
    }
    let (labels, pod) = (
        &pod_template(&objects)["metadata"]["labels"],
        &pod_template(&objects)["spec"],
    );
    assert_eq!(
        [
            &labels["team"],
            &labels["tier"],
            &labels["app.kubernetes.io/instance"]
        ],
        ["platform", "1", "nodesift"]
    );
    assert_eq!(
        pod["nodeSelector"],
        json!({"kubernetes.io/os": "linux", "pool": "system"})
    );
    assert_eq!(pod["affinity"], affinity);
    let spread = &pod["topologySpreadConstraints"][0];
    assert_eq!(
        [
            &spread["topologyKey"],
            &spread["labelSelector"]["matchLabels"]["app.kubernetes.io/name"]
        ],
        ["zone", "nodesift"]
    );
    assert_eq!(nodesift_container(&objects)["env"][0]["name"], "RUST_LOG");
    assert_eq!(
        nodesift_container(&objects)["resources"]["requests"]["memory"],
        "256Mi"
    );
    for container in [nodesift_container(&objects), &pod["containers"][0]] {
        assert!(
            container["image"]
                .as_str()
                .unwrap()
                .ends_with(&format!("@{digest}"))
        );
        let context = &container["securityContext"];
        assert_eq!(
            (&context["runAsUser"], &context["readOnlyRootFilesystem"]),
            (&json!(7), &json!(true))
        );
    }
}

/// `helm upgrade --reuse-values` gives a newer chart only the values that the older one had.
#[test]
fn an_upgrade_that_lacks_the_newer_values_gets_their_defaults() {
    let mut values =
        json!({"routing": {"namespaces": ["shop"], "port": null}, "image": {"digest": null}});
    for name in "shadow extraEnv flowSchema commonLabels podLabels podSecurityContext securityContext nodeSelector affinity topologySpreadConstraints".split(' ') {
        values[name] = Value::Null;
    }
    let [old, new] = [values, routing()].map(|values| render(&values).unwrap());
    assert_eq!(pod_template(&old), pod_template(&new));
    assert_eq!(old.len(), new.len());
}
