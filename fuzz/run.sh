#!/bin/sh
# Runs the fuzz targets side by side, on stable Rust: fuzz/run.sh [SECONDS [TARGET...]]
set -eu
cd "$(dirname "$0")"
seconds=${1:-600}
if [ $# -gt 1 ]; then shift; else set -- config quantity request snapshot; fi

cp ../Cargo.lock .
RUSTC_WRAPPER=$PWD/instrument.sh cargo build --examples --target-dir target
mkdir -p artifacts
jobs=
for target; do
    case $target in
    config) seeds=../examples ;;
    request) seeds=../tests/data/wire ;;
    snapshot) seeds="seeds/snapshot ../examples" ;;
    *) seeds=seeds/$target ;;
    esac
    mkdir -p "corpus/$target"
    # shellcheck disable=SC2086 # a list of folders
    "target/debug/examples/$target" -max_total_time="$seconds" -max_len=16384 -timeout=60 \
        -artifact_prefix="artifacts/$target-" "corpus/$target" $seeds 2>"artifacts/$target.log" &
    jobs="$jobs $!"
done

status=0
for job in $jobs; do wait "$job" || status=1; done
for target; do echo "$target: $(tail -n 1 "artifacts/$target.log")"; done
exit $status
