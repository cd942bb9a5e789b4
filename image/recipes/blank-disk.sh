# shellcheck shell=bash disable=SC2154  # image/cached sets the variables.
# The empty ext4 that each sandbox's disk starts as, and the one for volumes. The guest grows them
# while they are mounted: meta_bg allows any size without blocks set aside, and every added group gets
# as many inodes as the first.

inputs() {
	input_tools e2fsprogs gzip
}

# usage: format FILE SIZE UUID OWNER [OPTION...]
format() {
	local features=sparse_super,large_file,huge_file,filetype,dir_index,dir_nlink,ext_attr

	features+=,extent,flex_bg,extra_isize,meta_bg,metadata_csum
	mke2fs -t ext4 -T default -O "none,$features" -I 256 -m 0 -U "$3" \
		-E "hash_seed=$3,root_owner=$4:$4,lazy_itable_init=0" "${@:5}" "$1" "$2"
}

build() {
	local uuid=6b696c6e-0000-4000-8000-00000000000

	# This machine's defaults stay out of it.
	printf '[fs_types]\next4 = {\nblocksize = 4096\n}\n' >mke2fs.conf
	export MKE2FS_CONFIG=mke2fs.conf E2FSPROGS_FAKE_TIME=$epoch
	format "$out/blank.ext4" 4M ${uuid}1 0 -N 8192

	# VOLUME_BYTES_MIN and VOLUME_OWNER, of lib/storage/volume.h. Only zeros follow the journal's first block.
	format volume 128M ${uuid}2 1000 -N 16384 -J size=16,location=5M
	debugfs -w -R 'rmdir lost+found' volume
	cmp -n $((122 << 20)) -i 6M:0 volume /dev/zero
	head -c 6M volume | gzip -9n >"$out/blank-volume.gz"
}
