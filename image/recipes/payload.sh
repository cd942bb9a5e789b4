# shellcheck shell=bash disable=SC2154  # image/cached sets the variables.
# The part of the node's initramfs that kiln's own code does not change. It is most of the bytes, so
# it is compressed hard, and once.

inputs() {
	input_deps uapi udhcpc kernel-guest blank-disk roots
	input_tools zstd
	uncommented "$top/image/make-initramfs"
}

build() {
	cd "$top" || return
	image/make-initramfs payload | zstd -19 --long=25 >"$out/payload.cpio.zst"
}
