# shellcheck shell=bash disable=SC2154  # image/cached sets the variables.
# A kernel: the variant `guest` is a stripped ELF file, and the others are bzImages. The objects
# outlive the build, so an interrupted build continues and a changed option rebuilds only its users.

# Of two lines for one option, the later counts.
options() {
	local fragments=(common "$variant")

	[[ $variant == host || $variant == guest ]] || fragments=(common host "$variant")
	fragments=("${fragments[@]/#/$top/kernel/}")
	uncommented "${fragments[@]/%/.config}" | tac | awk -F= '!seen[$1]++' | tac
}

inputs() {
	input_deps linux
	input_tools gcc
	options | sort
}

kbuild() {
	nice make -C "$(dep linux)" O="$PWD" ARCH=x86_64 -j"$(nproc)" KBUILD_BUILD_VERSION=1 \
		KBUILD_BUILD_USER=kiln KBUILD_BUILD_HOST=kiln \
		KBUILD_BUILD_TIMESTAMP="$(date -d "@$epoch")" "$@"
}

build() {
	local objects=$cache/objects/$name

	# Objects of another source tree are of no use.
	[[ $objects/source -ef $(dep linux) ]] || rm -rf "$objects"
	mkdir -p "$objects"
	cd "$objects" || return

	kbuild tinyconfig
	options | kconfig_set
	kbuild olddefconfig
	options | kconfig_check

	if [[ $variant != guest ]]; then
		kbuild bzImage
		cp arch/x86/boot/bzImage "$out/kernel"
	else
		kbuild vmlinux
		strip -o "$out/kernel" vmlinux
	fi
	cp .config "$out/config"
	cp System.map "$out"
}
