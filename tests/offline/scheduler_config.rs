//! `scheduler-config --merge`.

use std::path::Path;
use std::process::Command;

use serde_json::{Value, json};

use crate::support::{BINARY, data};

const URL: &str = "http://127.0.0.1:8888";
const OTHER: &str = "http://127.0.0.1:9999";
const MODES: [&str; 2] = ["advise", "decide"];

/// Standard output if the command succeeds, and standard error.
fn run(config: &Value, file: &[u8], format: &str) -> (Option<String>, String) {
    let dir = tempfile::tempdir().unwrap();
    std::fs::write(dir.path().join("config"), config.to_string()).unwrap();
    std::fs::write(dir.path().join("theirs"), file).unwrap();
    let output = Command::new(BINARY)
        .current_dir(dir.path())
        .args([
            "scheduler-config",
            "--config",
            "config",
            "--merge",
            "theirs",
        ])
        .args(["--url", URL, "--output", format])
        .output()
        .unwrap();
    let [out, errors] =
        [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
    assert_eq!(
        output.status.code(),
        Some(out.is_empty().into()),
        "{errors}"
    );
    (output.status.success().then_some(out), errors)
}

fn file(mut fields: Value) -> Vec<u8> {
    fields["apiVersion"] = "kubescheduler.config.k8s.io/v1".into();
    fields["kind"] = "KubeSchedulerConfiguration".into();
    fields.to_string().into()
}

fn with_profile(profile: Value) -> Vec<u8> {
    file(json!({"profiles": [profile]}))
}

fn config(mode: &str, profile: Value) -> Value {
    json!({"mode": mode, "profiles": [profile]})
}

fn args(plugin: &str, args: Value) -> Value {
    json!({"pluginConfig": [{"name": plugin, "args": args}]})
}

fn listing(point: &str, list: &str, plugin: Value) -> Value {
    json!({"plugins": {point: {list: [plugin]}}})
}

/// Checks too that merging the output again changes nothing.
#[track_caller]
fn merged(config: &Value, file: &[u8]) -> Value {
    let output = |file: &[u8], format| {
        let (out, errors) = run(config, file, format);
        out.unwrap_or_else(|| panic!("{errors}"))
    };
    let once = output(file, "json");
    assert_eq!(output(output(file, "yaml").as_bytes(), "json"), once);
    serde_json::from_str(&once).unwrap()
}

#[track_caller]
fn assert_refused(config: &Value, file: &[u8], expected: &[&str]) {
    let (out, errors) = run(config, file, "json");
    assert_eq!(out, None);
    for part in expected {
        assert!(errors.contains(part), "no `{part}` in {errors}");
    }
}

fn read(path: &Path) -> Vec<u8> {
    std::fs::read(path).unwrap()
}

#[test]
fn an_empty_configuration_becomes_the_plain_output() {
    for mode in MODES {
        let mut profile = args("VolumeBinding", json!({"bindTimeoutSeconds": 60}));
        profile["percentageOfNodesToScore"] = 20.into();
        let config = config(mode, profile);
        let plain = lab::scheduler_config(BINARY, &config, URL);
        assert_eq!(merged(&config, &file(json!({}))), plain);
        assert_eq!(merged(&config, plain.to_string().as_bytes()), plain);
    }
}

#[test]
fn everything_else_is_kept() {
    let mut packing = args(
        "NodeResourcesFit",
        json!({"scoringStrategy": {"type": "MostAllocated"}}),
    );
    let their_args = packing["pluginConfig"].clone();
    lab::merge(
        &mut packing,
        listing(
            "score",
            "enabled",
            json!({"name": "NodeResourcesFit", "weight": 5}),
        ),
    );
    packing["schedulerName"] = "packing".into();
    let theirs = read(&data("kube-scheduler.yaml"));
    let [advising, deciding] =
        MODES.map(|mode| merged(&json!({"mode": mode, "profiles": [{}, packing]}), &theirs));

    for result in [&advising, &deciding] {
        assert_eq!(result["parallelism"], 8);
        assert_eq!(
            result["leaderElection"],
            json!({"leaderElect": true, "leaseDuration": "20s"})
        );
        assert_eq!(
            result["clientConnection"],
            json!({"qps": 200, "burst": 400})
        );
        assert_eq!(result["profiles"][1]["pluginConfig"], their_args);
    }
    assert_eq!(
        advising["profiles"][0],
        json!({"schedulerName": "default-scheduler"})
    );
    assert_eq!(
        advising["profiles"][1]["plugins"]["score"],
        packing["plugins"]["score"]
    );
    let plugins = &deciding["profiles"][1]["plugins"];
    assert_eq!(plugins["multiPoint"]["enabled"], json!([]));
    assert_eq!(plugins["score"], json!({"disabled": [{"name": "*"}]}));
}

#[test]
fn all_conflicts_are_listed_with_their_remedy() {
    for mode in MODES {
        let remedies = [
            "profile packing: NodeResourcesFit has weight 5",
            "Add {name: NodeResourcesFit, weight: 5} to plugins.score.enabled in a profile packing",
            r#"Set `scoringStrategy: {"type":"MostAllocated"}`"#,
        ];
        assert_refused(
            &json!({"mode": mode}),
            &read(&data("kube-scheduler.yaml")),
            &remedies,
        );
    }
}

#[test]
fn what_the_file_changes_must_be_in_the_config() {
    let zone = json!({"maxSkew": 1, "topologyKey": "zone", "whenUnsatisfiable": "DoNotSchedule"});
    let pool = json!({"matchExpressions": [{"key": "pool", "operator": "Exists"}]});
    let added =
        json!({"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [pool]}});
    let changes = [
        (
            args("InterPodAffinity", json!({"hardPodAffinityWeight": 0})),
            "hardPodAffinityWeight: 0",
        ),
        (
            args("NodeAffinity", json!({"addedAffinity": added})),
            "addedAffinity",
        ),
        (
            args(
                "NodeResourcesFit",
                json!({"ignoredResources": ["example.com/a"]}),
            ),
            "ignoredResources",
        ),
        (
            args(
                "PodTopologySpread",
                json!({"defaultingType": "List", "defaultConstraints": [zone]}),
            ),
            "defaultConstraints",
        ),
        (
            args("VolumeBinding", json!({"bindTimeoutSeconds": 900})),
            "bindTimeoutSeconds: 900",
        ),
        // Without a weight, a plugin that is enabled again has 1.
        (
            listing("multiPoint", "enabled", json!({"name": "TaintToleration"})),
            "TaintToleration has weight 1",
        ),
        (
            listing("score", "disabled", json!({"name": "ImageLocality"})),
            "plugins.score.disabled",
        ),
        (
            listing(
                "multiPoint",
                "disabled",
                json!({"name": "PodTopologySpread"}),
            ),
            "plugins.filter.disabled",
        ),
        (
            listing("postFilter", "disabled", json!({"name": "*"})),
            "DefaultPreemption is off",
        ),
    ];
    for (profile, expected) in changes {
        for mode in MODES {
            let theirs = with_profile(profile.clone());
            assert_refused(&json!({"mode": mode}), &theirs, &[expected]);
            merged(&config(mode, profile.clone()), &theirs);
        }
    }
}

#[test]
fn arguments_are_compared_by_meaning() {
    let spelt_out = json!({"pluginConfig": [
        {"name": "DefaultPreemption", "args": {"minCandidateNodesAbsolute": 100, "kind": "DefaultPreemptionArgs"}},
        {"name": "DynamicResources", "args": {"filterTimeout": "10000ms"}},
        {"name": "InterPodAffinity", "args": {"hardPodAffinityWeight": 1}},
        {"name": "NodeAffinity", "args": {"addedAffinity": {}}},
        {"name": "NodeResourcesBalancedAllocation", "args": {"resources": [{"name": "cpu", "weight": 1}, {"name": "memory"}]}},
        {"name": "PodTopologySpread", "args": {"defaultingType": "System", "defaultConstraints": []}},
        {"name": "NodeResourcesFit", "args": {"scoringStrategy": {
            "type": "MostAllocated", "resources": [{"name": "memory", "weight": 1}, {"name": "cpu", "weight": 0}],
        }}},
    ]});
    let ours = args(
        "NodeResourcesFit",
        json!({"scoringStrategy": {"type": "MostAllocated"}}),
    );
    let result = merged(&config("decide", ours), &with_profile(spelt_out.clone()));
    assert_eq!(
        result["profiles"][0]["pluginConfig"],
        spelt_out["pluginConfig"]
    );
}

#[test]
fn advise_mode_leaves_to_kube_scheduler_what_nodesift_does_not_run() {
    let ours = listing("multiPoint", "disabled", json!({"name": "*"}));
    let theirs = read(&data("kube-scheduler.yaml"));
    merged(&config("advise", ours.clone()), &theirs);
    let expected = [
        "nothing would enforce InterPodAffinity",
        "weight 5",
        "scoringStrategy",
    ];
    assert_refused(&config("decide", ours), &theirs, &expected);
}

#[test]
fn other_extenders_come_first_and_may_conflict() {
    let with = |mut extender: Value| {
        extender["urlPrefix"] = OTHER.into();
        file(
            json!({"extenders": [{"urlPrefix": format!("{URL}/"), "weight": 3, "tlsConfig": {"caFile": "ca"}}, extender]}),
        )
    };
    let [advise, decide] = MODES.map(|mode| json!({"mode": mode}));
    let result = merged(&decide, &with(json!({"filterVerb": "filter"})));
    let [other, ours] = result["extenders"].as_array().unwrap().as_slice() else {
        panic!("{result}")
    };
    assert_eq!(*other, json!({"urlPrefix": OTHER, "filterVerb": "filter"}));
    assert_eq!(
        [
            &ours["bindVerb"],
            &ours["weight"],
            &ours["tlsConfig"]["caFile"]
        ],
        [&json!("bind"), &json!(3), &json!("ca")]
    );

    assert_refused(
        &advise,
        &with(json!({"bindVerb": "bind"})),
        &["extenders[1]", "needs a scheduler of its own"],
    );
    for (extender, remedy) in [
        (
            json!({"filterVerb": "filter", "ignorable": true}),
            "Set its ignorable to false",
        ),
        (
            json!({"prioritizeVerb": "score", "weight": 1}),
            "Remove its prioritizeVerb",
        ),
    ] {
        assert_refused(&decide, &with(extender.clone()), &[remedy]);
        merged(&advise, &with(extender));
    }
    let managing =
        with(json!({"managedResources": [{"name": "example.com/a", "ignoredByScheduler": true}]}));
    assert_refused(
        &advise,
        &managing,
        &[r#"`ignoredResources: ["example.com/a"]`"#],
    );
    let ignoring = args(
        "NodeResourcesFit",
        json!({"ignoredResources": ["example.com/a"]}),
    );
    merged(&config("advise", ignoring), &managing);
}

#[test]
fn out_of_tree_plugins_stay_unless_they_score_or_bind() {
    let [advise, decide] = MODES.map(|mode| json!({"mode": mode}));
    let at = |point| listing(point, "enabled", json!({"name": "Gangs"}));
    let result = merged(&decide, &with_profile(at("permit")));
    assert_eq!(
        result["profiles"][0]["plugins"]["permit"],
        at("permit")["plugins"]["permit"]
    );
    merged(&advise, &with_profile(at("score")));
    assert_refused(&decide, &with_profile(at("score")), &["Gangs scores"]);
    assert_refused(
        &advise,
        &with_profile(at("bind")),
        &["Gangs would no longer bind"],
    );

    let mut everywhere = at("multiPoint");
    assert_refused(
        &decide,
        &with_profile(everywhere.clone()),
        &["Gangs may score"],
    );
    lab::merge(
        &mut everywhere,
        listing("score", "disabled", json!({"name": "Gangs"})),
    );
    merged(&decide, &with_profile(everywhere.clone()));
    lab::merge(
        &mut everywhere,
        listing("multiPoint", "disabled", json!({"name": "DefaultBinder"})),
    );
    assert_refused(
        &advise,
        &with_profile(everywhere),
        &["Gangs would no longer bind"],
    );
}

#[test]
fn a_profile_that_only_nodesift_names_is_not_added() {
    let config = json!({"profiles": [{"schedulerName": "web"}, {"schedulerName": "batch"}]});
    let theirs = with_profile(json!({"schedulerName": "second"}));
    assert_eq!(
        merged(&config, &theirs)["profiles"],
        json!([{"schedulerName": "second"}])
    );
    let (_, warnings) = run(&config, &theirs, "json");
    assert!(
        warnings.contains("profile batch gets no pods") && !warnings.contains("web"),
        "{warnings}"
    );
}

#[test]
fn the_mode_can_be_raised_but_not_lowered() {
    let [advise, decide] = MODES.map(|mode| json!({"mode": mode}));
    let advising = merged(&advise, &file(json!({}))).to_string();
    let deciding = merged(&decide, advising.as_bytes());
    assert_eq!(deciding, lab::scheduler_config(BINARY, &decide, URL));
    assert_refused(
        &advise,
        deciding.to_string().as_bytes(),
        &["set up for decide mode"],
    );
}

#[test]
fn two_sample_sizes_conflict() {
    let theirs = file(json!({"percentageOfNodesToScore": 30}));
    assert_eq!(merged(&json!({}), &theirs)["percentageOfNodesToScore"], 30);
    let ours = config("advise", json!({"percentageOfNodesToScore": 5}));
    assert_refused(&ours, &theirs, &["is 30 here and 5 in"]);
}

#[test]
fn a_file_that_is_no_configuration_is_named_as_such() {
    let twice = [file(json!({})), file(json!({}))].concat();
    let old = b"kind: KubeSchedulerConfiguration\napiVersion: kubescheduler.config.k8s.io/v1beta3";
    let cases: [(&[u8], &str); 9] = [
        (b"", "holds 0 documents"),
        (&twice, "holds 2 documents"),
        (b"[1]", "but is missing"),
        (b"kind: ConfigMap", r#"but is "ConfigMap""#),
        (old, "apiVersion: must be kubescheduler.config.k8s.io/v1,"),
        (
            &with_profile(json!({"plugin": {}})),
            "did you mean `plugins`",
        ),
        (&with_profile(json!(["a"])), "profiles[0]: must hold fields"),
        (
            &file(json!({"profiles": [{"schedulerName": "a"}, {}]})),
            "profiles[1].schedulerName: is needed",
        ),
        (
            &file(json!({"extenders": "none"})),
            "extenders: invalid type",
        ),
    ];
    for (text, expected) in cases {
        assert_refused(&json!({"mode": "decide"}), text, &["theirs: ", expected]);
    }
}

#[test]
fn failing_open_leaves_kube_scheduler_whole_and_lets_another_extender_bind() {
    for mode in MODES {
        let ignoring = json!({"mode": mode, "failurePolicy": "Ignore"});
        let advising = merged(&json!({}), &file(json!({}))).to_string();
        let result = merged(&ignoring, advising.as_bytes());
        assert_eq!(
            result["profiles"],
            json!([{"schedulerName": "default-scheduler"}])
        );
        let own = &result["extenders"][0];
        assert_eq!(
            json!([own["ignorable"], own["httpTimeout"], own["bindVerb"]]),
            json!([true, "900ms", null])
        );
        assert_eq!(own["prioritizeVerb"].is_string(), mode == "advise");

        let binder = json!({"urlPrefix": OTHER, "filterVerb": "filter", "bindVerb": "bind"});
        assert_eq!(
            merged(&ignoring, &file(json!({"extenders": [binder]})))["extenders"][0],
            binder
        );
        let deciding = merged(&json!({"mode": "decide"}), &file(json!({}))).to_string();
        assert_refused(&ignoring, deciding.as_bytes(), &["stop disabling"]);
    }
}

#[test]
fn advise_mode_passes_on_the_settings_of_kube_schedulers_own_plugins() {
    let strategy = json!({"scoringStrategy": {"type": "MostAllocated"}});
    let mut profile = args("NodeResourcesFit", strategy);
    let scores = json!({"enabled": [{"name": "NodeResourcesFit", "weight": 4}], "disabled": [{"name": "ImageLocality"}]});
    profile["plugins"] = json!({"score": scores});
    let config = config("advise", profile.clone());
    let plain = lab::scheduler_config(BINARY, &config, URL);
    let theirs = &plain["profiles"][0];
    assert_eq!(theirs["pluginConfig"], profile["pluginConfig"]);
    assert_eq!(
        theirs["plugins"],
        json!({"multiPoint": {"enabled": scores["enabled"]}, "score": {"disabled": scores["disabled"]}})
    );
    assert_eq!(plain["extenders"][0]["weight"], 1);
    assert_eq!(merged(&config, &file(json!({}))), plain);
}

#[test]
fn a_policy_that_scores_decides_unless_something_else_scores_too() {
    let packing = listing(
        "multiPoint",
        "enabled",
        json!({"name": "LeastFragmentation"}),
    );
    let config = config("advise", packing);
    let alone = merged(&config, &file(json!({})));
    assert_eq!(alone["extenders"][0]["weight"], 10_000);
    assert_eq!(alone["profiles"][0]["percentageOfNodesToScore"], 100);

    let without = merged(&json!({}), alone.to_string().as_bytes());
    assert_eq!(without["extenders"][0]["weight"], 1);

    let scorer = json!({"urlPrefix": OTHER, "prioritizeVerb": "score", "weight": 5});
    let shared = file(json!({"extenders": [scorer], "percentageOfNodesToScore": 30}));
    let beside = merged(&config, &shared);
    assert_eq!(beside["extenders"][1]["weight"], 1);
    assert_eq!(beside["profiles"][0].get("percentageOfNodesToScore"), None);
    assert!(run(&config, &shared, "json").1.contains("count for less"));
}

#[test]
fn batches_are_refused_beside_whatever_every_pod_must_pass() {
    let (batching, deciding) = (
        json!({"mode": "decide", "batch": true}),
        json!({"mode": "decide"}),
    );
    let filtering = json!({"urlPrefix": OTHER, "filterVerb": "filter"});
    let theirs = file(json!({"extenders": [filtering]}));
    assert_refused(
        &batching,
        &theirs,
        &[OTHER, "would not be asked about the pods of a batch"],
    );
    merged(&deciding, &theirs);
    for point in [
        "preEnqueue",
        "queueSort",
        "preFilter",
        "filter",
        "reserve",
        "permit",
        "preBind",
        "postBind",
    ] {
        let theirs = with_profile(listing(point, "enabled", json!({"name": "Theirs"})));
        assert_refused(&batching, &theirs, &["Theirs", "batch: true"]);
        merged(&deciding, &theirs);
    }
    merged(
        &batching,
        &with_profile(listing("postFilter", "enabled", json!({"name": "Theirs"}))),
    );

    let mut managing = filtering;
    managing["managedResources"] = json!([{"name": "example.com/a"}, {"name": "example.com/b"}]);
    let theirs = file(json!({"extenders": [managing]}));
    let verb = |config| merged(config, &theirs)["extenders"][1]["filterVerb"].take();
    assert_eq!(
        verb(&batching),
        "filter?unbatched=example.com/a,example.com/b"
    );
    assert_eq!(verb(&deciding), "filter");
}

#[test]
fn batches_that_fail_open_do_not_bind_in_the_place_of_another_binder() {
    let batching = json!({"mode": "decide", "failurePolicy": "Ignore", "batch": true});
    let mut binding = json!({"urlPrefix": OTHER, "bindVerb": "bind"});
    let theirs = file(json!({"extenders": [binding]}));
    assert_refused(&batching, &theirs, &[OTHER, "binds every pod"]);
    let theirs = with_profile(listing("bind", "enabled", json!({"name": "Theirs"})));
    assert_refused(&batching, &theirs, &["Theirs", "batch: true"]);

    binding["managedResources"] = json!([{"name": "example.com/a"}]);
    let ours = &merged(&batching, &file(json!({"extenders": [binding]})))["extenders"][1];
    assert_eq!(ours["filterVerb"], "filter?unbatched=example.com/a");
    assert_eq!(ours["prioritizeVerb"], "prioritize");
    assert_eq!(ours.get("bindVerb"), None);
}

#[test]
fn batches_that_fail_open_need_the_default_spread_that_kube_scheduler_has() {
    let batching = json!({"mode": "decide", "failurePolicy": "Ignore", "batch": true});
    let constraint =
        json!({"maxSkew": 1, "topologyKey": "rack", "whenUnsatisfiable": "DoNotSchedule"});
    let spread = json!({"defaultingType": "List", "defaultConstraints": [constraint]});
    let theirs = with_profile(args("PodTopologySpread", spread));
    assert_refused(&batching, &theirs, &["defaultConstraints"]);
}

#[test]
fn batches_need_decide_mode() {
    assert_refused(
        &json!({"batch": true}),
        &file(json!({})),
        &["batch", "needs `mode: decide`"],
    );
}
