#!/bin/sh
# A RUSTC_WRAPPER that gives libFuzzer the coverage of this project's crates, and of no others.
case ${CARGO_PKG_NAME:-} in
nodesift*)
    exec "$@" -Cpasses=sancov-module -Cllvm-args=-sanitizer-coverage-level=4 \
        -Cllvm-args=-sanitizer-coverage-inline-8bit-counters \
        -Cllvm-args=-sanitizer-coverage-pc-table -Cllvm-args=-sanitizer-coverage-trace-compares
    ;;
*) exec "$@" ;;
esac
