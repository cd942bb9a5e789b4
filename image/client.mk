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
client_dev := $(wildcard cli/dev/*.c)
client_lib := $(addprefix lib/,$(addsuffix .c, \
	audit/chain audit/line aws/endpoint aws/keys buf build/expand build/recipe cursor \
	denials egress/closed egress/grant egress/judge egress/path egress/preset egress/rule \
	error file ip msg/agent_msg msg/approval_msg msg/frame msg/herald_msg msg/key_msg \
	msg/secret_msg msg/store msg/wire node secret sha256 storage/disk_key storage/item \
	storage/tree_entry storage/tree_stream storage/volume text/http_text text/json_bytes \
	text/plain_text text/time_text text/url text/utf8 tls/pki tls/pki_parse tls/pki_read \
	tls/pki_revoked tls/tls tls/tls_config tls/tls_path tls/trust update/system_status \
	update/update_file update/update_signature)) \
	$(wildcard lib/config/*.c lib/policy/*.c)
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
