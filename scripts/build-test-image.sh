#!/usr/bin/env bash
# Builds the Dockerfile into .deps/image/warpwatch.tar with no registry: a local Debian tree and this machine's Rust
# stand in for the build image. Run it as root in a mount namespace of its own, as `make e2e` does.
set -euo pipefail

readonly toolchain="$1" cargo_home="$2" release="$3"
cd "$(dirname "$0")/.."
work="$(realpath .deps)/image"
mkdir -p "$work/target"
# With the same compiler and the same path to their sources, the dependencies need not be compiled again.
if [ ! -d "$work/target/release" ]; then
  cp -a "$release" "$work/target/release"
  rm -r "$work"/target/release/{.fingerprint,build}/warpwatch*
fi
buildah=(buildah --root "$work/storage" --runroot "$work/run" --storage-driver overlay)

if ! "${buildah[@]}" inspect --type image localhost/builder >/dev/null 2>&1; then
  container=$("${buildah[@]}" from scratch)
  "${buildah[@]}" add --quiet "$container" .deps/debian/root/ /
  "${buildah[@]}" config --env PATH=/opt/rust/bin:/usr/sbin:/usr/bin:/sbin:/bin --env "CARGO_HOME=$cargo_home" \
    --env CARGO_NET_OFFLINE=true "$container"
  "${buildah[@]}" commit --quiet --rm "$container" localhost/builder
fi

"${buildah[@]}" build --layers --isolation chroot --pull=never --build-arg BUILD_IMAGE=localhost/builder \
  --volume "$toolchain:/opt/rust:ro" --volume "$cargo_home/registry:$cargo_home/registry" \
  --volume "$work/target:/src/target" --tag localhost/warpwatch:test .
rm -f "$work/warpwatch.tar"
"${buildah[@]}" push --quiet localhost/warpwatch:test "docker-archive:$work/warpwatch.tar:localhost/warpwatch:test"
