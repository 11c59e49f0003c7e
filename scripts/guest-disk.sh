#!/usr/bin/env bash
# Makes the root disk of the test node from the Debian tree, the kernels and the kubelet. Needs root.
set -euo pipefail

readonly deps="$1" output="$2"
readonly root="$output/root"
mkdir -p "$output"
cp -al "$deps/debian/root" "$root"
for modules in "$deps"/kernels/lib/modules/* "$deps"/kernels/usr/lib/modules/*; do
  [ -d "$modules" ] || continue
  mkdir -p "$root/usr/lib/modules"
  cp -al "$modules" "$root/usr/lib/modules/"
  chroot "$root" /sbin/depmod "${modules##*/}"
done
cp "$deps/kubernetes/bin/kubelet" "$root/usr/local/bin/"

# All that changes from run to run is on a second disk.
mkdir "$root/seed"
cat >"$root/seed-init" <<'INIT'
#!/bin/sh
mount -t devtmpfs dev /dev
/sbin/modprobe -a virtio_pci virtio_blk
mount -t ext4 /dev/vda /seed
exec /bin/sh /seed/init.sh
INIT
chmod +x "$root/seed-init"
/usr/sbin/mke2fs -q -t ext4 -d "$root" "$output/root.img" 4G
rm -rf "$root"
