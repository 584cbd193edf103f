#![no_main]

use futures_util::FutureExt;
use nodesift::internals::{check_shape, read_preempt, review, verbs};
use nodesift_fuzz::{CONFIG, small_cluster};

libfuzzer_sys::fuzz_target!(|json: &str| {
    if check_shape(json).is_err() {
        return;
    }
    let app = small_cluster(CONFIG.clone());
    let _ = review(&app, json).now_or_never();
    let preempt = |(pod, proposals)| {
        let reply = verbs::preempt(&app, &pod, proposals).now_or_never();
        reply.expect("a snapshot needs no API server")
    };
    let replies = [
        verbs::filter(&app, json, "", Default::default()).map(|it| it.expect("no wait").0),
        verbs::prioritize(&app, json).map(|it| it.0),
        read_preempt(json).and_then(preempt),
    ];
    for reply in replies.into_iter().flatten() {
        serde_json::from_slice::<&serde_json::value::RawValue>(&reply).unwrap();
    }
});
