#!/usr/bin/env bash
# Fuzzes the parsers for FUZZ_SECONDS. The corpus and any finding go to target/fuzz.
set -euo pipefail
cd "$(dirname "$0")/.."

target=${CARGO_TARGET_DIR:-target}
mkdir -p "$target/fuzz/corpus"
host=$(rustc --print host-tuple)
# These need no nightly compiler. With --target they spare the build scripts, which have no fuzzer to report to.
flags=(-Copt-level=1 -Cpasses=sancov-module
  -Cllvm-args=-sanitizer-coverage-{level=4,inline-8bit-counters,pc-table,trace-compares})
RUSTFLAGS=${flags[*]} cargo build --locked --package fuzz --features libfuzzer --example parsers --target "$host"
"$target/$host/debug/examples/parsers" -max_total_time="${FUZZ_SECONDS:-300}" -max_len=600 -timeout=20 \
  -artifact_prefix="$target/fuzz/" "$target/fuzz/corpus" fuzz/seeds
