#![no_main]

use nodesift::internals::{App, check_shape, review, verbs};
use nodesift_fuzz::{CONFIG, small_cluster};

libfuzzer_sys::fuzz_target!(|json: &str| {
    if check_shape(json).is_err() {
        return;
    }
    let _ = review(json, "nodesift");
    let app = small_cluster(CONFIG.clone());
    let filter: fn(&App, &str) -> _ = |app, json| verbs::filter(app, json, "").map(|it| it.0);
    for verb in [filter, verbs::prioritize, verbs::preempt] {
        if let Ok(reply) = verb(&app, json) {
            serde_json::from_slice::<&serde_json::value::RawValue>(&reply).unwrap();
        }
    }
});
