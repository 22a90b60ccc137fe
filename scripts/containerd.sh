#!/usr/bin/env bash
# Prints a folder that holds containerd 2 and runc 1.4. Debian 12's lack `supplementalGroupsPolicy` and user namespaces.
# containerd is unpacked under .tools/ from the suite forky, through the mirror that apt uses. Nothing is installed.
set -euo pipefail

prefix=$(cd "$(dirname "$0")/.." && pwd)/.tools/containerd

if [[ ! -x $prefix/usr/bin/containerd ]]; then
  scratch=$(mktemp -d)
  trap 'rm -rf "$scratch"' EXIT
  # shellcheck disable=SC2016 # The variable is apt's.
  mirror=$(apt-get indextargets --format '$(REPO_URI)' 'Label: Debian' 'Identifier: Packages' | sed -n 1p)
  [[ -n $mirror ]] || { echo "apt knows no Debian mirror; run apt-get update" >&2 && exit 1; }
  echo "deb [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] $mirror forky main" >"$scratch/forky.list"
  mkdir -p "$scratch/lists/partial" "$prefix"
  apt=(apt-get --quiet -o "Dir::Etc::SourceList=$scratch/forky.list" -o Dir::Etc::SourceParts=/dev/null
    -o "Dir::State::Lists=$scratch/lists" -o Dir::State::Status=/dev/null -o "Dir::Cache=$scratch")
  (cd "$scratch" && "${apt[@]}" update && "${apt[@]}" download containerd) >&2
  dpkg-deb --extract "$scratch"/containerd_*.deb "$prefix"
fi

runc=1.4.1
if [[ ! -x $prefix/usr/bin/runc ]]; then
  if conda=$(command -v micromamba || command -v conda); then
    "$conda" create --yes --quiet --prefix "$prefix/runc" --override-channels --channel conda-forge "runc=$runc" >&2
    ln -s "$prefix/runc/bin/runc" "$prefix/usr/bin/runc"
  else
    file=runc.$(dpkg --print-architecture)
    url=https://github.com/opencontainers/runc/releases/download/v$runc
    curl --fail --silent --show-error --location --output "$prefix/$file" "$url/$file"
    (cd "$prefix" && curl -fsSL "$url/runc.sha256sum" | grep " $file\$" | sha256sum --check --quiet)
    install "$prefix/$file" "$prefix/usr/bin/runc"
  fi
fi
echo "$prefix/usr/bin"
