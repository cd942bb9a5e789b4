# shellcheck shell=bash disable=SC2154  # image/cached sets the variables.
# The base template: Debian with Python, Node and the usual tools.
. image/debian-root.sh
. image/erofs.sh

inputs() {
	erofs_inputs
	root_inputs
}

build() {
	# shellcheck disable=SC2119  # It needs no further packages.
	root_tar | erofs_from_tar
	list_packages
}
