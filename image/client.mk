# `make client`: the `kiln` command alone, from POSIX and its libraries (docs/installing.md).
# It needs nothing of the Makefile, so on another system it is `make -f image/client.mk`.

.PHONY: client lint-client
CLIENT_BUILD ?= build/client
client: $(CLIENT_BUILD)/kiln

# In the Makefile, unless CC names another compiler, it takes the ones that the node's programs get.
ifeq ($(if $(musl_cc),$(origin CC)),default)
client_cc := $(musl_cc) -isystem $(deps)/libs-musl/include
CLIENT_LIBS ?= -static -L$(deps)/libs-musl/lib $(filter-out -lseccomp,$(libs))
client_deps := $(deps)/libs-musl.key
client_has_dev := yes
else
client_cc := $(CC)
CLIENT_LIBS ?= -lmbedtls -lmbedx509 -lmbedcrypto -ljansson -lyaml -luv -lllhttp -lutf8proc -lpthread
client_has_dev := $(shell $(CC) -dumpmachine | grep '^x86_64-.*linux')
endif
CFLAGS ?= -O2

# `kiln dev` runs QEMU and Linux images. Only these files of the command may use Linux's own calls.
client_dev := $(wildcard cli/cmd_dev_*.c) $(addprefix cli/,dev_doctor.c dev_image.c dev_state.c \
	dev_wait.c qemu.c)
client_lib := $(addprefix lib/,$(addsuffix .c,agent_msg approval_msg audit/chain audit/line \
	aws/endpoint aws/keys buf build/expand build/recipe cursor denials disk_key egress/closed \
	egress/grant egress/judge egress/path egress/preset egress/rule error file frame herald_msg \
	http_text ip item json_bytes key_msg node pki pki_parse pki_read pki_revoked plain_text secret \
	secret_msg sha256 store system_status time_text tls tls_config tls_path tree_entry tree_stream \
	trust update_file update_signature url utf8 volume wire)) $(wildcard lib/config/*.c lib/policy/*.c)
client_posix := $(filter-out $(client_dev),$(wildcard cli/*.c cli/*/*.c)) $(client_lib)
client_sources := $(client_posix) image/client/no_web.c \
	$(if $(client_has_dev),$(client_dev),image/client/no_dev.c)
client_objects := $(client_sources:%.c=$(CLIENT_BUILD)/%.o)

$(CLIENT_BUILD)/kiln: $(client_objects)
	@echo '  LINK    $@$(if $(client_has_dev),, (without `kiln dev`, which needs x86-64 Linux))'
	@$(client_cc) $(CFLAGS) $(LDFLAGS) -o $@ $^ $(CLIENT_LIBS)

$(client_objects): $(CLIENT_BUILD)/%.o: %.c $(client_deps)
	@echo '  CC      $<' && mkdir -p $(@D)
	@$(client_cc) -std=gnu17 -D_GNU_SOURCE -I. -include cli/portable.h -Wall $(client_assets) \
		$(CPPFLAGS) $(CFLAGS) -MMD -MP -c $< -o $@

# The console's terminal comes from a Debian package. Without those files it is left out.
XTERM ?= build/deps/xterm
client_xterm := $(addprefix $(CLIENT_BUILD)/xterm/,xterm.js xterm-addon-fit.js xterm.css copyright)
$(CLIENT_BUILD)/cli/web/assets.o: client_assets := '-DXTERM="$(CLIENT_BUILD)/xterm/"'
$(CLIENT_BUILD)/cli/web/assets.o: $(wildcard cli/web/*) $(client_xterm)
$(client_xterm): $(if $(client_deps),$(deps)/xterm.key) $(wildcard $(XTERM)/*)
	@mkdir -p $(@D) && if [ -e '$(XTERM)/$(@F)' ]; then cat '$(XTERM)/$(@F)'; else \
		echo 'there is no $(XTERM)/$(@F), so the console will lack its terminal' >&2; fi >$@

-include $(wildcard $(client_objects:.o=.d))

ifdef musl_cc
lint: $(if $(filter cli/% lib/% image/client%,$(lint_files)),lint-client)
lint-client: $(call objects,musl,$(client_posix) image/client/no_dev.c image/client/no_web.c)
	$(call step,LINT,'POSIX of the client') image/client/check $(deps) $^
endif
