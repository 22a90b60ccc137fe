#!/usr/bin/env bash
# Prints a folder that holds the disk and kernel of the guest of `make e2e-vm`. Needs root, and builds them on first use.
# The guest is Debian 13 with SELinux, an NFS server, and the node's programs, which it takes from PATH.
set -euo pipefail

guest=$(cd "$(dirname "$0")/.." && pwd)/.tools/guest-$(sha256sum <"$0" | cut -c -8)
packages=(linux-image-cloud-amd64 initramfs-tools systemd-sysv udev dbus kmod iproute2 iptables openssh-server
  selinux-policy-default policycoreutils nfs-kernel-server acl containernetworking-plugins)

build() {
  local root=$guest/root mirror program
  rm -rf "$guest"
  mkdir -p "$guest"
  # shellcheck disable=SC2016 # The variable is apt's.
  mirror=$(apt-get indextargets --format '$(REPO_URI)' 'Label: Debian' 'Identifier: Packages' | sed -n 1p)
  mmdebstrap --variant apt --include "${packages[*]}" trixie "$root" "deb $mirror trixie main"

  for program in containerd containerd-shim-runc-v2 ctr runc kubelet kubectl; do
    install "$(command -v "$program")" "$root/usr/bin"
  done
  ssh-keygen -q -t ed25519 -N '' -f "$guest/key"
  install -D --mode 600 "$guest/key.pub" "$root/root/.ssh/authorized_keys"
  echo guest >"$root/etc/hostname"
  echo '127.0.0.1 localhost guest' >"$root/etc/hosts"
  : >"$root/etc/resolv.conf"
  printf '[Match]\nName=e*\n[Network]\nAddress=10.87.0.2/24\nGateway=10.87.0.1\n' >"$root/etc/systemd/network/eth.network"
  chroot "$root" systemctl enable systemd-networkd
  chroot "$root" systemctl mask apt-daily.timer apt-daily-upgrade.timer systemd-networkd-wait-online

  # The policy lags behind containerd 2. Containers themselves, as container_t, stay enforced.
  printf '(typepermissive %s)\n' dockerd_t kubelet_t mount_t nfsd_t rpcd_t kernel_t >"$root/root/node.cil"
  chroot "$root" semodule --noreload --install /root/node.cil
  chroot "$root" setfiles -F /etc/selinux/default/contexts/files/file_contexts /

  cp "$root"/boot/vmlinuz-* "$guest/kernel"
  cp "$root"/boot/initrd.img-* "$guest/initrd"
  mkfs.ext4 -q -d "$root" "$guest/disk.part" 4G
  rm -rf "$root"
  mv "$guest/disk.part" "$guest/disk"
}

[[ -f $guest/disk ]] || build >&2
echo "$guest"
