# shellcheck shell=bash disable=SC2154  # image/cached sets the variables.
# A disk for the benchmark's node, with Debian's QEMU and perf. It never ships.
. image/debian.sh
. image/erofs.sh

inputs() {
	debian_inputs
	erofs_inputs
}

build() {
	# shellcheck disable=SC2016  # mmdebstrap's shell expands it.
	debian_tar --variant=extract --include=base-files,coreutils,dash,linux-perf,qemu-system-x86 \
		--extract-hook='mkdir -p "$1/mnt"' | erofs_from_tar
}
