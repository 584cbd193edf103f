//! Which set-up the chart chooses.

use super::*;

/// As `mode failurePolicy batch`, with `-` for a field that is left out.
fn setup_of(values: &Value) -> String {
    let objects = render(values).unwrap();
    let text = all(&objects, "ConfigMap").next().unwrap()["data"]["config.yaml"].as_str();
    let config: Value = serde_saphyr::from_str(text.unwrap()).unwrap();
    Config::from_value(&config).unwrap();
    let show = |field| match &config[field] {
        Value::Null => "-".to_owned(),
        value => value.to_string().replace('"', ""),
    };
    ["mode", "failurePolicy", "batch"].map(show).join(" ")
}

fn with_profile(profile: Value) -> Value {
    json!({"config": {"profiles": [{"schedulerName": "plain"}, profile]}})
}

#[test]
fn values_that_name_a_field_mean_what_a_config_file_would() {
    for (values, expected) in [
        (json!({}), "decide Ignore true"),
        (json!({"config": null}), "decide Ignore true"),
        (json!({"config": {"mode": null}}), "decide Ignore true"),
        (json!({"config": {"mode": "decide"}}), "decide - -"),
        (json!({"config": {"failurePolicy": "Ignore"}}), "- Ignore -"),
        (json!({"config": {"batch": false}}), "- - false"),
        (json!({"scheduler": {"enabled": false}}), "- - -"),
    ] {
        assert_eq!(setup_of(&values), expected, "{values}");
    }
}

#[test]
fn the_second_scheduler_fails_open_unless_a_plugins_promise_would_lapse() {
    let policies = REGISTRY
        .iter()
        .skip_while(|it| it.name != "PreemptionGuard");
    for name in policies.map(|it| it.name) {
        let only_ranks = [
            "LeastFragmentation",
            "DevicePacking",
            "StorageCapacity",
            "FairShare",
        ]
        .contains(&name);
        let profile = lab::profile_with(&json!({name: arguments(name)}));
        let values = match name {
            // It is in every profile or in none.
            "FairShare" => json!({"config": {"profiles": [profile]}}),
            _ => with_profile(profile),
        };
        let policy = if only_ranks { "Ignore" } else { "Fail" };
        assert_eq!(setup_of(&values), format!("decide {policy} true"), "{name}");
    }
}

#[test]
fn a_policy_that_only_scores_or_is_a_dry_run_fails_open() {
    let throttle = |args| lab::profile_with(&json!({"StartupThrottle": args}));
    let mut without_filter = throttle(json!({"maxStarting": 1}));
    without_filter["plugins"]["filter"] = json!({"disabled": [{"name": "StartupThrottle"}]});
    let mut only_filter = throttle(json!({"maxStarting": 1}));
    only_filter["plugins"] = json!({"filter": only_filter["plugins"]["multiPoint"]});
    let scores = json!({"scores": [{"name": "a", "expression": "1"}]});
    for (profile, policy) in [
        (
            throttle(json!({"maxStarting": 1, "dryRun": true})),
            "Ignore",
        ),
        (
            throttle(json!({"maxStarting": 1, "giveUpAfter": "0m"})),
            "Ignore",
        ),
        (without_filter, "Ignore"),
        (lab::profile_with(&json!({"Rules": scores})), "Ignore"),
        (
            throttle(json!({"maxStarting": 1, "giveUpAfter": "1m"})),
            "Fail",
        ),
        (only_filter, "Fail"),
    ] {
        assert_eq!(
            setup_of(&with_profile(profile.clone())),
            format!("decide {policy} true"),
            "{profile}"
        );
    }
}

#[test]
fn groups_keep_fail_at_whichever_point_they_are_enabled() {
    let enabled = json!({"enabled": [{"name": "Coscheduling"}]});
    let points = ["preFilter", "filter", "postFilter", "permit"].map(|it| json!({it: enabled}));
    let without_filters = json!({"multiPoint": enabled, "filter": {"disabled": [{"name": "*"}]}});
    for plugins in points.into_iter().chain([without_filters]) {
        let values = with_profile(json!({"plugins": plugins}));
        assert_eq!(setup_of(&values), "decide Fail true", "{plugins}");
    }
}
