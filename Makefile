# make setup   install what is missing, and build what changed
# make demo    show TCP with and without Maelstrom; needs root; TARGET=linux and CODE=xor:8:1,19,41 choose
# make lint    ruff, mypy, import-linter, clippy and rustfmt
# make test    lint and test; REQUIRE=root,bmv2,dpdk fails the tests that would be skipped
# make test-all    the same, with the fuzzers and the lengthy tests
# make fuzz    a short seeded run of the fuzzers; FUZZ=-max_total_time=600 makes it longer
# make wheel   build the package into dist/
# make deb     build a Debian package there; make test-deb tries it under systemd, and needs root
# make tofino  compile and assemble for Tofino 1 and 2; needs p4c with that back end
# make schema  renew the controller's copy of the helper's schema
# make pipelines   compile p4src/pna into targets/dpdk again; needs p4c

BIN := .venv/bin
AS_OWNER := scripts/as-owner
AS_CALLER := scripts/as-caller
WORKSPACE := --manifest-path helper/Cargo.toml
# Set-up leaves these two out where DPDK is missing.
CRATES = --workspace $(shell test -e helper/target/release/maelstrom-dpdk || \
    echo --exclude maelstrom-dpdk --exclude maelstrom-swx)

# Python's tests run these programs, so `cargo test` need not build them again.
UNTESTED = --exclude maelstrom-dpdk --exclude maelstrom-bench --exclude maelstrom-simulator
# Clippy then reuses set-up's macros and build scripts. Tests unwind, so it would else check all twice.
AS_BUILT = --release --config 'profile.release.panic="unwind"'

.NOTPARALLEL:
.PHONY: setup demo lint lint-python lint-rust test test-all test-rust test-tools fuzz wheel deb test-deb schema pipelines tofino root

setup:
	@$(AS_CALLER) scripts/setup

demo: root setup
	@$(AS_CALLER) $(BIN)/maelstrom demo $(if $(TARGET),--target $(TARGET)) $(if $(CODE),--code $(CODE))

lint: lint-python lint-rust

lint-python: setup
	$(AS_OWNER) $(BIN)/ruff check .
	$(AS_OWNER) $(BIN)/ruff format --check .
	$(AS_OWNER) $(BIN)/mypy
	$(AS_OWNER) $(BIN)/lint-imports --no-cache --no-logo

lint-rust: setup
	$(AS_OWNER) cargo fmt $(WORKSPACE) --all --check
	$(AS_OWNER) cargo fmt --manifest-path helper/fuzz/Cargo.toml --check
	$(AS_OWNER) cargo clippy $(WORKSPACE) $(CRATES) $(AS_BUILT) --locked --all-targets -- -D warnings

test-rust: setup
	$(AS_OWNER) cargo test $(WORKSPACE) $(CRATES) $(UNTESTED) --locked

test-tools:
	@$(AS_CALLER) scripts/setup --tests

fuzz: test-tools
	$(AS_OWNER) scripts/fuzz $(FUZZ)

test: CHOICE = -m "not lengthy"
test-all: MORE = fuzz
test test-all: test-tools
	$(AS_OWNER) $(BIN)/python -m compileall -q controller mininet
	scripts/side-by-side '$(MAKE) -o setup -o test-tools lint test-rust $(MORE)' \
	    '$(AS_CALLER) $(BIN)/pytest --numprocesses=4 --dist=loadfile $(CHOICE) $(if $(REQUIRE),--require $(REQUIRE))'

wheel: setup
	$(AS_OWNER) $(BIN)/hatchling build --target wheel

deb: setup
	$(AS_OWNER) scripts/build-deb

test-deb: root deb
	@$(AS_CALLER) scripts/setup --package
	$(AS_CALLER) $(BIN)/pytest deploy/debian

schema: setup
	helper/target/release/maelstrom-helper schema > controller/maelstrom/helper/schema.json

pipelines: setup
	$(AS_OWNER) $(BIN)/maelstrom compile dpdk

tofino: setup
	$(AS_OWNER) $(BIN)/maelstrom compile tofino
	$(AS_OWNER) $(BIN)/maelstrom compile tofino2
	$(AS_OWNER) cp build/tofino/p4info.txtpb build/tofino/bfrt.json targets/tofino/

root:
	@[ "$$(id -u)" = 0 ] || { \
	    echo "The lab needs root for its network namespaces. Run:"; \
	    echo "  sudo make demo$(if $(TARGET), TARGET=$(TARGET))"; exit 1; } >&2
