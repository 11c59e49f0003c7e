#!/usr/bin/env bash
# Installs the named groups of tools, unless they are there already. The Makefile calls this.
set -euo pipefail

readonly CUDART12=nvidia-cuda-runtime-cu12==12.9.79 CUDART13=nvidia-cuda-runtime==13.2.86 NCCL=nvidia-nccl-cu12==2.32.7
# Optimization and debug information would take much of the time that Go spends.
readonly QUICK_GO='all=-N -l -dwarf=false'

cd "$(dirname "$0")/.."
deps="$(realpath .deps)"

fail() {
  echo "error: $*" >&2
  exit 1
}

as_root() {
  if [ "$(id -u)" = 0 ]; then "$@"; else sudo "$@"; fi
}

# Each argument is PACKAGE=EVIDENCE: a command or a file whose presence makes the package unnecessary.
debian() {
  local missing=() pair
  for pair in "$@"; do
    command -v "${pair#*=}" >/dev/null || [ -e "${pair#*=}" ] || missing+=("${pair%%=*}")
  done
  [ ${#missing[@]} -gt 0 ] || return 0
  command -v apt-get >/dev/null || fail "install what Debian calls ${missing[*]}, and try again"
  echo "Installing ${missing[*]}"
  as_root apt-get update -qq
  as_root env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "${missing[@]}" >/dev/null
}

# `into NAME INSTALLER ARGUMENT...` fills .deps/NAME, and does so again only when the arguments change.
into() {
  local directory="$deps/$1" installer="$2"
  shift 2
  [ "$(cat "$directory/.installed" 2>/dev/null)" != "$*" ] || return 0
  echo "Installing $* into $directory"
  rm -rf "$directory" 2>/dev/null || as_root rm -rf "$directory"
  mkdir -p "$deps"
  "$installer" "$directory" "$@"
  echo "$*" >"$directory/.installed"
}

wheel() {
  local python=python3
  if ! python3 -m pip --version >/dev/null 2>&1; then
    debian python3-pip=/usr/bin/pip3 ca-certificates=/etc/ssl/certs/ca-certificates.crt
    python=/usr/bin/python3
  fi
  PIP_ROOT_USER_ACTION=ignore "$python" -m pip install --quiet --no-deps --only-binary :all: --target "$@"
}

conda() {
  command -v micromamba >/dev/null || fail "this needs micromamba, to install ${*:2} from conda-forge"
  micromamba create --quiet --yes --override-channels --channel conda-forge --prefix "$@" >/dev/null ||
    fail "micromamba could not install ${*:2} from conda-forge"
}

# `go_in DIRECTORY ARGUMENT...`
go_in() {
  command -v go >/dev/null || into go conda go-nocgo
  mkdir -p "$1"
  (cd "$1" && PATH="$PATH:$deps/go/bin" go "${@:2}")
}

collector() {
  go_in "$1" run -gcflags="$QUICK_GO" "$2" --gcflags="$QUICK_GO" --config "$PWD/scripts/collector-manifest.yaml"
}

# From source, as Debian's lacks the OTLP receiver. Service discovery would take most of the time.
prometheus() {
  go_in "$1" mod init tools 2>/dev/null
  go_in "$1" mod edit -require "$2"
  CGO_ENABLED=0 go_in "$1" build -mod=mod -tags remove_all_sd -gcflags="$QUICK_GO" -ldflags='-s -w' \
    -o . "${2%@*}/cmd/prometheus" "${2%@*}/cmd/promtool" 2> >(grep -v '^go: downloading' >&2)
}

# Unpacked and not installed, with whatever they need that this machine lacks, so that nothing here is replaced.
unpacked() {
  local directory="$1" package
  mkdir -p "$directory/packages/partial"
  as_root apt-get update -qq
  as_root apt-get install -qq -y --download-only --reinstall --no-install-recommends \
    -o "Dir::Cache::archives=$directory/packages" -o APT::Sandbox::User=root "${@:2}" >/dev/null
  for package in "$directory"/packages/*.deb; do dpkg -x "$package" "$directory"; done
  as_root rm -rf "$directory/packages"
}

# The newest kernels behind these Debian 12 metapackages.
kernels() {
  local meta
  mkdir -p "$1"
  for meta in "${@:2}"; do
    (cd "$1" && apt-get download -qq -o APT::Sandbox::User=root "$(apt-cache depends "$meta" | awk '/Depends: linux-image/ {print $2; exit}')")
    dpkg -x "$1"/*.deb "$1"
    rm "$1"/*.deb
  done
}

# `debian12 DIRECTORY ARCHITECTURE PACKAGE...` unpacks packages from this machine's own mirror of Debian 12, without
# changing its sources or architectures. A kernel's metapackage stands for the kernel behind it.
debian12() {
  local state="$1/apt" keyring=/usr/share/keyrings/debian-archive-keyring.gpg release mirror package kernel
  debian "debian-archive-keyring=$keyring"
  [ -n "$(mirror_of bookworm)" ] || as_root apt-get update -qq
  [ -n "$(mirror_of bookworm)" ] || fail "this needs Debian 12, to unpack ${*:3} for $2"
  mkdir -p "$state/lists/partial"
  for release in bookworm bookworm-security; do
    mirror="$(mirror_of "$release")"
    [ -z "$mirror" ] || echo "deb [signed-by=$keyring] $mirror $release main non-free"
  done >"$state/sources.list"
  local options=(-o "Dir::Etc::sourcelist=$state/sources.list" -o Dir::Etc::sourceparts=- -o "Dir::Cache=$state"
    -o "Dir::State::lists=$state/lists" -o Dir::State::status=/dev/null -o APT::Sandbox::User=root
    -o "APT::Architecture=$2" -o "APT::Architectures=$2")
  apt-get -qq "${options[@]}" update
  for package in "${@:3}"; do
    kernel="$(apt-cache "${options[@]}" depends "$package" | awk '/Depends: linux-image/ {print $2}')"
    (cd "$state" && apt-get -qq "${options[@]}" download "${kernel:-$package}")
  done
  for package in "$state"/*.deb; do dpkg -x "$package" "$1"; done
  rm -r "$state"
}

mirror_of() {
  # shellcheck disable=SC2016
  apt-get indextargets --no-release-info --format '$(REPO_URI)' "Release: $1" | sed -n 1p
}

# `cross ARCHITECTURE DEBIAN_NAME` installs what scripts/build-for.sh needs for an architecture that is not this one.
cross() {
  local target="$1-unknown-linux-gnu"
  debian "gcc-${1/_/-}-linux-gnu=$1-linux-gnu-gcc" "libc6-dev-$2-cross=/usr/$1-linux-gnu/include/stdio.h"
  into "$2/sysroot" debian12 "$2" libelf-dev libelf1 zlib1g-dev zlib1g
  # Debian's link is absolute, and the linker would quietly take the static library instead.
  ln -sfn "../../../lib/$1-linux-gnu/libz.so.1" "$deps/$2/sysroot/usr/lib/$1-linux-gnu/libz.so"
  [ -d "$(rustc --print target-libdir --target "$target")" ] || timeout 120 rustup target add "$target" ||
    fail "this needs Rust's standard library for $target; ARCHITECTURES=$(uname -m) does without"
}

bootstrap() {
  mkdir -p "$1"
  as_root unshare --mount /usr/sbin/debootstrap --variant=minbase --include="$2" bookworm "$1/root" >/dev/null
}

guest_disk() {
  mkdir -p "$1"
  as_root scripts/guest-disk.sh "$deps" "$1"
}

for group in "$@"; do
  case "$group" in
  build-tools)
    command -v "${CARGO:-cargo}" >/dev/null || fail "this needs Rust 1.95 or later"
    debian "clang=${CLANG:-clang}" gcc=cc libc6-dev=/usr/include/stdio.h pkg-config=pkg-config \
      libelf-dev=/usr/include/libelf.h zlib1g-dev=/usr/include/zlib.h
    ;;
  cross-aarch64)
    cross aarch64 arm64
    ;;
  cross-x86_64)
    cross x86_64 amd64
    ;;
  cross-*)
    fail "the agent runs on x86_64 and aarch64, not on ${group#cross-}"
    ;;
  test-tools)
    debian g++=c++ binutils=nm util-linux=setpriv mount=mount tmux=tmux
    ;;
  linters)
    debian shellcheck=shellcheck
    into ruff wheel 'ruff~=0.14'
    if ! { cargo clippy --version && cargo fmt --version; } >/dev/null 2>&1; then
      rustup component add clippy rustfmt || into rust conda rust=1.95
    fi
    ;;
  runtimes)
    into cudart12 wheel "$CUDART12"
    into cudart13 wheel "$CUDART13"
    ;;
  drivers)
    into driver575 conda --no-deps cuda-compat-impl=575.57.08
    into driver595 conda --no-deps cuda-compat-impl=595.45.04
    ;;
  nvml)
    into nvml470 debian12 amd64 libnvidia-tesla-470-ml1
    ;;
  nccl)
    into nccl wheel "$NCCL"
    ;;
  arm64-libraries)
    arm64=(--platform manylinux2014_aarch64 --platform manylinux_2_27_aarch64)
    into arm64/cudart12 wheel "${arm64[@]}" "$CUDART12"
    into arm64/cudart13 wheel "${arm64[@]}" "$CUDART13"
    into arm64/nccl wheel "${arm64[@]}" "$NCCL"
    into arm64/driver535 debian12 arm64 libcuda1
    ;;
  pytorch)
    into pytorch conda 'pytorch=2.14=cpu_mkl*'
    ;;
  bpftrace)
    debian bpftrace=bpftrace
    ;;
  nvcc)
    into nvcc13 conda cuda-nvcc=13.2 cuda-cudart-dev cuda-cudart-static cuda-driver-dev cuda-nvml-dev
    ;;
  kubernetes)
    into kubernetes conda kubernetes-server=1.34 kubernetes-client=1.34 etcd
    ;;
  helm)
    into helm conda kubernetes-helm
    ;;
  guest)
    debian debootstrap=/usr/sbin/debootstrap buildah=buildah e2fsprogs=/usr/sbin/mke2fs \
      debian-archive-keyring=/usr/share/keyrings/debian-archive-keyring.gpg
    into qemu unpacked qemu-system-x86 qemu-system-common qemu-system-data seabios
    into kernels kernels linux-image-cloud-amd64 linux-image-6.12-cloud-amd64
    into debian bootstrap apparmor,busybox-static,containerd,containernetworking-plugins,iproute2,kmod,runc,socat,systemd
    into guest guest_disk "$(cat scripts/guest-disk.sh "$deps"/{debian,kernels,kubernetes}/.installed | cksum)"
    ;;
  arm64-guest)
    debian cpio=cpio
    into arm64/qemu unpacked qemu-system-arm qemu-system-common
    into arm64/kernels debian12 arm64 linux-image-cloud-arm64 linux-image-6.12-cloud-arm64
    into arm64/root debian12 arm64 busybox-static libc6 libelf1 libgcc-s1 zlib1g
    ;;
  prometheus)
    into prometheus prometheus github.com/prometheus/prometheus@v0.316.0
    ;;
  collector)
    into collector collector go.opentelemetry.io/collector/cmd/builder@v0.165.0 "$(cksum <scripts/collector-manifest.yaml)"
    ;;
  *)
    fail "there is no group of tools called $group"
    ;;
  esac
done
