#!/usr/bin/env bash
# Prints what manifests/nsalloc.yaml should hold.
set -euo pipefail
cd "$(dirname "$0")/.."

echo "# Rendered from manifests/chart by 'make manifests'. Do not edit."
# Versions of Helm differ in the blank lines that they keep.
"$(scripts/tools.sh)/helm" template nsalloc manifests/chart --namespace nsalloc-system | sed '/^$/d'
