#!/usr/bin/env bash
# Builds the first release from git, and runs the tests that put this build beside it and under its manifests.
set -euo pipefail
cd "$(dirname "$0")/.."

commit=0587ddd
target=$(realpath --canonicalize-missing "${CARGO_TARGET_DIR:-target}")
release=$target/release-$commit

if [[ ! -x $release/nsalloc ]]; then
  scratch=$(mktemp -d)
  trap 'rm -rf "$scratch"' EXIT
  git archive "$commit" | tar -x -C "$scratch"
  # In a copy of the target folder, so that the compiled dependencies serve and this build stays as it is.
  cargo test --workspace --locked --test cluster --no-run
  mkdir -p "$scratch/target/debug" "$release"
  cp -a "$target"/debug/{.fingerprint,build,deps} "$scratch/target/debug"
  cargo build --manifest-path "$scratch/Cargo.toml" --target-dir "$scratch/target" --workspace --locked --bins
  cp -a "$scratch/manifests" "$scratch/target/debug/nsalloc" "$release"
fi
NSALLOC_RELEASE=$release cargo test --workspace --locked --test cluster -- --ignored upgrade::
