//! YAML as kubectl reads it, and the folders that other tools write.

use lab::{node, pod};

use super::*;

/// A snapshot keeps all of a pod's affinity, so any value can stand there, from line 6 on.
fn carrier(fields: &str) -> String {
    format!("apiVersion: v1\nkind: Pod\nmetadata: {{name: p}}\nspec:\n affinity:\n  {fields}")
}

fn read(fields: &str) -> Ran {
    let desk = Desk::new(&[]);
    desk.write("a.yaml", carrier(fields));
    desk.run("snapshot --snapshot a.yaml")
}

fn affinity(ran: &Ran) -> Value {
    ran.json()["items"][0]["spec"]["affinity"].take()
}

/// The objects that the real kubectl finds in a file, or `None` if it refuses it.
fn kubectl(yaml: &str) -> Option<Vec<Value>> {
    let desk = Desk::new(&[]);
    desk.write("a.yaml", yaml);
    let arguments = "label --local -f a.yaml absent- -o json";
    let ran = Ran::of(&mut desk.command(lab::programs::kube("kubectl"), arguments));
    let objects = serde_json::Deserializer::from_str(&ran.stdout).into_iter();
    (ran.status == 0).then(|| objects.map(Result::unwrap).collect())
}

/// Every text of up to `most` of these parts.
fn joined(parts: &[&str], most: usize) -> Vec<String> {
    let longer = |texts: &Vec<String>| {
        let each = |text: &String| Vec::from_iter(parts.iter().map(|part| format!("{text}{part}")));
        Some(texts.iter().flat_map(each).collect())
    };
    let lengths = std::iter::successors(Some(vec![String::new()]), longer);
    lengths.take(most + 1).flatten().collect()
}

#[test]
fn values_have_the_types_that_kubectl_gives_them() {
    for (text, value) in [
        ("1e+06", json!(1_000_000)),
        ("2.0", json!(2)),
        ("0.5", json!(0.5)),
        ("yes", json!(true)),
        ("Off", json!(false)),
        ("oFF", json!("oFF")),
        ("'yes'", json!("yes")),
        ("0644", json!(420)),
        ("12e4567", json!("12e4567")),
        ("2026-01-01", json!("2026-01-01")),
        ("a#b", json!("a#b")),
        ("\"a\"#note", json!("a")),
        ("[a,#note\n   b]#note", json!(["a", "b"])),
        ("[-f, -]", json!(["-f", "-"])),
        ("[\n\ta]", json!(["a"])),
        ("|#note\n    no line break", json!("no line break\n")),
        ("|+\n    a\n", json!("a\n")),
        ("1\n---#note", json!(1)),
        ("1\n  x: 2", json!(2)),
        ("{<<: {a: 1, b: 1}, b: 2}", json!({"a": 1, "b": 2})),
        (
            "{b: 2, <<: [{a: 1}, {a: 3, b: 1}]}",
            json!({"a": 1, "b": 1}),
        ),
        ("{'<<': <<}", json!({"<<": "<<"})),
        (
            "{0x50: a, on: b, 1.50: c}",
            json!({"80": "a", "true": "b", "1.5": "c"}),
        ),
        ("[&a k, {*a: 1}, &a 2, *a]", json!(["k", {"k": 1}, 2, 2])),
        (
            "[!!str 1, !!int '2', !!float 3, ! 4, !own 5, !!binary YQ==]",
            json!(["1", 2, 3, "4", "5", "a"]),
        ),
    ] {
        let fields = format!("x: {text}");
        assert_eq!(affinity(&read(&fields))["x"], value, "{text}");
        let judged = kubectl(&carrier(&fields)).unwrap();
        assert_eq!(judged[0]["spec"]["affinity"]["x"], value, "{text}");
    }
}

#[test]
fn whatever_looks_like_a_number_is_read_as_kubectl_reads_it() {
    let parts = [
        "0", "7", "89", "+", "-", "_", ".", "e", "E400", "0x", "0B", "0o", "f", "inf", ":",
    ];
    let mut texts = joined(&parts, 3);
    texts.retain(|text| !text.ends_with(':') && !text.ends_with(".inf") && text != "-");
    texts.extend(
        [
            "9223372036854775807",
            "-9223372036854775808",
            "1e21",
            "0x1ffffffffffffffff",
            "1.5e-400",
        ]
        .map(String::from),
    );
    let items = texts.iter().map(|text| format!("  - {text}\n"));
    let fields = format!("x:\n{}", String::from_iter(items));
    let (ours, judged) = (
        affinity(&read(&fields)),
        kubectl(&carrier(&fields)).unwrap(),
    );
    assert_eq!(list(&ours["x"]).len(), texts.len());
    for (index, text) in texts.iter().enumerate() {
        assert_eq!(
            ours["x"][index], judged[0]["spec"]["affinity"]["x"][index],
            "{text}"
        );
    }
}

#[test]
fn what_kubectl_refuses_is_refused_with_its_line() {
    for (text, problem) in [
        (".inf", "put it in quotes"),
        ("!!int a", "not a !!int"),
        ("[!a,b]", "must be in quotes"),
        ("*.example.com", "line 6"),
        ("*a", "no anchor has this name"),
        ("&a [*a]", "no anchor has this name"),
        ("{<<: 1}", "`<<` takes a mapping"),
        ("{~: 1}", "a key must be text"),
        ("a\u{1b}", "control characters"),
        ("\"a\\", "unexpected end"),
    ] {
        let fields = format!("x: {text}");
        let ran = read(&fields);
        ran.assert_refused(problem);
        ran.assert_refused("line 6");
        assert_eq!(ran.stderr.lines().count(), 1, "{}", ran.stderr);
        assert_eq!(kubectl(&carrier(&fields)), None, "{text}");
    }
}

#[test]
fn an_anchor_may_have_many_aliases_but_not_multiply_a_file() {
    let many = read(&format!("a: &a {{cpu: 1}}\n  b: [{}]", "*a, ".repeat(5000)));
    assert_eq!(affinity(&many)["b"][4999], json!({"cpu": 1}));
    let levels =
        (1..30).map(|level| format!("  k{level}: &k{level} [*k{0}, *k{0}, *k{0}]\n", level - 1));
    read(&format!("k0: &k0 [1]\n{}", String::from_iter(levels)))
        .assert_refused("its aliases copy more than");
    let long = format!(
        "a: &a {}\n  b: [{}]",
        "x".repeat(1 << 16),
        "*a, ".repeat(5000)
    );
    read(&long).assert_refused("its aliases copy more than");
}

#[test]
fn nesting_has_a_limit_that_aliases_cannot_pass() {
    let nested = |depth, text| format!("{}{text}{}", "[".repeat(depth), "]".repeat(depth));
    assert_eq!(read(&format!("a: {}", nested(120, "1"))).status, 0);
    read(&format!("a: {}", nested(100_000, "1"))).assert_refused("nested more than 128 deep");
    read(&format!(
        "a: &a {}\n  b: {}",
        nested(100, "1"),
        nested(100, "*a")
    ))
    .assert_refused("line 7");
}

#[test]
fn a_snapshot_in_yaml_reads_back_the_same_here_and_in_kubectl() {
    let parts = [
        "y",
        "No",
        "0644",
        "12e4567",
        "1_0",
        "0x1f",
        "null",
        "~",
        ".inf",
        "<<",
        "2026-01-01",
        ": ",
        " #",
        "- ",
        "---",
        " ",
        "\t",
        "\n",
        "\r",
        "'",
        "\"",
        "\\",
        "\u{85}",
        "\u{2028}",
        "\u{feff}",
        "\u{1b}",
        "é",
        &"long ".repeat(30),
    ];
    let texts: Value = joined(&parts, 2)
        .into_iter()
        .map(|text| (text.clone(), json!([text])))
        .collect();
    let desk = Desk::new(
        &["a", "b"].map(|name| pod(name).with(json!({"spec": {"affinity": texts}})).into()),
    );
    let saved = desk.run("snapshot --snapshot cluster.json -o yaml").stdout;
    assert_eq!(kubectl(&saved).unwrap()[1]["spec"]["affinity"], texts);
    desk.write("saved.yaml", saved);
    assert_eq!(affinity(&desk.run("snapshot --snapshot saved.yaml")), texts);
}

#[test]
fn a_scheduler_configuration_is_read_and_written_as_kube_scheduler_reads_it() {
    let desk = Desk::new(&[]);
    let head = "apiVersion: kubescheduler.config.k8s.io/v1\nkind: KubeSchedulerConfiguration\n";
    let election = "leaderElection: {leaderElect: no, resourceName: 12e4567, resourceNamespace: \"on\"}#note\n";
    let merge = |text: &str| {
        desk.write("old.yaml", text);
        desk.run("scheduler-config --url http://127.0.0.1:8888 --merge old.yaml")
    };
    let merged = merge(&format!("{head}{election}")).stdout;
    assert_eq!(
        kubectl(&merged).unwrap()[0]["leaderElection"],
        json!({"leaderElect": false, "resourceName": "12e4567", "resourceNamespace": "on"})
    );
    assert_eq!(merge(&merged).stdout, merged);
    let twice = merge(&format!("{head}{election}{election}"));
    assert!(
        twice.stderr.contains("line 4 column 1: duplicate key"),
        "{}",
        twice.stderr
    );
}

#[test]
fn a_config_keeps_its_stricter_reading() {
    let desk = Desk::new(&[]);
    desk.write("twice.yaml", "mode: advise\nmode: decide\n");
    let ran = desk.run("check twice.yaml");
    assert!(
        ran.status != 0 && ran.stderr.contains("`mode`") && !ran.stderr.contains("Policy"),
        "{}",
        ran.stderr
    );
    desk.write("word.yaml", "profiles: [{schedulerName: no}]");
    assert_eq!(desk.run("check word.yaml").status, 0);
}

#[test]
fn a_list_may_name_its_kind_after_its_items() {
    let desk = Desk::new(&[]);
    desk.write("cluster.json", "items:\n- metadata: {name: a}\n  status: {allocatable: {pods: 1}}\nkind: NodeList\napiVersion: v1\n");
    assert_eq!(placements(&desk.simulate("", &objects![pod("p")])), "p:a");
}

#[test]
fn a_bundle_loads_without_its_side_files() {
    let desk = Desk::new(&[]);
    std::fs::create_dir(desk.path().join("dump")).unwrap();
    desk.write_list("dump/nodes.json", &objects![node("a")]);
    desk.write("dump/pods-errors.json", r#"["forbidden"]"#);
    desk.write("dump/groups.json", r#"[{"name": "apps", "versions": []}]"#);
    desk.write("dump/values.yaml", "a: {{ .Values.a }");
    desk.write_list("input.json", &objects![pod("p")]);
    let command = "simulate --snapshot dump -f input.json -o json";
    assert_notes(
        &desk.run(command).json(),
        "not a Kubernetes object in dump/groups.json and 2 more",
    );
    desk.write(
        "dump/pod.json",
        r#"{"metadata": {"name": "p"}, "spec": {}}"#,
    );
    desk.run(command)
        .assert_refused("dump/pod.json: document 1: kind: is missing");

    desk.write(
        "mixed",
        "{\"kind\": \"NodeList\", \"items\": []}\n==== START logs for container a ====\n",
    );
    desk.run("snapshot --snapshot mixed")
        .assert_refused("--output-directory");
    desk.write("bundle.tar.gz", [0x1f, 0x8b, 8, 0xff, 0xfe]);
    desk.run("snapshot --snapshot bundle.tar.gz")
        .assert_refused("unpack it");
}

#[test]
fn a_folder_that_needs_rendering_is_refused_with_the_command() {
    let desk = Desk::new(&objects![node("a")]);
    std::fs::create_dir_all(desk.path().join("app/prod")).unwrap();
    desk.write("app/prod/kustomization.yaml", "resources: []");
    for path in ["app", "app/prod", "app/prod/kustomization.yaml"] {
        desk.run(&format!("simulate --snapshot cluster.json -f {path}"))
            .assert_refused("`kubectl kustomize app/prod | nodesift simulate -f -`");
    }
    desk.write("app/Chart.yaml", "name: app");
    desk.run("simulate --snapshot cluster.json -f app")
        .assert_refused("`helm template app |");
}

#[test]
fn control_characters_reach_neither_the_terminal_nor_the_page() {
    let desk = Desk::new(&objects![
        node("a\u{1b}[2J\u{9b}").label(lab::ZONE, "z\u{7}")
    ]);
    for flags in ["-o text", "-o html"] {
        let ran = desk.apply(
            &format!("simulate --lose-each {} {flags}", lab::ZONE),
            &objects![pod("p\u{1b}]0;x\u{7}")],
        );
        assert_eq!(ran.status, 1, "{}", ran.stderr);
        assert!(
            !ran.stdout
                .contains(|letter: char| letter.is_control() && letter != '\n'),
            "{flags}"
        );
    }
}
