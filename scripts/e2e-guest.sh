# shellcheck shell=bash
# The second node of `make e2e-vm`, for scripts/e2e-node.sh: a virtual machine under software emulation, with SELinux
# enforcing and an NFS server. Its only link is a tap device in the cluster's own network namespace.

guest=10.87.0.2

boot_guest() {
  ip tuntap add guest mode tap
  ip address add "${guest%.2}.1/24" dev guest
  ip link set guest up
  cat >"$E2E/ssh" <<END
Host guest
  HostName $guest
  User root
  IdentityFile $E2E_GUEST/key
  StrictHostKeyChecking no
  UserKnownHostsFile /dev/null
  LogLevel error
  ControlMaster auto
  ControlPath $E2E/ssh.socket
  ControlPersist yes
END
  start qemu-system-x86_64 -accel tcg -smp 1 -cpu qemu64 -m 3G -nodefaults -nographic -serial stdio -snapshot \
    -drive "file=$E2E_GUEST/disk,format=raw,if=virtio" -kernel "$E2E_GUEST/kernel" -initrd "$E2E_GUEST/initrd" \
    -append 'root=/dev/vda rw console=ttyS0 security=selinux selinux=1 enforcing=1 mitigations=off' \
    -nic tap,ifname=guest,script=no,downscript=no,model=virtio-net-pci -device virtio-rng-pci
}

in_guest() { ssh -F "$E2E/ssh" guest "$@"; }

# It gets the first node's settings, at the same paths.
join_guest() {
  PATIENCE=400 await in_guest true
  install "$NSALLOC_BIN" "$E2E/nsalloc"
  tar -c -C "$E2E" nsalloc containerd.toml kubelet.yaml cni {admin,guest}.kubeconfig pki/apiserver.crt \
    images/{busybox,nsalloc}.tar |
    in_guest "mkdir $E2E && tar -x -m -C $E2E"
  in_guest bash -e <<END
test "\$(getenforce)" = Enforcing
setsebool container_use_nfs=1 container_use_host_all_caps=1 container_use_userns_all_caps=1
install $E2E/nsalloc /usr/local/bin
install -D $E2E/admin.kubeconfig /root/.kube/config
sed -i '/^root = /d; s/^disable_apparmor.*/&\nenable_selinux = true/' $E2E/containerd.toml
sed -i 's/10\.88\./10.89./g' $E2E/cni/pods.conflist
systemd-run containerd --config $E2E/containerd.toml
until ctr --namespace k8s.io images import --local $E2E/images/busybox.tar; do sleep 1; done
ctr --namespace k8s.io images import --local $E2E/images/nsalloc.tar
systemd-run kubelet --config $E2E/kubelet.yaml --kubeconfig $E2E/guest.kubeconfig --node-ip $guest \
  --register-with-taints guest=true:NoSchedule
END
  PATIENCE=400 await kubectl wait node/guest --for condition=Ready --timeout 0
}
