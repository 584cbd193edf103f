#![no_main]

use nodesift::internals::Source;
use nodesift_fuzz::{CONFIG, judge_pods, with_file};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let settings = CONFIG.settings.clone();
    if let Ok(source) = with_file(bytes, |file| Source::snapshot(settings, &[file.into()])) {
        judge_pods(&source);
    }
});
