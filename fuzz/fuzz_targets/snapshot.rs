#![no_main]

use nodesift::internals::App;
use nodesift_fuzz::{CONFIG, judge_pods, with_file};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    if let Ok(app) = with_file(bytes, |file| App::snapshot(CONFIG.clone(), &[file.into()])) {
        judge_pods(&app);
    }
});
