# kiln's own C code: the programs, their unit tests and their fuzzers.

# A component is a folder of tests/ and the folders of the code that it tests.
components := lib core console disks net lease fetch settings store depot keeper report update broker \
	gateway vmm egress sts build agent cli
with_subfolders = $1 $(patsubst %/,%,$(wildcard $1/*/))
dirs.lib := $(call with_subfolders,lib)
dirs.core := init $(call with_subfolders,supervisor/core)
dirs.settings := init/settings
dirs.console := init/console
dirs.disks := init/disks
dirs.net := init/net
dirs.lease := init/lease
dirs.fetch := init/fetch
dirs.keeper := supervisor/keeper
dirs.report := supervisor/report
dirs.update := supervisor/update
dirs.store := supervisor/store
dirs.depot := supervisor/depot
dirs.broker := $(call with_subfolders,supervisor/broker)
dirs.gateway := $(call with_subfolders,supervisor/gateway)
dirs.vmm := $(call with_subfolders,supervisor/vmm)
dirs.egress := supervisor/egress
dirs.agent := $(call with_subfolders,guest/agent)
dirs.sts := supervisor/sts
dirs.build := supervisor/build
dirs.cli := $(call with_subfolders,cli)

# The most trusted programs get no TLS, HTTP, JSON or YAML: using any fails the link.
libs := -lseccomp -lmbedtls -ljansson -lyaml -luv -lllhttp -lutf8proc -lz
libs.core := -lseccomp
libs.vmm := -lseccomp
libs.agent := -lseccomp
libs.depot := -lseccomp -lz
libs.disks := -lseccomp -lfdisk -lblkid -luuid -lyaml -lmbedtls

language := -std=gnu17 -D_GNU_SOURCE -I.
warnings := -Wall -Wextra -Werror

musl_cc := $(deps)/musl/bin/cc
musl_cflags := $(language) $(warnings) -isystem $(deps)/libs-musl/include \
	-isystem $(deps)/blockdev-musl/include -O2 -g -fPIE \
	-ffunction-sections -fdata-sections -fstack-protector-strong -fstack-clash-protection \
	'-ffile-prefix-map=$(CURDIR)=.'
musl_ldflags := -static-pie -Wl,--gc-sections,-z,relro,-z,now,-z,noexecstack \
	-L$(deps)/libs-musl/lib -L$(deps)/blockdev-musl/lib

# Unit tests and fuzzers share their objects.
test_cc := clang-19
test_includes := -isystem $(deps)/libs-test/include -isystem $(deps)/blockdev-test/include \
	-isystem $(deps)/uapi/include
sanitizers := -fsanitize=address,undefined -fno-sanitize-recover=all
test_cflags := $(language) $(warnings) $(test_includes) -O1 -g -fno-omit-frame-pointer \
	$(sanitizers) -fsanitize=fuzzer-no-link
test_libs := -L$(deps)/libs-test/lib -L$(deps)/blockdev-test/lib $(libs.disks) $(libs) -lcmocka -lm
# See tests/support/faults.h.
test_ldflags := -Wl,-T,tests/support/faults.ld \
	$(shell awk -F '[(,)]' '/^WRAP/ { print "-Wl,--wrap=" $$2 }' tests/support/faults.c)

FUZZ_SECONDS ?= 60
FUZZ_RUNS ?= 5000
export UBSAN_OPTIONS ?= print_stacktrace=1

sources = $(sort $(wildcard $(dirs.$1:%=%/*.c)))
program = build/bin/$(if $(filter cli,$1),kiln,kiln-$1)
objects = $(patsubst %.c,build/obj/$1/%.o,$2)
test_helpers = $(filter-out %_test.c %_fuzz.c,$(wildcard tests/$1/*.c tests/support/*.c))
test_programs = $(patsubst %.c,build/%,$(wildcard tests/$1/*_$2.c))
inputs = $(filter %.o,$^) $(filter %.a,$^)

compile = $(call step,CC,$<) $1 -MMD -MP -MT $@ -MF $(tmp).d -c $< -o $(tmp) && \
	mv $(tmp).d $(@:.o=.d) && $(publish)

build/obj/musl/%.o: %.c $(deps)/libs-musl.key $(deps)/blockdev-musl.key image/programs.mk
	$(call compile,$(musl_cc) $(musl_cflags))

build/obj/test/%.o: %.c $(deps)/libs-test.key $(deps)/blockdev-test.key image/programs.mk
	$(call compile,$(test_cc) $(test_cflags))

# kiln-build carries these.
$(foreach kind,musl test,build/obj/$(kind)/supervisor/build/program.o): $(wildcard guest/builder/*.py)

# And kiln these.
$(foreach kind,musl test cover-musl cover-test,build/obj/$(kind)/cli/web/assets.o): $(wildcard cli/web/*) $(deps)/xterm.key

build/obj/%.a:
	$(call step,AR) ar qcsD $(tmp) $(filter %.o,$^) && $(publish)

# Archives and programs depend on their folders too, whose times change when a file is removed.
build/obj/musl/lib.a: $(call objects,musl,$(call sources,lib)) $(dirs.lib)

define program_rules
$(call program,$1): $(call objects,musl,$(call sources,$1)) $(wildcard $(dirs.$1)) \
		build/obj/musl/lib.a
	$$(call step,LINK) $(musl_cc) $(musl_ldflags) -o $$(tmp) $$(inputs) \
		$(or $(libs.$1),$(libs)) && $$(publish)
endef

define test_rules
build/obj/test/$1.a: $(call objects,test,$(filter-out %/main.c,$(call sources,$1))) \
	$(wildcard $(dirs.$1))

$(call test_programs,$1,test) $(call test_programs,$1,fuzz): build/%: build/obj/test/%.o \
		$(call objects,test,$(call test_helpers,$1)) build/obj/test/$1.a build/obj/test/lib.a
	$$(call step,LINK) $(test_cc) $(sanitizers) $$(if $$(filter %_fuzz,$$@),-fsanitize=fuzzer) \
		$(test_ldflags) -o $$(tmp) $$(inputs) $(test_libs) && $$(publish)

.PHONY: unit-$1 fuzz-$1 fuzz-brief-$1
unit: unit-$1
fuzz: fuzz-$1
fuzz-brief: fuzz-brief-$1
unit-$1: $(addsuffix .unit,$(call test_programs,$1,test))
fuzz-$1: $(addsuffix .fuzz,$(call test_programs,$1,fuzz))
fuzz-brief-$1: $(addsuffix .fuzz-brief,$(call test_programs,$1,fuzz))
endef

$(foreach name,$(filter-out lib,$(components)),$(eval $(call program_rules,$(name))))
$(foreach name,$(components),$(eval $(call test_rules,$(name))))

# Helper programs that the tests of the booted image put into a node or a sandbox.
qemu_test_programs := $(patsubst qemu-test/programs/%.c,build/test/%,\
	$(wildcard qemu-test/programs/*.c))
$(qemu_test_programs): build/test/%: build/obj/musl/qemu-test/programs/%.o build/obj/musl/lib.a
	$(call step,LINK) $(musl_cc) $(musl_ldflags) -o $(tmp) $(inputs) $(libs) && $(publish)

build/test/jailed: $(call objects,musl,$(call sources,vmm))

build/bench/drive: $(call objects,musl,$(wildcard qemu-test/drive/*.c)) build/obj/musl/lib.a
	$(call step,LINK) $(musl_cc) $(musl_ldflags) -o $(tmp) $(inputs) && $(publish)

# Runs $1 with its output in a log, which is shown if it fails, and prints the line that $2 matches.
logged = @if $1 >$<.log 2>&1; then printf '  %-7s %s: %s\n' PASS $(<:build/%=%) \
	"$$(grep -aoE '$2' $<.log | paste -sd ' ')"; \
	else tail -n 200 $<.log; printf '  %-7s %s\n' FAIL "$< (log: $<.log)"; exit 1; fi

fuzz_flags = -timeout=20 -artifact_prefix=$<.

build/tests/%.unit: build/tests/% FORCE
	$(call logged,timeout -v 300 $<,[0-9]+ test\(s\) run)

# The manual's examples are seeds for every fuzzer.
build/corpus/seeds: $(wildcard docs/*.md)
	$(call step,SEEDS) mkdir -p $@ && touch $@ && awk '/^```/ { close(out); out = "" } \
		out { print >out } /^```(yaml|json|dockerfile)/ { out = "$@/" ++count }' $^

# Left to itself, a slow fuzzer would try nothing longer than a few bytes for minutes.
build/tests/%.fuzz: build/tests/% build/corpus/seeds FORCE
	@mkdir -p build/corpus/$*
	$(call logged,$< $(fuzz_flags) -max_total_time=$(FUZZ_SECONDS) -len_control=0 \
		build/corpus/$* build/corpus/seeds,^Done .*)

build/tests/%.fuzz-brief: build/tests/% FORCE
	$(call logged,$< $(fuzz_flags) -seed=1 -runs=$(FUZZ_RUNS),^Done .*)

-include $(shell find build/obj -name '*.d' 2>/dev/null)
