# shellcheck shell=bash disable=SC2154  # image/cached sets the variables.
# The slow half of a large template: all that base has, and the variant's own packages.
. image/debian-root.sh

packages() {
	uncommented "$top/guest/templates/$variant/packages.list" | xargs
}

inputs() {
	root_inputs
	packages
}

build() {
	root_tar "$(packages)" >"$out/root.tar"
}
