#!/usr/bin/env bash
# Fuzzes the parsers for FUZZ_SECONDS. The corpus and any finding go to target/fuzz.
set -euo pipefail
cd "$(dirname "$0")/.."

target=${CARGO_TARGET_DIR:-target}
mkdir -p "$target/fuzz/corpus"
# Only the last crate is instrumented, and it has all the parsers. That needs no nightly compiler.
cargo rustc --locked --package fuzz --features libfuzzer --example parsers -- -C opt-level=1 -C debug-assertions \
  -C passes=sancov-module -C llvm-args=-sanitizer-coverage-level=4 \
  -C llvm-args=-sanitizer-coverage-inline-8bit-counters -C llvm-args=-sanitizer-coverage-pc-table \
  -C llvm-args=-sanitizer-coverage-trace-compares
"$target/debug/examples/parsers" -max_total_time="${FUZZ_SECONDS:-300}" -max_len=600 -timeout=20 \
  -artifact_prefix="$target/fuzz/" "$target/fuzz/corpus" fuzz/seeds
