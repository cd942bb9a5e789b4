# shellcheck shell=bash disable=SC2154  # image/cached sets the variables.
# The state as it ships. state.btrfs is a file system of the least size that holds the templates.
# state.img is a disk with that and an empty identity partition. init/disks/disk.h has the same types
# and flag, and first boot replaces every id that is given here.

templates() {
	local each
	for each in $KILN_TEMPLATES; do
		echo "$each"
		cat "$(dep "template-$each")/root.id" "$top/guest/templates/$each/template.yaml"
	done
}

inputs() {
	input_tools btrfs-progs fdisk
	templates
}

make_disk() {
	local mib=$((1 << 20)) start=17 size

	size=$((($(stat -c %s "$out/state.btrfs") + mib - 1) / mib))
	truncate -s $((start + size + 1))M "$out/state.img"
	PATH=$PATH:/usr/sbin sfdisk --no-reread --no-tell-kernel "$out/state.img" <<-EOF
		label: gpt
		label-id: 6B696C6E-5EED-4000-8000-000000000000
		start=1MiB, size=16MiB, name=kiln-identity, type=3BD77425-2E60-4A97-B966-4C69DE0362AF, \
			uuid=6B696C6E-5EED-4000-8000-000000000001
		start=${start}MiB, size=${size}MiB, name=kiln-state, type=63415040-ABF5-4867-84AE-F3856BD5B5EA, \
			uuid=6B696C6E-5EED-4000-8000-000000000002, attrs=GUID:48
	EOF
	dd if="$out/state.btrfs" of="$out/state.img" bs=1M seek=$start conv=sparse,notrunc
}

build() {
	local each

	mkdir -p root/templates
	echo 1 >root/format
	for each in $KILN_TEMPLATES; do
		install -Dm644 -t "root/templates/$each" "$(dep "template-$each")"/root.{erofs,id} \
			"$top/guest/templates/$each/template.yaml"
	done
	templates | sha256 >"$out/state.id"

	# In a user namespace our files read as root's, and so they are root's in the image.
	need_user_namespaces
	touch "$out/state.btrfs"
	unshare --map-root-user mkfs.btrfs --label kiln-state --checksum xxhash --sectorsize 4096 \
		--rootdir root --shrink "$out/state.btrfs"
	# From here on only the superblock holds the file system's id, so first boot can change it.
	btrfstune -M 6b696c6e-5eed-4000-8000-000000000002 "$out/state.btrfs"
	make_disk
}
