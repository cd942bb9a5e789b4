# shellcheck shell=bash disable=SC2154  # image/cached sets the variables.
# For template recipes: turns a tar archive into a template's root.

erofs_inputs() {
	input_tools erofs-utils
	uncommented "$top/image/erofs.sh"
}

# Reads one or more archives from standard input, and writes $out/root.erofs and $out/root.id.
# The guest maps the image with DAX, which rules out compression and inline data, and needs a
# multiple of 2 MiB. Every file gets the time $epoch.
erofs_from_tar() {
	mkdir unpacked
	# fakeroot remembers owners and setuid bits from tar to mkfs.
	# shellcheck disable=SC2016  # The inner shell expands them.
	fakeroot sh -ec '
		tar -x --ignore-zeros --keep-directory-symlink --numeric-owner --same-owner \
			--same-permissions --exclude="./dev/*" -C unpacked
		mkfs.erofs --quiet -x-1 -Enoinline_data -T"$1" -U"$2" "$3" unpacked
	' - "$epoch" 6b696c6e-0000-4000-8000-000000000002 "$out/root.erofs"
	truncate --size %2M "$out/root.erofs"
	sha256 <"$out/root.erofs" >"$out/root.id"
}
