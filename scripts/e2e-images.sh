#!/usr/bin/env bash
# Builds the node's images into archives under $E2E/images. Nothing can be pulled, so each starts from scratch.
set -euo pipefail
: "${E2E:?run scripts/e2e.sh instead}"

buildah() { command buildah --root "$E2E/buildah" --runroot "$E2E/buildah-run" --storage-driver vfs "$@"; }
archive() { buildah push --quiet "$1" "docker-archive:$E2E/images/$1.tar:$2"; }

# The stand-in for the Rust image holds only links. The host's compilers are mounted into it.
builder() {
  local container root link
  container=$(buildah from scratch)
  root=$(buildah mount "$container")
  for link in bin lib lib64; do ln -s "usr/$link" "$root/$link"; done
  mkdir "$root/tmp"
  buildah config --env "PATH=$TOOLCHAIN/bin:/usr/bin" --env "CARGO_HOME=$CARGO_HOME" \
    --env CARGO_NET_OFFLINE=true --env CARGO_INCREMENTAL=0 "$container"
  buildah commit --quiet --rm "$container" builder
}

nsalloc() {
  local container
  # At the host's paths, or cargo would compile every dependency again.
  buildah bud --isolation chroot --pull-never --tag nsalloc \
    --build-arg BUILDER_IMAGE=localhost/builder --build-arg PROFILE=dev \
    --volume /usr:/usr:ro --volume /etc/alternatives:/etc/alternatives:ro \
    --volume "$TOOLCHAIN:$TOOLCHAIN:ro" \
    --volume "$E2E/cargo:$CARGO_HOME" --volume "$E2E/target:/src/target" .
  # The name that the chart and the plain manifests use by default.
  archive nsalloc "nsalloc:$(sed -n 's/^appVersion: //p' manifests/chart/Chart.yaml | tr -d '"')"

  # Something to upgrade to.
  container=$(buildah from --pull-never nsalloc)
  buildah config --label org.opencontainers.image.version=next "$container"
  buildah commit --quiet --rm "$container" next
  archive next nsalloc:next
}

# For the tests' own pods, and as every pod's sandbox.
busybox() {
  local container root
  container=$(buildah from scratch)
  root=$(buildah mount "$container")
  install -D /bin/busybox "$root/bin/busybox"
  chroot "$root" /bin/busybox --install -s /bin
  buildah config --env PATH=/bin --cmd 'sleep 86400' "$container"
  buildah commit --quiet --rm "$container" busybox
  archive busybox busybox:e2e
}

mkdir "$E2E/images"
busybox
builder
nsalloc
buildah rmi --all
