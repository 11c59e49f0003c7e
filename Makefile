# Each target installs what it lacks: Debian packages with apt, and everything else under .deps.

CARGO ?= cargo
TARGET := $(or $(CARGO_TARGET_DIR),target)
AGENT := $(abspath $(TARGET)/release/warpwatch)
# Loading BPF programs and making cgroups take root. Compiling does not.
PASSED_ON := RUST_TEST_THREADS,PROPTEST_RNG_SEED,AGENT_BINARY,OTHER_AGENT
AS_ROOT := $(if $(filter 0,$(shell id -u)),,sudo --preserve-env=$(PASSED_ON))
TEST := $(if $(AS_ROOT),CARGO_TARGET_$(shell uname -m | tr a-z A-Z)_UNKNOWN_LINUX_GNU_RUNNER='$(AS_ROOT)') $(CARGO) test --locked --workspace
NATIVE := $(shell uname -m)
ARCHITECTURES ?= x86_64 aarch64
FOREIGN = $(filter-out $(NATIVE),$(ARCHITECTURES))
INSTALL := scripts/install.sh
CHART := deploy/helm/warpwatch
MANIFESTS := deploy/manifests/warpwatch.yaml
RENDER := .deps/helm/bin/helm template warpwatch $(CHART) --namespace warpwatch --kube-version 1.34.0 \
	--set dashboards.enabled=false

export PATH := $(PATH):$(CURDIR)/.deps/rust/bin
# Unexpanded, so that its dollar signs reach the shell.
override OTHER_AGENT := $(value OTHER_AGENT)
export OTHER_AGENT

.PHONY: build dist demo test e2e e2e-tools e2e-arm64 lint docs manifests bench clean build-tools test-tools testkit
.NOTPARALLEL:

build: build-tools
	$(CARGO) build --locked --release

dist: build-tools
	@$(INSTALL) $(addprefix cross-,$(FOREIGN))
	scripts/dist.sh $(abspath $(TARGET)/dist) $(filter $(NATIVE),$(ARCHITECTURES)) $(FOREIGN)

demo: build testkit
	$(AS_ROOT) $(TARGET)/debug/demo $(AGENT)

test: test-tools
	$(TEST) --no-fail-fast

# The helpers are built along with a test, so that they share its dependencies. Each guest takes one CPU.
e2e: test-tools e2e-tools
	$(CARGO) build --locked --workspace --bins --test e2e
	AGENT_BINARY=$(AGENT) $(TEST) --test e2e -- --skip cluster::
	AGENT_BINARY=$(AGENT) $(TEST) --test e2e -- --test-threads 2 cluster::

e2e-tools: build-tools
	@$(MAKE) --no-print-directory dist ARCHITECTURES=$(NATIVE)
	@$(INSTALL) drivers nccl arm64-libraries nvml nvcc pytorch kubernetes collector prometheus helm guest
	$(CARGO) fetch --locked
	$(AS_ROOT) unshare --mount scripts/build-test-image.sh "$$(rustc --print sysroot)" "$${CARGO_HOME:-$$HOME/.cargo}" $(dir $(AGENT))

e2e-arm64: build-tools
	@$(INSTALL) cross-aarch64 arm64-libraries arm64-guest
	agent=$$(scripts/build-for.sh aarch64) && AGENT_BINARY=$$agent $(CARGO) test --locked --workspace --test arm64

lint: build-tools
	@$(INSTALL) linters helm
	$(CARGO) fmt --all --check
	$(CARGO) clippy --locked --workspace --all-targets -- -D warnings
	$(CARGO) clippy --locked --workspace --test e2e --test arm64 -- -D warnings
	.deps/ruff/bin/ruff check --quiet --no-cache crates
	.deps/ruff/bin/ruff format --check --quiet --no-cache --line-length 120 crates
	shellcheck .ci/run scripts/*.sh crates/testkit/guest/*.sh
	.deps/helm/bin/helm lint --strict --quiet --kube-version 1.34.0 $(CHART)
	@$(RENDER) | diff -u $(MANIFESTS) - || { echo '$(MANIFESTS) is out of date; run `make manifests`'; exit 1; }

manifests:
	@$(INSTALL) helm
	$(RENDER) >$(MANIFESTS)

# Rewrites the generated tables in docs/.
docs: build-tools
	UPDATE_DOCS=1 $(CARGO) test --locked --workspace --bins reference

# PARTS=devices runs only that part. OTHER_AGENT is a shell command that runs an agent to compare with.
bench: build testkit
	@$(INSTALL) drivers bpftrace pytorch kubernetes helm
	$(AS_ROOT) $(TARGET)/debug/bench $(AGENT) $(PARTS)

clean:
	rm -rf $(TARGET) .deps

build-tools:
	@$(INSTALL) build-tools

test-tools: build-tools
	@$(INSTALL) test-tools runtimes

testkit: test-tools
	$(CARGO) build --locked --workspace --bins
