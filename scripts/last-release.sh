#!/usr/bin/env bash
# Prints a folder that holds the last release's binary and manifests, which it builds from the git history.
set -euo pipefail
cd "$(dirname "$0")/.."

commit=811c9ff
target=$(realpath --canonicalize-missing "${CARGO_TARGET_DIR:-target}")
release=$target/release-$commit

if [[ ! -x $release/nsalloc ]]; then
  scratch=$(mktemp -d)
  trap 'rm -rf "$scratch"' EXIT
  git archive "$commit" | tar -x -C "$scratch"
  # In a copy of the target folder, so that the compiled dependencies serve and this build stays as it is.
  cargo build --locked --bin nsalloc
  mkdir -p "$scratch/target/debug" "$release"
  cp -a "$target"/debug/{.fingerprint,build,deps} "$scratch/target/debug"
  # Linked statically, so that it runs in an image too.
  CARGO_INCREMENTAL=0 cargo rustc --manifest-path "$scratch/Cargo.toml" --target-dir "$scratch/target" --locked \
    --bin nsalloc -- -C target-feature=+crt-static
  cp -a "$scratch/manifests" "$scratch/target/debug/nsalloc" "$release"
fi
echo "$release"
