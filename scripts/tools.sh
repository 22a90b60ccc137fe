#!/usr/bin/env bash
# Prints a folder that holds the Kubernetes programs that the tests and the demo run.
# That is KUBEBUILDER_ASSETS if it has them all; otherwise they are installed under .tools/.
set -euo pipefail

kubernetes=${KUBERNETES_VERSION:-1.34.3}
etcd=3.5.21
helm=4.2.0
programs=(etcd kube-apiserver kube-controller-manager kubectl helm)
prefix=$(cd "$(dirname "$0")/.." && pwd)/.tools/$kubernetes

has_programs() {
  for program in "${programs[@]}"; do
    [[ -x $1/$program ]] || return 1
  done
}

from_conda() {
  "$1" create --yes --quiet --prefix "$prefix" --override-channels --channel conda-forge \
    "kubernetes-server=$kubernetes" "kubernetes-client=$kubernetes" etcd "kubernetes-helm=$helm"
}

# download URL SHA256 FILE
download() {
  curl --fail --silent --show-error --location --output "$3.part" "$1"
  sha256sum --check --quiet <<<"$2  $3.part"
  mv "$3.part" "$3"
}

from_upstream() {
  local arch url archive
  arch=$(uname -m | sed 's/x86_64/amd64/; s/aarch64/arm64/')
  mkdir -p "$prefix/bin"
  for program in kube-apiserver kube-controller-manager kube-scheduler kubelet kube-proxy kubectl; do
    url=https://dl.k8s.io/release/v$kubernetes/bin/linux/$arch/$program
    download "$url" "$(curl -fsSL "$url.sha256")" "$prefix/bin/$program"
    chmod +x "$prefix/bin/$program"
  done

  url=https://github.com/etcd-io/etcd/releases/download/v$etcd
  archive=etcd-v$etcd-linux-$arch.tar.gz
  download "$url/$archive" "$(curl -fsSL "$url/SHA256SUMS" | grep -F "$archive" | cut -d' ' -f1)" "$prefix/$archive"
  tar -xzf "$prefix/$archive" -C "$prefix/bin" --strip-components 1 "${archive%.tar.gz}/etcd"

  archive=helm-v$helm-linux-$arch.tar.gz
  url=https://get.helm.sh/$archive
  download "$url" "$(curl -fsSL "$url.sha256sum" | cut -d' ' -f1)" "$prefix/$archive"
  tar -xzf "$prefix/$archive" -C "$prefix/bin" --strip-components 1 "linux-$arch/helm"
}

if [[ -n ${KUBEBUILDER_ASSETS:-} ]]; then
  if has_programs "$KUBEBUILDER_ASSETS"; then
    cd "$KUBEBUILDER_ASSETS" && pwd
    exit
  fi
  echo "KUBEBUILDER_ASSETS lacks one of: ${programs[*]}; using $prefix instead" >&2
fi

if ! has_programs "$prefix/bin"; then
  echo "Installing Kubernetes $kubernetes into $prefix" >&2
  if conda=$(command -v micromamba || command -v conda); then
    from_conda "$conda" >&2
  else
    from_upstream >&2
  fi
fi
echo "$prefix/bin"
