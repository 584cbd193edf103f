//! What a snapshot keeps: all that a command reads, and nothing else.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

use lab::{node, pod};
use regex_lite::Regex;

use super::*;
use crate::support::{data, read_json, serve};

impl Desk {
    /// `Desk::run` calls this, so a test of a field that src/model/kept.yaml lacks fails here.
    pub(super) fn assert_same_on_snapshot(&self, folder: &Path, arguments: &str, ran: &Ran) {
        let mut words = Vec::from_iter(arguments.split_whitespace());
        let is_cluster = |pair: &[&str]| pair[0] == "--snapshot" && pair[1].starts_with("cluster.");
        let place = words.windows(2).position(is_cluster);
        let Some(place) = place.filter(|_| words[0] != "snapshot" && ran.status < 2) else {
            return;
        };
        let run =
            |words: &[&str]| Ran::of(self.command(BINARY, "").args(words).current_dir(folder));
        let mut saving = vec!["snapshot", "--snapshot", words[place + 1]];
        for pair in words
            .windows(2)
            .filter(|it| ["--config", "--compare"].contains(&it[0]))
        {
            saving.extend(["--config", pair[1]]);
        }
        let inputs = Vec::from_iter(saving.iter().map(|it| std::fs::read(folder.join(it)).ok()));
        let hash = BuildHasherDefault::<DefaultHasher>::new().hash_one(inputs);
        let file = self.path().join(format!(".snapshot-{hash}"));
        if !file.exists() {
            std::fs::write(&file, run(&saving).json().to_string()).unwrap();
        }
        let original = words.clone();
        words[place + 1] = file.to_str().unwrap();
        let again = run(&words);
        // An age in the output may have grown since the first run.
        if (again.status, &again.stdout) != (ran.status, &ran.stdout) {
            let ran = run(&original);
            assert_eq!(
                (again.status, again.stdout),
                (ran.status, ran.stdout),
                "`{arguments}` differs on a snapshot; does src/model/kept.yaml lack a field? {}",
                again.stderr
            );
        }
    }

    fn save(&self, flags: &str) -> Ran {
        let ran = self.run(&format!("snapshot --snapshot cluster.json {flags}"));
        self.write("saved", &ran.stdout);
        ran
    }
}

fn entries(folder: &Path) -> Vec<std::path::PathBuf> {
    let below = |path: std::path::PathBuf| match path.is_dir() {
        true => entries(&path),
        false => vec![path],
    };
    (std::fs::read_dir(folder).unwrap())
        .flat_map(|entry| below(entry.unwrap().path()))
        .collect()
}

#[test]
fn every_recorded_cluster_answers_as_its_snapshot_does() {
    let mut files = entries(&data("cases"));
    files.retain(|file| file.ends_with("cluster.json"));
    assert!(files.len() > 20);
    for file in files {
        let (cluster, config) = (
            read_json(&file),
            read_json(&file.with_file_name("config.json")),
        );
        let desk = Desk::new(list(&cluster["items"]));
        desk.write("config.json", config.to_string());
        for command in [
            "consolidate",
            "simulate --drain node-0 --add-nodes 1 --like node-1",
        ] {
            desk.run(&format!(
                "{command} --snapshot cluster.json --config config.json -o json"
            ))
            .json();
        }
        let servers =
            [cluster, desk.save("").json()].map(|it| serve(&config, list(&it["items"]).to_vec()));
        for probe in list(&read_json(&file.with_file_name("probes.json"))) {
            let request = json!({"Pod": probe["pod"]});
            let [whole, saved] = servers
                .each_ref()
                .map(|it| it.client.post("/explain", &request).json());
            assert!(whole["summary"].is_string(), "{whole}");
            assert_eq!(saved, whole, "{}", file.display());
        }
    }
}

/// For what no test of a command has in its cluster.
#[test]
fn every_field_and_annotation_that_the_source_names_is_kept() {
    /// They read fields that are kept whole, or that only manifests and configs have.
    const EXEMPT: [&str; 20] = [
        "model/affinity.rs",
        "model/decode.rs",
        "model/defaults.rs",
        "model/devices/allocation.rs",
        "model/devices/capacity.rs",
        "model/devices/claim.rs",
        "model/devices/slice.rs",
        "model/node_selector.rs",
        "model/selector.rs",
        "model/spread.rs",
        "model/taint.rs",
        "sandbox/input/groups.rs",
        "sandbox/input/replicas.rs",
        "workload/fingerprint.rs",
        "sandbox/input/kinds.rs",
        "sandbox/scale_up/tests.rs",
        "workload/disruption/nodes.rs",
        "workload/quota/mod.rs",
        "workload/quota/scope.rs",
        "workload/template.rs",
    ];
    const WITHIN_WHOLE_FIELDS: &str = "address controller count matchLabelExpressions names podAffinity podAntiAffinity \
        podGroupName podGroupReplicaKey required resourceClaimName resourceClaimTemplateName sizeBytes storage \
        mode parent preferredTopologyLevel requiredTopologyLevel";
    const NO_ANNOTATIONS: &str = "apps.kubernetes.io/pod-index batch.kubernetes.io/job-completion-index \
        jobset.sigs.k8s.io/jobset-name pod-group.scheduling.sigs.k8s.io/name training.kubeflow.org/job-name \
        kubernetes.io/hostname kubernetes.io/metadata.name kubernetes.io/no-provisioner \
        leaderworkerset.sigs.k8s.io/group-index \
        leaderworkerset.sigs.k8s.io/group-key leaderworkerset.sigs.k8s.io/name leaderworkerset.sigs.k8s.io/worker-index \
        node-role.kubernetes.io/control-plane node-role.kubernetes.io/master scheduling.x-k8s.io/pod-group \
        statefulset.kubernetes.io/pod-name topology.kubernetes.io/zone training.kubeflow.org/replica-index \
        jobset.sigs.k8s.io/jobset-uid kai.scheduler/subgroup-name kueue.x-k8s.io/cluster-queue-name \
        kueue.x-k8s.io/local-queue-name kueue.x-k8s.io/managed kueue.x-k8s.io/podset kueue.x-k8s.io/queue-name \
        pod-group.scheduling.sigs.k8s.io/min-available trainer.kubeflow.org/trainjob-ancestor-step volcano.sh/task-spec";
    let source = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let table = include_str!("../../../src/model/kept.yaml");
    let (_legend, table) = table.split_once("\n\n").unwrap();
    let known = [table, WITHIN_WHOLE_FIELDS, NO_ANNOTATIONS]
        .join(" ")
        .to_lowercase();
    let known = Vec::from_iter(
        known.split(|letter: char| letter.is_whitespace() || ":,{}".contains(letter)),
    );
    let [structs, field, key] = [
        r"(?s)\napi_struct! \{.*?\n\}",
        r"\n +(\w+): ",
        r#""((?:[a-z0-9.-]+\.[a-z]+|nodesift)/[\w.-]+)""#,
    ]
    .map(|it| Regex::new(it).unwrap());
    let (mut named, mut missing) = (0, Vec::new());
    for file in ["model", "sandbox", "tools", "workload"]
        .iter()
        .flat_map(|it| entries(&source.join(it)))
    {
        let code = std::fs::read_to_string(&file).unwrap();
        let code = code.split("#[cfg(test)]").next().unwrap();
        let fields = structs
            .find_iter(code)
            .flat_map(|it| field.captures_iter(it.as_str()));
        let keys = key
            .captures_iter(code)
            .filter(|_| code.contains("annotations"));
        for name in fields
            .chain(keys)
            .filter(|_| !EXEMPT.iter().any(|it| file.ends_with(it)))
            .filter(|_| !file.starts_with(source.join("sandbox/input/custom")))
        {
            named += 1;
            if !known.contains(&&*name[1].replace('_', "")) {
                missing.push(format!("{} in {}", &name[1], file.display()));
            }
        }
    }
    assert!(
        named > 150 && missing.is_empty(),
        "src/model/kept.yaml lacks {missing:#?}"
    );
}

const SECRET: &str = "hunter2";

fn secretive_pod() -> lab::Pod {
    let container = json!({
        "name": "main", "image": "app", "command": [SECRET], "args": ["--token", SECRET], "workingDir": SECRET,
        "env": [{"name": "PASSWORD", "value": SECRET}], "livenessProbe": {"exec": {"command": [SECRET]}},
        "resources": {"limits": {"cpu": 3}}, "volumeMounts": [{"name": "a", "mountPath": "/a", "subPath": SECRET}],
    });
    let volumes = json!([
        {"name": "a", "csi": {"driver": "d", "volumeAttributes": {"key": SECRET}}},
        {"name": "b", "hostPath": {"path": SECRET}},
        {"name": "c", "ephemeral": {"volumeClaimTemplate": {"metadata": {"annotations": {"a": SECRET}}, "spec": {}}}},
    ]);
    pod("p").with(json!({
        "metadata": {"annotations": {"operator.example/pod": SECRET, "example.com/team": "red"}, "finalizers": ["example.com/hold", SECRET]},
        "spec": {"containers": [container], "initContainers": [container], "ephemeralContainers": [container], "volumes": volumes, "future": SECRET},
        "status": {"message": SECRET, "containerStatuses": [{"name": "main", "state": {"terminated": {"message": SECRET}}}]},
    }))
}

#[test]
fn a_snapshot_holds_no_field_or_annotation_that_nothing_reads() {
    let object = |api_version: &str, kind: &str, mut fields: Value| {
        lab::merge(
            &mut fields,
            json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": "a"}}),
        );
        fields
    };
    let volume = json!({"mountOptions": [SECRET], "csi": {"driver": "d", "volumeHandle": "h", "volumeAttributes": {"key": SECRET}}});
    let config = json!([{"opaque": {"driver": "d", "parameters": {"key": SECRET}}}]);
    let claim = json!({"devices": {"config": config, "future": SECRET}});
    let mut cluster = objects![
        node("a"),
        secretive_pod().on("a"),
        workload("StatefulSet", 1, secretive_pod()),
        workload("DaemonSet", 1, secretive_pod()),
        workload("Job", 1, secretive_pod()),
        object("v1", "PersistentVolume", json!({"spec": volume})),
        object(
            "storage.k8s.io/v1",
            "VolumeAttachment",
            json!({"spec": {"source": {"inlineVolumeSpec": volume}}})
        ),
        object(
            "storage.k8s.io/v1",
            "StorageClass",
            json!({"parameters": {"key": SECRET}})
        ),
        object(
            "resource.k8s.io/v1",
            "DeviceClass",
            json!({"spec": {"config": config}})
        ),
        object(
            "resource.k8s.io/v1",
            "ResourceClaim",
            json!({"spec": claim, "status": {"allocation": claim}})
        ),
        object(
            "resource.k8s.io/v1",
            "ResourceClaimTemplate",
            json!({"spec": {"spec": claim}})
        ),
        object(
            "autoscaling/v2",
            "HorizontalPodAutoscaler",
            json!({"spec": {"metrics": [SECRET]}})
        ),
        object("v1", "Secret", json!({"stringData": {"key": SECRET}})),
        object("v1", "ConfigMap", json!({"data": {"config.yaml": SECRET}})),
    ];
    for object in &mut cluster {
        let annotations = json!({"kubernetes.io/change-cause": SECRET, "kubectl.kubernetes.io/last-applied-configuration": SECRET});
        lab::merge(object, json!({"metadata": {"annotations": annotations}}));
    }
    let desk = Desk::new(&cluster);
    let original = desk.explain(pod("q").request("cpu", "2"));
    assert_eq!(
        original["nodes"][0]["reasons"][0]["detail"],
        "needs 2 cpu, 1 free"
    );
    let first = desk.save("").json();
    assert_eq!(list(&first["items"]).len(), cluster.len() - 2);
    for format in ["json", "yaml"] {
        let saved = desk.save(&format!("-o {format}")).stdout;
        assert!(!saved.contains(SECRET), "{saved}");
        assert_eq!(
            desk.run("explain -f input.json --snapshot saved -o json")
                .json(),
            original
        );
        assert_eq!(desk.run("snapshot --snapshot saved").json(), first);
    }
}

fn rule(expression: &str) -> Value {
    json!({"profiles": [{
        "plugins": {"multiPoint": {"enabled": [{"name": "Rules"}]}},
        "pluginConfig": [{"name": "Rules", "args": {"filters": [{"name": "mine", "expression": expression}]}}],
    }]})
}

/// A pending pod `p`, which fits on the node `a` unless the rule in `config.json` says otherwise.
fn with_rule(expression: &str) -> Desk {
    let own = json!({"metadata": {"annotations": {"example.com/team": "red"}}, "spec": {"providerID": "cloud://a"}});
    let mut pod = Value::from(secretive_pod());
    pod["spec"]["volumes"].as_array_mut().unwrap().pop();
    let desk = Desk::new(&objects![node("a").with(own), pod]);
    desk.write("config.json", rule(expression).to_string());
    desk
}

const EXPLAIN: &str = "explain p --config config.json --snapshot saved";
const TEAM: &str =
    "pod.metadata.annotations['example.com/team'] == node.metadata.annotations['example.com/team']";

#[test]
fn a_rule_is_judged_only_on_a_snapshot_that_kept_what_it_reads() {
    for (expression, missing, is_secret) in [
        (TEAM, "the pod annotation example.com/team", false),
        (
            "'example.com/team' in node.metadata.annotations",
            "the node annotation example.com/team",
            false,
        ),
        (
            "node.spec.providerID == 'cloud://a'",
            "node.spec.providerID",
            false,
        ),
        (
            "has(pod.spec.containers[0].command)",
            "pod.spec.containers.command",
            false,
        ),
        (
            "'example.com/hold' in pod.metadata.finalizers",
            "pod.metadata.finalizers.example.com/hold",
            false,
        ),
        (
            "pod.spec.containers.all(c, c.env.exists(e, e.name == 'PASSWORD'))",
            "pod.spec.containers.env.name",
            false,
        ),
        (
            "pod.spec.containers.all(c, c.args.exists(a, a == '--token'))",
            "pod.spec.containers.args",
            true,
        ),
        (
            "pod.metadata.annotations.exists(key, key.endsWith('team'))",
            "pod.metadata.annotations",
            true,
        ),
        (
            "size(pod.metadata.annotations) == 2",
            "pod.metadata.annotations",
            true,
        ),
        (
            "cel.bind(n, node, has(n.spec.providerID))",
            "node.metadata.annotations",
            false,
        ),
    ] {
        let desk = with_rule(expression);
        desk.save("");
        desk.run(EXPLAIN).assert_refused(&format!(
            "the rule `mine` needs {missing}, which the snapshot leaves out"
        ));
        let saved = desk.save("--config config.json");
        assert_eq!(desk.run(EXPLAIN).status, 0, "{expression}");
        assert_eq!(saved.stdout.contains(SECRET), is_secret, "{expression}");
        assert!(
            !is_secret || saved.stderr.contains(missing),
            "{}",
            saved.stderr
        );
    }
}

#[test]
fn a_rule_on_fields_that_are_always_kept_needs_nothing_more() {
    for expression in [
        "pod.spec.containers.all(c, c.image == 'app') && pod.spec.containers[0].name == 'main'",
        "has(pod.spec.volumes) && pod.spec.volumes.exists(v, has(v.hostPath))",
        "node.podCount == 0 && size(node.status) == 1 && !has(node.spec.taints) && !has(pod.metadata.labels.a)",
    ] {
        let desk = with_rule(expression);
        desk.save("");
        assert_eq!(desk.run(EXPLAIN).status, 0, "{expression}");
    }
}

#[test]
fn every_command_stops_at_a_missing_annotation_until_it_is_kept() {
    let desk = with_rule(TEAM);
    let commands = [
        "explain -A --config",
        "consolidate --config",
        "simulate --drain a --config",
        "simulate --drain a --compare",
        "snapshot --config",
    ]
    .map(|command| format!("{command} config.json --snapshot saved"));
    desk.save("-o yaml");
    for command in &commands {
        desk.run(command)
            .assert_refused("`--keep-annotation example.com/team`");
    }
    let server = desk.run("serve --listen 127.0.0.1:0 --config config.json --snapshot saved");
    assert!(
        server.status == 1 && server.stderr.contains("snapshot --config FILE"),
        "{}",
        server.stderr
    );
    desk.run("snapshot --snapshot saved --keep-annotation a")
        .assert_refused("--keep-annotation needs");
    desk.save("--keep-annotation example.com/*")
        .assert_refused("the whole key");

    desk.write("lean", desk.save("").stdout);
    desk.save("--keep-annotation other,example.com/team");
    for command in &commands {
        assert!(desk.run(command).status < 2, "{command}");
    }
    desk.run(&format!("{EXPLAIN} lean"))
        .assert_refused("leaves out");
    desk.write("saved", desk.run("snapshot --snapshot saved").stdout);
    desk.run(EXPLAIN).assert_refused("leaves out");
}

#[test]
fn a_served_snapshot_refuses_a_new_config_that_needs_more() {
    let desk = with_rule("true");
    desk.save("");
    let saved = desk.path().join("saved");
    let nodesift = lab::Nodesift::start(
        BINARY,
        &rule("true"),
        &["--snapshot".as_ref(), &*saved] as &[&Path],
    );
    std::fs::write(nodesift.config_path(), rule(TEAM).to_string()).unwrap();
    lab::wait_for("the refusal", || {
        nodesift
            .process
            .log()
            .contains("which the snapshot leaves out")
    });
}

#[test]
fn the_installed_config_is_kept_without_its_headers_and_asks_for_nothing() {
    let installed = |config: String| {
        let metadata = json!({"name": "sift", "namespace": "ops", "labels": {"app.kubernetes.io/name": "nodesift"}});
        let map = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": {"config.yaml": config, "other": SECRET}});
        let desk = Desk::new(&objects![
            node("a"),
            secretive_pod().with(json!({"spec": {"volumes": null}})),
            map
        ]);
        let saved = desk.save("");
        assert!(!saved.stdout.contains(SECRET), "{}", saved.stdout);
        (saved.stderr, desk.run("explain p --snapshot saved"))
    };
    let mut config = rule("node.metadata.name != 'a'");
    let prometheus = json!({"url": "http://127.0.0.1:9090", "headers": {"Authorization": SECRET}});
    lab::push(
        &mut config["profiles"][0]["plugins"]["multiPoint"]["enabled"],
        json!({"name": "LoadAware"}),
    );
    lab::push(
        &mut config["profiles"][0]["pluginConfig"],
        json!({"name": "LoadAware", "args": {"prometheus": prometheus}}),
    );
    let (warnings, ran) = installed(format!("# {SECRET}\n{config}"));
    assert_eq!((warnings.as_str(), ran.status), ("", 1));
    assert!(
        ran.stdout.contains("didn't satisfy rule mine"),
        "{}",
        ran.stdout
    );

    let (warnings, ran) = installed(rule("size(pod.spec) > 0").to_string());
    assert!(
        warnings.contains("ConfigMap ops/sift cannot be used on this snapshot"),
        "{warnings}"
    );
    ran.assert_refused("needs pod.spec,");
    assert!(
        installed(format!("token: {SECRET}"))
            .0
            .contains("unknown field `token`")
    );
}

#[test]
fn a_kind_that_could_not_be_listed_is_not_taken_for_absent() {
    let volume = json!({"name": "data", "persistentVolumeClaim": {"claimName": "data"}});
    let desk = Desk::new(&objects![
        node("a"),
        pod("db").with(json!({"spec": {"volumes": [volume]}}))
    ]);
    let mut saved = desk.save("").json();
    saved["metadata"]["annotations"]["nodesift/forbidden-kinds"] =
        "PersistentVolumeClaim,ResourceQuota".into();
    desk.write("cluster.json", saved.to_string());
    let explanation = desk
        .run("explain db --snapshot cluster.json -o json")
        .json();
    assert_eq!(explanation["chosen"], "a");
    assert_notes(
        &explanation,
        "could not list these, so they are missing here: persistentvolumeclaims.",
    );

    let claim =
        json!({"apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": {"name": "other"}});
    desk.write_list("claims.json", &[claim]);
    let explanation = desk
        .run("explain db -o json --snapshot cluster.json claims.json")
        .json();
    assert!(
        explanation["summary"].to_string().contains("not found"),
        "{explanation}"
    );

    saved["metadata"]["annotations"]["nodesift/kept-fields"] = "{".into();
    desk.write("cluster.json", saved.to_string());
    desk.run("explain db --snapshot cluster.json")
        .assert_refused("nodesift/kept-fields");
}
