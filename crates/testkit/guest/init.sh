#!/bin/sh
# The first process of the test node. It runs only inside QEMU: it takes over the machine that it is on.
set -eu
export PATH=/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin
[ "$$" = 1 ] || exit 1

mount -t proc proc /proc
mount -t sysfs sysfs /sys
mkdir -p /dev/pts /dev/shm
mount -t devpts devpts /dev/pts
mount -t tmpfs run /run
mount -t cgroup2 cgroup2 /sys/fs/cgroup
mount -t securityfs securityfs /sys/kernel/security
mount --make-rshared /
modprobe -a virtio_net overlay veth

hostname localhost
echo "127.0.0.1 localhost" >/etc/hosts
: >/etc/resolv.conf
echo 0123456789abcdef0123456789abcdef >/etc/machine-id
ip link set lo up
ip link set eth0 up
ip address add 10.0.2.15/24 dev eth0
ip route add default via 10.0.2.2
# There is no kube-proxy, so the API's service address is the node's own.
ip address add 10.96.0.1/32 dev lo

mkdir -p /etc/cni/net.d /run/nvidia/driver/usr/lib/x86_64-linux-gnu /var/lib/kubelet/device-plugins
cp /seed/cni.conflist /etc/cni/net.d/
# Where the GPU Operator's driver container puts it.
cp /seed/libnvidia-ml.so.1 /run/nvidia/driver/usr/lib/x86_64-linux-gnu/

if grep -q 'SystemdCgroup = true' /seed/containerd.toml; then
  cat >/etc/systemd/system/node.service <<'UNIT'
[Unit]
DefaultDependencies=no
[Service]
ExecStart=/bin/sh /seed/services.sh
Delegate=yes
StandardOutput=file:/dev/console
UNIT
  exec /lib/systemd/systemd --unit=node.service
fi
exec /bin/sh /seed/services.sh
