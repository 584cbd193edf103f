//! The alerts, the dashboard and the manual's lists of them.

use lab::Nodesift;

use super::*;
use crate::support::{BINARY, data};

const METRICS_PAGE: &str = include_str!("../../../docs/reference/metrics.md");

/// The alerts, with each of the dashboard's queries as a recording rule.
fn rules_and_queries() -> String {
    let values = json!({"monitoring": {"serviceMonitor": true, "alerts": true, "dashboard": true}});
    let objects = render(&values).unwrap();
    assert_eq!(
        all(&objects, "ServiceMonitor").next().unwrap()["spec"]["endpoints"][0]["port"],
        "admin"
    );
    let mut rules = all(&objects, "PrometheusRule").next().unwrap()["spec"].clone();
    let dashboard =
        all(&objects, "ConfigMap").find_map(|map| map["data"]["nodesift.json"].as_str());
    let dashboard: Value = serde_json::from_str(dashboard.unwrap()).unwrap();
    let panels = dashboard["panels"].as_array().unwrap().iter();
    for (index, target) in panels
        .flat_map(|panel| panel["targets"].as_array().unwrap())
        .enumerate()
    {
        let rule = json!({"record": format!("panel{index}"), "expr": target["expr"]});
        lab::push(&mut rules["groups"][0]["rules"], rule);
    }
    rules.to_string()
}

#[test]
#[ignore = "needs promtool, which .ci/run installs"]
fn alerts_and_dashboard_pass_promtool() {
    let promtool = || Command::new("promtool");
    lab::run(
        promtool()
            .args(["test", "rules"])
            .arg(data("alerts/test.yaml")),
    );
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, rules_and_queries()).unwrap();
    lab::run(
        promtool()
            .args(["check", "rules", "--lint-fatal"])
            .arg(file.path()),
    );
}

#[test]
fn alerts_and_dashboard_name_real_metrics() {
    let rules = rules_and_queries();
    let words = rules.split(|letter: char| !letter.is_ascii_lowercase() && letter != '_');
    for name in words.filter(|word| word.starts_with("nodesift_")) {
        assert!(
            METRICS_PAGE.contains(&format!("`{}`", name.trim_end_matches("_bucket"))),
            "{name}"
        );
    }
}

#[test]
fn the_manual_lists_exactly_the_metrics_that_exist() {
    let rows = METRICS_PAGE
        .lines()
        .filter_map(|line| line.strip_prefix("| `nodesift_")?.split('`').next());
    let documented: BTreeSet<_> = rows.map(|name| name.trim_end_matches("_total")).collect();

    // A family is left out of the page until it has a series.
    let source = std::fs::read_to_string(format!("{ROOT}/src/metrics.rs")).unwrap();
    let source: String = source.split_whitespace().collect();
    let calls = ["add(all,\"", "register(\""]
        .into_iter()
        .flat_map(|call| source.split(call).skip(1));
    let registered: BTreeSet<_> = calls.map(|rest| rest.split('"').next().unwrap()).collect();
    assert_eq!(documented, registered);

    let page = Nodesift::start(BINARY, &json!({}), &[] as &[&str])
        .metrics()
        .0;
    for line in page
        .lines()
        .filter_map(|line| line.strip_prefix("# TYPE nodesift_"))
    {
        assert!(
            documented.contains(line.split(' ').next().unwrap()),
            "{line}"
        );
    }
}

#[test]
fn every_alert_has_a_runbook() {
    let alerts = include_str!("../../../charts/nodesift/files/alerts.yaml").lines();
    let names: Vec<_> = alerts
        .filter_map(|line| line.trim().strip_prefix("- alert: "))
        .collect();
    assert!(names.len() > 5);
    for name in names {
        assert!(
            include_str!("../../../docs/guides/outage.md").contains(&format!("| `{name}` |")),
            "{name}"
        );
    }
}
