#!/bin/sh
# What runs on the test node, after init.sh.
set -eu
[ -d /seed/images ] || exit 1

socat TCP-LISTEN:443,bind=10.96.0.1,fork,reuseaddr TCP:10.0.2.100:6443 &
socat TCP-LISTEN:4317,bind=10.96.0.1,fork,reuseaddr TCP:10.0.2.100:4317 &
containerd --config /seed/containerd.toml --log-level warn &
until ctr version >/dev/null 2>&1; do sleep 1; done
for image in /seed/images/*.tar; do ctr -n k8s.io images import "$image"; done

# Each line is a resource and its device ids.
xargs -P 0 -L 1 /seed/device-plugin </seed/devices &
while true; do
  kubelet --config /seed/kubelet.json --kubeconfig /seed/kubeconfig --hostname-override localhost \
    --node-ip 10.0.2.15 --node-labels nvidia.com/gpu.present=true 2>&1 | grep -v '^I' || true
done
