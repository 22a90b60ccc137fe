#!/usr/bin/env bash
# Runs a command as process 1 of new namespaces, where a kubelet can do as it likes without changing the host.
set -euo pipefail

# Cgroups outlive their processes, so the node gets a subtree of each hierarchy, to be removed afterwards.
make_cgroups() {
  local mountpoint type options parent
  while read -r mountpoint type options; do
    if [[ $type == cgroup ]]; then
      # Below our own, so that its limits still hold.
      parent=$mountpoint$(awk -F: -v options=",$options," 'index(options, "," $2 ",") {print $3}' /proc/self/cgroup)
    else
      # Version 2 gives no controllers to the children of a cgroup that has processes.
      parent=$mountpoint
    fi
    mkdir "$parent/nsalloc-e2e-$$"
    cgroups+=("$parent/nsalloc-e2e-$$")
    if [[ $type == cgroup && -f $parent/cpuset.cpus ]]; then
      cat "$parent/cpuset.cpus" >"${cgroups[-1]}/cpuset.cpus"
      cat "$parent/cpuset.mems" >"${cgroups[-1]}/cpuset.mems"
    fi
  done <<<"$HIERARCHIES"
}

remove_cgroups() {
  local cgroup
  for cgroup in "${cgroups[@]}"; do
    # Busy until the kernel has ended the last process.
    for _ in {1..100}; do
      find "$cgroup" -depth -type d -delete 2>/dev/null && continue 2
      sleep 0.1
    done
    echo "cannot remove the cgroup $cgroup" >&2
  done
}

# A /sys that shows only our network and our cgroups.
mount_sys() {
  local mountpoint type options
  umount --lazy /sys
  mount -t sysfs sysfs /sys
  [[ $HIERARCHIES == '/sys/fs/cgroup '* ]] || mount -t tmpfs tmpfs /sys/fs/cgroup
  while read -r mountpoint type options; do
    mkdir -p "$mountpoint"
    # The options of version 2 would apply to the host too.
    [[ $type == cgroup ]] || options=rw
    mount -t "$type" -o "$options" "$type" "$mountpoint"
  done <<<"$HIERARCHIES"
  if [[ -f /sys/fs/cgroup/cgroup.controllers ]]; then
    mkdir /sys/fs/cgroup/init
    echo 0 >/sys/fs/cgroup/init/cgroup.procs
    sed 's/[^ ]\+/+&/g' /sys/fs/cgroup/cgroup.controllers >/sys/fs/cgroup/cgroup.subtree_control
  fi
}

# The kubelet would set these for the whole machine, so it gets plain files in their place.
mask_sysctls() {
  local setting file
  for setting in vm/overcommit_memory=1 vm/panic_on_oom=0 kernel/panic=10 kernel/panic_on_oops=1 \
    kernel/keys/root_maxkeys=1000000 kernel/keys/root_maxbytes=25000000; do
    [[ -f /proc/sys/${setting%=*} ]] || continue
    file=$(mktemp -p /run)
    echo "${setting#*=}" >"$file"
    mount --bind "$file" "/proc/sys/${setting%=*}"
  done
}

if (($$ == 1)); then
  mount --no-mtab -t tmpfs -o mode=755 tmpfs /run
  mount_sys
  mask_sysctls
  # A user namespace may mount a /proc only while there is one with nothing mounted over it.
  mkdir /run/proc
  mount -t proc proc /run/proc
  # unshare has made every mount private, so this shares nothing with the host.
  mount --make-rshared /
  exec "$@"
fi

HIERARCHIES=$(findmnt --raw --noheadings --types cgroup,cgroup2 --output TARGET,FSTYPE,FS-OPTIONS |
  grep '^/sys/fs/cgroup' | sed 's/,release_agent=[^,]*//')
export HIERARCHIES
cgroups=()
node=
# unshare ignores SIGTERM, and takes the node with it when it is killed.
trap '[[ -z $node ]] || kill -KILL "$node"; remove_cgroups' EXIT
make_cgroups
(
  for cgroup in "${cgroups[@]}"; do echo 0 >"$cgroup/cgroup.procs"; done
  exec unshare --net --mount --pid --ipc --uts --cgroup --fork --kill-child --mount-proc "$0" "$@"
) <&0 &
node=$!
status=0
wait "$node" || status=$?
node=
((status == 0)) || exit "$status"
