#!/usr/bin/env bash
# Installs nsalloc from the packaged crate and from a git URL (the last commit), and has each binary allocate.
set -euo pipefail
cd "$(dirname "$0")/.."

scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

# Debug builds in a copy of the target folder reuse the compiled dependencies.
cargo test --workspace --locked --test cluster --no-run
mkdir -p "$scratch/target/debug"
cp -a "${CARGO_TARGET_DIR:-target}"/debug/{.fingerprint,build,deps} "$scratch/target/debug"
cp "${CARGO_TARGET_DIR:-target}/CACHEDIR.TAG" "$scratch/target"

# install_and_allocate NAME SOURCE...
install_and_allocate() {
  local root=$scratch/$1 test=allocation::a_bare_namespace_gets_openshifts_values
  shift
  # Otherwise cargo takes the build of one source for that of another, and compiles nothing.
  cargo clean --locked --package nsalloc --target-dir "$scratch/target"
  cargo install --locked --debug --target-dir "$scratch/target" --root "$root" "$@"
  NSALLOC_BIN=$root/bin/nsalloc cargo test --workspace --locked --test cluster -- --exact "$test" | tee "$root/log"
  # A filter that matches no test would pass too.
  grep --quiet ' 1 passed' "$root/log"
}

cargo package --package nsalloc --locked --no-verify --allow-dirty --target-dir "$scratch"
mkdir "$scratch/source"
tar -xzf "$scratch"/package/nsalloc-*.crate -C "$scratch/source" --strip-components 1
install_and_allocate crate --path "$scratch/source"
install_and_allocate git --git "file://$PWD" --rev "$(git rev-parse HEAD)" nsalloc
