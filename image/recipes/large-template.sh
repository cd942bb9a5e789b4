# shellcheck shell=bash disable=SC2154  # image/cached sets the variables.
# A large template: its packages, and over them the variant's folder `files`, which becomes root's.
. image/debian-root.sh
. image/erofs.sh

files_tar() {
	tar -c -C "$top/guest/templates/$variant/files" --sort=name --mtime="@$epoch" --numeric-owner \
		--owner=0 --group=0 --mode=u=rwX,go=rX --exclude=__pycache__ .
}

inputs() {
	erofs_inputs
	input_deps "packages-of-$variant"
	files_tar | sha256
}

build() {
	{
		cat "$(dep "packages-of-$variant")/root.tar"
		files_tar
	} | erofs_from_tar
	list_packages
}
