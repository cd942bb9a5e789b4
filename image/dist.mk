# Installing, and what a release is made of.

PREFIX ?= /usr/local
# Of the shells, only bash expands the tilde in PREFIX=~/.local.
destination = $(DESTDIR)$(patsubst ~/%,$(HOME)/%,$(PREFIX))
version := $(or $(RELEASE),$(shell sed -n 's/^.define KILN_VERSION "\(.*\)"/\1/p' lib/version.h))

deb := build/dist/kiln_$(version)_amd64.deb
tarball := build/dist/kiln-$(version)-linux-amd64.tar.zst
tunnel := build/dist/kiln-tunnel-$(version).oci.tar
installed := $(image) build/bin/kiln $(deps)/copyrights.key

.PHONY: installable install uninstall packages dist
installable: $(installed)

# Under sudo, make would build everything again in root's cache.
install: $(if $(SUDO_USER),,installable)
	image/install-tree '$(destination)'

uninstall:
	cd '$(destination)' && rm -rf bin/kiln lib/kiln share/doc/kiln share/man/man1/kiln.1.gz \
		share/bash-completion/completions/kiln share/zsh/site-functions/_kiln \
		share/fish/vendor_completions.d/kiln.fish

define package
$($1): $(installed) image/make-package image/install-tree image/system.sh README.md LICENSE \
		$(wildcard docs/* examples/* examples/*/* build/templates)
	$$(call step,PACK) image/make-package $1 $$@
endef
$(foreach kind,deb tarball tunnel,$(eval $(call package,$(kind))))

packages: $(deb) $(tarball) $(tunnel)

dist: build/dist/SHA256SUMS

# The images are hard links to those of `make image`, which replaces its own by renaming.
build/dist/SHA256SUMS: $(deb) $(tarball) $(tunnel) build/SHA256SUMS
	$(call step,HASH) images=$$(cut -c 67- build/SHA256SUMS) && \
		(cd build && cp --link --force --parents $$images dist) && \
		(cd build/dist && sha256sum $(notdir $(deb) $(tarball) $(tunnel)) && cat ../SHA256SUMS) \
		>$(tmp) && $(publish)
