# Set-up, runs, reports and checks without Nix. Every goal does its own set-up first, and ARGS
# goes to the command that it ends with: make bench-all ARGS=--quick, make test ARGS='-k pipe'.

.PHONY: setup setup-tools setup-test setup-vm bench-all bench-peers report lint eval-nix \
	test test-slow test-nix test-vm test-kvm test-machines test-fleet test-versions
MAKEFLAGS += --no-print-directory

# Nothing is written to a read-only checkout: the virtual environment then lives in the user's
# cache, where the lab also builds its workloads on first use.
WRITABLE := $(shell test -w . && echo yes)
CACHE := $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/bytelab
VENV ?= $(if $(WRITABLE),$(CURDIR)/.venv,$(CACHE)/venv-$(firstword $(shell pwd | cksum)))
export VENV
export PATH := $(VENV)/bin:$(PATH)

FULL := $(filter --full,$(ARGS))
PYTHON := "$$VENV/bin/python"
PYTEST := $(PYTHON) -m pytest $(if $(WRITABLE),,-p no:cacheprovider)

setup-tools:
	@ci/setup/packages.sh base
	@ci/setup/venv.sh $(if $(FULL),opendal)
	@ci/setup/rust.sh
	@ci/setup/inferno.sh

setup: setup-tools
	$(if $(WRITABLE),@$(MAKE) --silent workloads$(if $(FULL),-full))

setup-test: setup
	@ci/setup/packages.sh test
	@ci/setup/venv.sh test
	@ci/setup/benchstat.sh

setup-vm: setup
	@ci/setup/packages.sh vm

bench-all: setup
	@"$$VENV/bin/bytelab" bench-all $(ARGS)

bench-peers: setup
	@$(PYTHON) benchmarks/peers.py $(ARGS)

report: setup-tools
	@$(PYTHON) ci/report.py results $(or $(ARGS),--out $(BUILD)/report)

lint: setup-tools
	@ci/setup/packages.sh lint
	@ci/setup/venv.sh lint test
	@ci/setup/linters.sh
	@ci/lint.sh $(ARGS)

test: setup-test
	$(PYTEST) --numprocesses auto --maxprocesses 8 $(ARGS)

test-slow: setup-test
	$(PYTEST) -m 'slow and not vm and not nix and not fleet' --numprocesses 2 --dist loadfile $(ARGS)

# The tests that lean on the libraries most: parsing, ELF, statistics, the command line and the report.
VERSION_TESTS := tests/frozen tests/runner/experiments/test_experiment_files.py tests/runner/symbols \
	tests/analysis/test_compare_runs.py
test-versions: setup-test
	@ci/setup/libraries.sh nixpkgs
	PYTHONPATH="$$VENV/libraries-nixpkgs" $(PYTEST) --numprocesses 2 $(or $(ARGS),$(VERSION_TESTS) tests/analysis/claims)
	@if $(PYTHON) -c 'import sys; sys.exit(sys.version_info >= (3, 12))'; then \
		ci/setup/libraries.sh lowest && PYTHONPATH="$$VENV/libraries-lowest" \
			$(PYTEST) --numprocesses 2 $(or $(ARGS),$(VERSION_TESTS)); \
	else echo "not tested: the lowest versions, which have wheels for Python 3.11 alone"; fi

test-nix: setup-test setup-vm
	@ci/setup/nix.sh
	@ci/setup/stand-in.sh
	$(PYTEST) -m nix $(ARGS)

test-vm: setup-test setup-vm
	$(PYTEST) -m vm --numprocesses 2 $(ARGS)

test-kvm: setup-test setup-vm
	@ci/setup/machines.sh
	$(PYTEST) -m kvm --numprocesses 2 --dist loadfile $(ARGS)

test-machines: setup-test setup-vm
	@ci/setup/machines.sh
	@ci/setup/aarch64.sh
	$(PYTEST) -m machines --numprocesses 2 --dist loadfile $(ARGS)

test-fleet: setup-test
	@ci/setup/packages.sh fleet
	@ci/setup/slurm.sh
	$(PYTEST) -m fleet $(ARGS)

eval-nix: setup-tools
	@ci/setup/nix.sh
	@ci/eval-nix.sh "$(NIXPKGS)"
