#![no_main]

use nodesift::internals::Config;
use nodesift_fuzz::{judge_pods, small_cluster, with_file};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    if let Ok(config) = with_file(bytes, |file| Config::load(Some(file))) {
        config.scheduler_configuration("http://127.0.0.1:8888");
        judge_pods(&small_cluster(config.into()));
    }
});
