# `make help` lists the targets; docs/building.md explains the build.

MAKEFLAGS += --no-builtin-rules --no-print-directory
ifeq ($(MAKELEVEL),0)
MAKEFLAGS += -j$(shell nproc)
endif
SHELL := /bin/bash
.SHELLFLAGS := -o pipefail -c
.DEFAULT_GOAL := all
.PHONY: all run test test-full unit fuzz fuzz-brief qemu-test qemu-test-slow soak bench
.PHONY: qemu-test-deps bench-deps clean help FORCE

# A recipe starts with $(call step,LABEL), writes $(tmp) and ends with $(publish). So neither an
# interrupted make nor a second one in the same checkout ever sees half a file. V=1 shows commands.
step = $(if $(V),,@printf '  %-7s %s\n' $1 $(or $2,$@) &&) mkdir -p $(@D) &&
tmp = $@.$$$$
publish = mv -f $(tmp) $@

python := $(CURDIR)/build/deps/venv/bin/python
pytest = qemu-test/isolated '$(python)' -m pytest qemu-test -o cache_dir='$(CURDIR)/build/obj/pytest'

include image/deps.mk
include image/programs.mk
include image/image.mk
include image/release.mk
include image/dist.mk
include image/lint.mk
include image/client.mk
include qemu-test/rogue/rogue.mk
include image/coverage.mk

all: $(image) build/bin/kiln

# Packages come first in these two, so that sudo asks for its password before the long wait.
run:
	@image/install-packages build run
	@$(MAKE) all
	@image/first-run

# One stage at a time: the tests of the booted image should have the machine to themselves.
test:
	@image/install-packages build image run unit lint python qemu
	@$(MAKE) all
	@$(MAKE) lint
	@$(MAKE) unit
	@$(MAKE) fuzz-brief
	@$(MAKE) qemu-test

test-full: test
	@$(MAKE) qemu-test-slow

qemu-test-deps: all $(qemu_test_programs) build/test/busybox build/test/kiln.img $(deps)/venv.key \
	| $(node_modules) packages-run packages-qemu

qemu-test: qemu-test-deps
	$(pytest) -m 'not slow and not soak' $(PYTEST_ARGS)

qemu-test-slow: qemu-test-deps dist $(large_templates:%=template-%) | packages-slow packages-signing
	$(pytest) -m slow $(PYTEST_ARGS)

soak: qemu-test-deps
	$(pytest) -m soak $(PYTEST_ARGS)

bench-deps: qemu-test-deps build/bench/drive $(deps)/kernel-bench.key $(deps)/peers.key \
	template-code-interpreter-v1

bench: bench-deps
	PYTHONPATH=qemu-test qemu-test/isolated '$(python)' -m bench $(BENCH_ARGS)

clean:
	rm -rf build $(node_modules)

define help_text
make             build the dev node's image (build/image/) and the command (build/bin/kiln)
make run         build, boot a node in QEMU, and run print(1+1) in a microVM
make template-NAME
                 build a large template for `kiln template add`: $(large_templates)
                 WITH="NAME..." on any target puts them on the state disk instead
make image       the bootable images, with the metal kernel, an SBOM and SHA256SUMS, in build/
                 CONFIG=FILE adds a configuration; FIRMWARE=DIR, microcode and firmware
                 RELEASE=VERSION numbers the build; SECURE_BOOT=DIR signs it with those keys
                 one alone: image-raw, image-qcow2, image-aws, image-gcp, image-netboot, image-update
make install     the command, the dev node's image and the manual, in PREFIX ($(PREFIX))
make client      the command alone, from POSIX and its libraries, in build/client/; CC=... picks a compiler
make dist        a .deb, a tarball, an OCI image of the tunnel and the images, in build/dist/
                 the first three alone: packages
make test        build, then lint, unit, fuzz-brief and qemu-test
make test-full   test, then image and the slow tests of the booted image (qemu-test-slow)

make lint        clang-format, clang-tidy, shellcheck, ruff, mypy, eslint, tsc, and that the client keeps
                 to POSIX; FILES=... limits them
make format      rewrite C and Python in the project's layout; FILES=... limits it
make unit        the C unit tests, under ASan and UBSan
make fuzz        each fuzzer for FUZZ_SECONDS ($(FUZZ_SECONDS)), with its corpus in build/corpus/
make fuzz-brief  each fuzzer for FUZZ_RUNS ($(FUZZ_RUNS)) inputs, from a fixed seed
make qemu-test   the tests of the booted image; PYTEST_ARGS=... goes to pytest
make soak        the tests that boot many nodes, or use thousands of sandboxes
make coverage    the lines of C that the unit and booted tests run; PYTEST_ARGS=... goes to pytest
make bench       the benchmarks, beside QEMU and FIRECRACKER=PATH; BENCH_ARGS=... goes to them
make check-reproducible
                 build the host system again elsewhere, and compare; SHARE=... spares entries

make refresh     fetch the newest sources; the next build uses them, and new Debian packages
make clean       remove build/; the cache stays

unit-NAME, fuzz-NAME and fuzz-brief-NAME cover one of: $(components)
V=1 shows the commands.
endef

help:
	@:$(info $(help_text))
