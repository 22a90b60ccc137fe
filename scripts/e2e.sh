#!/usr/bin/env bash
# Runs tests/e2e, or the given command (try `bash`), on a throwaway single-node cluster. Needs root or sudo.
# ONLY picks tests by parts of their names. With GUEST=1 there is a second node, and the tests that need it are run.
# The cluster has namespaces of its own: it has no route out, keeps its files in memory, and ends as one.
set -euo pipefail
cd "$(dirname "$0")/.."

as_root=()
((EUID == 0)) || as_root=(sudo)

install_packages() {
  local entry missing=()
  for entry in buildah nginx setcap:libcap2-bin prometheus openssl curl iptables ip:iproute2 git ssh-keygen:openssh-client /usr/bin/python3:python3 \
    /usr/lib/cni/bridge:containernetworking-plugins; do
    PATH=$PATH:/usr/sbin command -v "${entry%:*}" >/dev/null || missing+=("${entry#*:}")
  done
  if [[ -n ${GUEST:-} ]]; then
    command -v mmdebstrap >/dev/null || missing+=(mmdebstrap)
    command -v qemu-system-x86_64 >/dev/null || missing+=(qemu-system-x86)
  fi
  # The other busybox needs libraries that its image would lack.
  dpkg-query --show --showformat '${Status}' busybox-static 2>/dev/null | grep --quiet 'ok installed' ||
    missing+=(busybox-static)
  compgen -G '/usr/lib/postgresql/*/bin/initdb' >/dev/null || missing+=(postgresql)
  ((${#missing[@]})) || return 0
  "${as_root[@]}" apt-get update --quiet
  "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive \
    apt-get install --quiet --yes --no-install-recommends "${missing[@]}"
}

install_packages
containerd=$(scripts/containerd.sh)
assets=$(scripts/tools.sh)
# The usual KUBEBUILDER_ASSETS has only a control plane.
[[ -x $assets/kubelet && -x $assets/kube-scheduler ]] || assets=$(KUBEBUILDER_ASSETS='' scripts/tools.sh)

system_path=/usr/sbin:/usr/bin:/sbin:/bin
guest=
release=
options=(--skip the_last_release)
if [[ -n ${GUEST:-} ]]; then
  guest=$("${as_root[@]}" env PATH="$containerd:$assets:$system_path" scripts/guest.sh)
  # Emulation is slow, so its pods start one at a time.
  options=(--ignored --skip downtime:: --test-threads 1)
elif [[ $(git rev-parse --is-shallow-repository) == false ]]; then
  release=$(scripts/last-release.sh)
  options=()
else
  echo "skipped the tests of the last release: this clone lacks the history that it is built from" >&2
fi

if (($# == 0)); then
  test=$(cargo test --workspace --locked --test e2e --no-run --message-format json-render-diagnostics |
    sed -n 's|.*"executable":"\([^"]*/deps/e2e-[^"]*\)".*|\1|p')
  read -ra only <<<"${ONLY:-}"
  set -- "$test" "${options[@]}" "${only[@]}"
fi

exec "${as_root[@]}" env --ignore-environment PATH="$containerd:$system_path" TERM="${TERM:-dumb}" \
  KUBEBUILDER_ASSETS="$assets" NSALLOC_BIN="$(realpath --canonicalize-missing "${CARGO_TARGET_DIR:-target}/debug/nsalloc")" \
  RUST_TEST_THREADS="${RUST_TEST_THREADS:-2}" \
  NSALLOC_RELEASE="$release" E2E_GUEST="$guest" IMAGE_PROFILE="${IMAGE_PROFILE:-dev}" \
  TOOLCHAIN="$(rustc --print sysroot)" \
  CARGO_HOME="${CARGO_HOME:-$HOME/.cargo}" \
  CARGO_TARGET_DIR="$(realpath "${CARGO_TARGET_DIR:-target}")" \
  scripts/e2e-isolate.sh scripts/e2e-node.sh "$@"
