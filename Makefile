export CARGO_TARGET_DIR ?= $(CURDIR)/target
# A test against a cluster waits for about half of its time.
export RUST_TEST_THREADS ?= $(shell echo $$((2 * $$(nproc))))

.PHONY: bench bench-move fuzz demo e2e e2e-vm test lint manifests model-check schema soak test-install test-upgrade tools
.NOTPARALLEL:

# nsalloc on a throwaway control plane.
demo: tools
	cargo build --workspace --locked --bins --examples
	@"$(CARGO_TARGET_DIR)/debug/examples/demo"

# The unit tests, the model checker, and the tests against a real API server.
test: tools model-check
	cargo test --workspace --locked --no-fail-fast

# The ledger's protocol, in every interleaving of a few writers. Unoptimised, that would take many times as long.
model-check:
	cargo test --workspace --locked --lib --config profile.dev.package.nsalloc.opt-level=1 -- --ignored protocol

# The fault test for 20 minutes, with a random seed, and 200 old ledgers put back. SOAK_SECONDS and SEED set the first.
soak: tools
	cargo test --workspace --locked --test cluster -- --ignored --nocapture --test-threads 1 ::soak

# The image and the chart on a real kubelet, with a real Prometheus. Needs Debian, and root or sudo. ONLY picks tests.
e2e:
	scripts/e2e.sh

# NFS and SELinux, on a second node in a virtual machine. Needs the same, on x86-64.
e2e-vm:
	GUEST=1 scripts/e2e.sh

# Speed and memory beside a floor from the same run. ONLY picks from: backlog jam scale crowd admission burst volumes idle files audit check tenants.
bench: tools
	cargo bench --workspace --locked --bench speed -- $(ONLY)

# How long `adopt` keeps a tenant with a million files down, on the node of `make e2e`.
bench-move:
	IMAGE_PROFILE=release ONLY='--ignored --nocapture downtime::' scripts/e2e.sh

# Needs a C++ compiler.
fuzz:
	scripts/fuzz.sh

# In a folder of its own, so that it holds up no build.
lint: CARGO_TARGET_DIR := $(CARGO_TARGET_DIR)/lint
lint:
	cargo fmt --all --check
	cargo clippy --workspace --locked --all-targets -- -D warnings
	cargo clippy --workspace --locked --test e2e -- -D warnings
	cargo clippy --workspace --locked --features fuzz/libfuzzer --example parsers -- -D warnings
	shellcheck .ci/run scripts/*.sh
	scripts/lint-manifests.sh
	scripts/actionlint.sh

# The kustomize base, from the chart.
manifests:
	scripts/render-manifests.sh >manifests/nsalloc.yaml

# config/schema.json, from the types that read the configuration.
schema:
	WRITE_SCHEMA=1 cargo test --workspace --locked --lib the_schema_is_derived

# Each way to `cargo install` gives a binary that allocates.
test-install: tools
	scripts/test-install.sh

# From the last release's binary and manifests to this build's. Needs the git history.
test-upgrade: tools
	release=$$(scripts/last-release.sh) && \
	  NSALLOC_RELEASE=$$release cargo test --workspace --locked --test cluster -- --ignored upgrade::

# The Kubernetes programs: from KUBEBUILDER_ASSETS, or else installed under .tools/.
tools:
	@scripts/tools.sh >/dev/null
