#![no_main]

use nodesift::internals::App;
use nodesift_fuzz::{CONFIG, judge_pods, with_file};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let settings = CONFIG.settings.clone();
    if let Ok(app) = with_file(bytes, |file| App::snapshot(settings, &[file.into()])) {
        judge_pods(&app);
    }
});
