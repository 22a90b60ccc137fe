#!/usr/bin/env bash
# Installs nsalloc from the packaged crate and from a git URL (the last commit), and has each binary allocate.
set -euo pipefail
cd "$(dirname "$0")/.."

# A debug build in the usual target folder reuses the compiled dependencies.
export CARGO_TARGET_DIR=${CARGO_TARGET_DIR:-$PWD/target}
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

# install_and_allocate NAME SOURCE...
install_and_allocate() {
  local root=$scratch/$1 test=allocation::a_bare_namespace_gets_openshifts_values
  shift
  CARGO_INCREMENTAL=0 cargo install --locked --debug --root "$root" "$@"
  NSALLOC_BIN=$root/bin/nsalloc cargo test --workspace --locked --test cluster -- --exact "$test" | tee "$root/log"
  # A filter that matches no test would pass too.
  grep --quiet ' 1 passed' "$root/log"
}

cargo package --package nsalloc --locked --no-verify --allow-dirty --target-dir "$scratch"
mkdir "$scratch/source"
tar -xzf "$scratch"/package/nsalloc-*.crate -C "$scratch/source" --strip-components 1
install_and_allocate crate --path "$scratch/source"
install_and_allocate git --git "file://$PWD" --rev "$(git rev-parse HEAD)" nsalloc
