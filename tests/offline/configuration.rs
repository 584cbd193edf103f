//! Config files: what `check` says of them, and what profiles do.

use lab::{node, pod};
use serde_json::{Value, json};

use crate::support::{BINARY, passed, serve};

/// Whether `check` passes, and its standard error.
fn check(text: impl AsRef<[u8]>) -> (bool, String) {
    let file = tempfile::NamedTempFile::with_suffix("-mine.yaml").unwrap();
    std::fs::write(&file, text).unwrap();
    let output = std::process::Command::new(BINARY)
        .arg("check")
        .arg(file.path())
        .output()
        .unwrap();
    assert!(matches!(output.status.code(), Some(0 | 1)), "{output:?}");
    (
        output.status.success(),
        String::from_utf8(output.stderr).unwrap(),
    )
}

fn with_args(plugin: &str, args: &str) -> String {
    format!("profiles: [{{pluginConfig: [{{name: {plugin}, args: {args}}}]}}]")
}

#[test]
fn an_error_names_the_file_the_field_and_the_nearest_name() {
    let enabling = |point: &str, plugin: &str| {
        format!("profiles: [{{plugins: {{{point}: {{enabled: [{{name: {plugin}}}]}}}}}}]")
    };
    for (text, parts) in [
        ("mod: decide".to_owned(), ["mod", "did you mean `mode`?"]),
        (
            "mode: decid".to_owned(),
            ["mode: ", "did you mean `decide`?"],
        ),
        (
            "profiles: [{schedulerName: 'mine '}]".to_owned(),
            ["profiles[0].schedulerName", "spaces"],
        ),
        (
            "apiVersion: nodesift/v2".to_owned(),
            ["apiVersion", "nodesift/v1"],
        ),
        ("rebalance: true".to_owned(), ["rebalance: ", "true"]),
        (
            "rebalance: {dryrun: true}".to_owned(),
            ["rebalance", "did you mean `dryRun`?"],
        ),
        (
            "rebalance: {maxConcurrentMoves: 0}".to_owned(),
            ["rebalance.maxConcurrentMoves", "100"],
        ),
        (
            "rebalance: {headroom: 100}".to_owned(),
            ["rebalance.headroom", "99"],
        ),
        (
            "rebalance: {settleTime: soon}".to_owned(),
            ["rebalance.settleTime", "soon"],
        ),
        (
            "rebalance: {readyTimeout: 0s}".to_owned(),
            ["rebalance.readyTimeout", "at least 1s"],
        ),
        ("mode: [".to_owned(), ["not valid YAML", "line 1"]),
        (
            "mode: advise\nmode: decide".to_owned(),
            ["duplicate", "mode"],
        ),
        (
            "mode: advise\n---\nmode: decide".to_owned(),
            ["2 documents", "one"],
        ),
        (
            "profiles: [{}, {schedulerName: default-scheduler}]".to_owned(),
            ["profiles[1].schedulerName", "two profiles"],
        ),
        (
            enabling("multipoint", "NodeName"),
            ["profiles[0].plugins", "did you mean `multiPoint`?"],
        ),
        (
            enabling("filter", "NodeAfinity"),
            [
                "plugins.filter.enabled[0].name",
                "did you mean `NodeAffinity`?",
            ],
        ),
        (
            enabling("score", "[NodeAffinity]"),
            ["plugins.score.enabled[0].name", "expected a string"],
        ),
        (
            enabling("score", "NodePorts"),
            ["plugins.score.enabled[0]", "no score part"],
        ),
        (
            with_args(
                "NodeResourcesFit",
                "{scoringStrategy: {type: MostAlocated}}",
            ),
            ["args.scoringStrategy.type", "`MostAllocated`?"],
        ),
        (
            with_args(
                "NodeResourcesFit",
                "{scoringStrategy: {type: RequestedToCapacityRatio}}",
            ),
            ["shape", "at least one point"],
        ),
        (
            with_args("NodeAffinity", "{addedAffinity: {required: {}}}"),
            ["args.addedAffinity", "unknown field `required`"],
        ),
        (
            with_args("PodTopologySpread", "{defaultConstraints: [{maxSkew: 1}]}"),
            ["args.defaultingType", "must be List"],
        ),
        (
            with_args("InterPodAffinity", "{hardPodAffinityWeight: 101}"),
            ["hardPodAffinityWeight", "0 to 100"],
        ),
        (
            with_args("PreemptionGuard", "{minRuntime: 10}"),
            ["args.minRuntime", "not a duration"],
        ),
        (
            with_args("PreemptionGuard", "{protected: {matchLabel: {}}}"),
            ["args.protected", "`matchLabels`?"],
        ),
        (
            format!("# {}", "x".repeat(1 << 20)),
            ["larger than the limit", "1 MiB"],
        ),
    ] {
        let (is_valid, error) = check(&text);
        assert!(
            !is_valid
                && error.contains("-mine.yaml: ")
                && parts.iter().all(|part| error.contains(part)),
            "{text:.200}: {error}"
        );
    }
}

#[test]
fn files_read_as_people_save_them() {
    let text = "---\r\n# ours\r\nmode: decide # fast\r\nprofiles:\r\n- plugins:\r\n  pluginConfig:\r\n---\r\n";
    let utf16 = format!("\u{feff}{text}")
        .encode_utf16()
        .flat_map(u16::to_le_bytes)
        .collect();
    for bytes in [
        utf16,
        format!("\u{feff}{text}").into_bytes(),
        b"\xef\xbb\xbf{\"mode\": null}\r\n".to_vec(),
        Vec::new(),
    ] {
        assert_eq!(check(bytes), (true, String::new()));
    }
}

#[test]
fn arguments_for_a_plugin_that_does_not_run_draw_a_warning() {
    let (is_valid, warning) = check(with_args("PreemptionGuard", "{hardBudgets: true}"));
    assert!(is_valid && warning.contains("does not run"), "{warning}");
}

#[test]
fn a_pod_gets_the_profile_of_its_scheduler_else_the_first() {
    let lax = json!({"schedulerName": "lax", "plugins": {"filter": {"disabled": [{"name": "TaintToleration"}]}}});
    let nodesift = serve(
        &json!({"profiles": [{"schedulerName": "strict"}, lax]}),
        [node("n").taint("k", "v", "NoSchedule").into()],
    );
    for (scheduler, fitting) in [("lax", 1), ("strict", 0), ("other", 0)] {
        let pod = pod("p").with(json!({"spec": {"schedulerName": scheduler}}));
        assert_eq!(
            passed(&nodesift.filter(&pod.into(), &["n"])).len(),
            fitting,
            "{scheduler}"
        );
    }
}

#[test]
fn enabling_and_disabling_set_order_and_weights_as_upstream_does() {
    let named = |name: &str| json!([{"name": name}]);
    let weighted = |weight: u32| json!([{"name": "TaintToleration", "weight": weight}]);
    let no_fit_score = json!({"disabled": named("NodeResourcesFit")});
    let (taint, cpu) = ("node(s) had untolerated taint(s)", "Insufficient cpu");
    for (plugins, first_reason, total) in [
        (json!({"score": no_fit_score}), taint, 300),
        (
            json!({"score": no_fit_score, "multiPoint": {"enabled": named("TaintToleration")}}),
            taint,
            100,
        ),
        (
            json!({"score": {"disabled": named("*"), "enabled": weighted(7)}, "filter": {"enabled": named("NodeResourcesFit")}}),
            cpu,
            700,
        ),
        (
            json!({"score": no_fit_score, "multiPoint": {"disabled": named("TaintToleration"), "enabled": weighted(2)}}),
            cpu,
            200,
        ),
        (
            json!({"multiPoint": {"disabled": named("*"), "enabled": named("PrioritySort")}, "filter": {"enabled": named("NodeResourcesFit")}}),
            cpu,
            0,
        ),
    ] {
        let config = json!({"scores": "raw", "profiles": [{"plugins": plugins}]});
        let nodesift = serve(&config, [node("n").taint("k", "v", "NoSchedule").into()]);
        let reply = nodesift.filter(&pod("p").request("cpu", "9").into(), &["n"]);
        assert_eq!(
            reply["FailedAndUnresolvableNodes"]["n"], first_reason,
            "{plugins}"
        );
        assert_eq!(
            nodesift.prioritize(&Value::from(pod("p")), &["n"])[0]["Score"],
            total,
            "{plugins}"
        );
    }
}

#[test]
fn an_argument_whose_entries_are_all_commented_out_is_absent() {
    for (plugin, argument) in [
        ("NodeResourcesFit", "ignoredResources"),
        ("PodTopologySpread", "defaultConstraints"),
        ("PreemptionGuard", "hardBudgets"),
    ] {
        let (is_valid, said) = check(with_args(plugin, &format!("{{{argument}: null}}")));
        assert!(is_valid, "{said}");
    }
}
