#!/usr/bin/env bash
# Checks the workflows. If actionlint is not on the PATH, it is installed under .tools/.
set -euo pipefail
cd "$(dirname "$0")/.."

version=1.7.12
prefix=$PWD/.tools/actionlint-$version
PATH=$PATH:$prefix/bin

if ! command -v actionlint >/dev/null; then
  if conda=$(command -v micromamba || command -v conda); then
    "$conda" create --yes --quiet --prefix "$prefix" --override-channels --channel conda-forge "actionlint=$version"
  else
    url=https://github.com/rhysd/actionlint/releases/download/v$version
    archive=actionlint_${version}_linux_$(uname -m | sed 's/x86_64/amd64/; s/aarch64/arm64/').tar.gz
    mkdir -p "$prefix/bin"
    (
      cd "$prefix"
      curl -fsSLO "$url/$archive"
      curl -fsSL "$url/actionlint_${version}_checksums.txt" | sha256sum --check --quiet --ignore-missing
      tar -xzf "$archive" -C bin actionlint
    )
  fi
fi
actionlint .github/workflows/*.yaml
