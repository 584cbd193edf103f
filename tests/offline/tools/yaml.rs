//! YAML as kubectl reads it, and the folders that other tools write.

use lab::{node, pod};

use super::*;

/// What `snapshot` makes of a Service with this spec.
fn read(spec: &str) -> Ran {
    let desk = Desk::new(&[]);
    desk.write(
        "a.yaml",
        format!("apiVersion: v1\nkind: Service\nmetadata: {{name: s}}\nspec:\n{spec}\n"),
    );
    desk.run("snapshot --snapshot a.yaml")
}

#[test]
fn values_have_the_types_that_kubectl_gives_them() {
    for (text, value) in [
        ("1e+06", json!(1_000_000)),
        ("2.0", json!(2)),
        ("0.5", json!(0.5)),
        ("yes", json!(true)),
        ("Off", json!(false)),
        ("'yes'", json!("yes")),
        ("0644", json!(420)),
        ("'12e4567'", json!("12e4567")),
        ("2026-01-01", json!("2026-01-01")),
        ("a#b", json!("a#b")),
        ("1\n  x: 2", json!(2)),
        ("{<<: {a: 1, b: 1}, b: 2}", json!({"a": 1, "b": 2})),
        ("{80: web}", json!({"80": "web"})),
    ] {
        assert_eq!(
            read(&format!("  x: {text}")).json()["items"][0]["spec"]["x"],
            value,
            "{text}"
        );
    }
}

#[test]
fn what_is_not_read_as_kubectl_reads_it_is_said() {
    let hash = read("  x: 12e4567");
    assert_eq!(hash.status, 0);
    assert!(
        hash.stderr
            .contains("a.yaml has a value such as 12e4567 without quotes"),
        "{}",
        hash.stderr
    );
    read("  x: 'a'#comment").assert_refused("line 5");
}

#[test]
fn an_anchor_may_have_many_aliases_but_not_multiply_a_file() {
    let many = read(&format!(
        "  a: &a {{cpu: 1}}\n  b: [{}]",
        "*a, ".repeat(5000)
    ))
    .json();
    assert_eq!(many["items"][0]["spec"]["b"][4999], json!({"cpu": 1}));
    let levels =
        (1..30).map(|level| format!("  k{level}: &k{level} [*k{0}, *k{0}, *k{0}]\n", level - 1));
    let bomb = read(&format!("  k0: &k0 [1]\n{}", String::from_iter(levels)));
    bomb.assert_refused("a.yaml: is not valid YAML");
}

#[test]
fn a_snapshot_in_yaml_keeps_text_that_looks_like_something_else() {
    let texts = [
        "y", "n", "no", "On", "0644", "12e4567", "1e3", "1_000", "0x1f", "null", "~", "", "a: b",
        " a\n\n", "a\nb",
    ];
    let annotations: Value = texts
        .iter()
        .enumerate()
        .map(|(index, text)| (format!("k{index}"), json!(text)))
        .collect();
    let desk = Desk::new(&["a", "b"].map(|name| {
        node(name)
            .with(json!({"metadata": {"annotations": annotations}}))
            .into()
    }));
    desk.write(
        "saved.yaml",
        desk.run("snapshot --snapshot cluster.json -o yaml").stdout,
    );
    assert_eq!(
        desk.run("snapshot --snapshot saved.yaml").json()["items"][1]["metadata"]["annotations"],
        annotations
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
