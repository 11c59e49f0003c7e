#!/usr/bin/env bash
# Packs a built agent with its unit and docs: dist.sh BINARY OUTPUT_DIRECTORY
set -euo pipefail

readonly binary="$1" output="$2"
cd "$(dirname "$0")/.."
name="warpwatch-$("$binary" --version | cut -d' ' -f2)-linux-$(uname -m)"
rm -rf "$output"
mkdir -p "$output/$name"
cp -r "$binary" deploy/systemd/warpwatch.service README.md LICENSE docs "$output/$name/"
install -D -m 644 bpf/LICENSE "$output/$name/bpf/LICENSE"

cd "$output"
tar --sort=name --owner=0 --group=0 --numeric-owner -czf "$name.tar.gz" "$name"
rm -r "$name"
sha256sum "$name.tar.gz" >SHA256SUMS
echo "$output/$name.tar.gz"
