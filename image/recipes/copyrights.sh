# shellcheck shell=bash disable=SC2154  # image/cached sets the variables.
# What image/notices.py reads: Debian's copyright file for each source package, for gcc's run-time
# code and for each package of each template, with the template's dpkg status and licence texts.

source_names() {
	uncommented "$top/image/sources.list" | cut -d' ' -f1
}

inputs() {
	local each

	for each in $(source_names); do
		input_sources "$each"
	done
	for each in $KILN_TEMPLATES; do
		input_deps "template-$each"
	done
	input_tools gcc
}

# A package that is native to Debian has one archive, with a folder at its top.
source_copyright() {
	if grep -qx 'Format: 3.0 (native)' "$cache/sources/$1"/*.dsc; then
		tar -xOf "$cache/sources/$1"/*.tar.* --wildcards --no-wildcards-match-slash '*/debian/copyright'
	else
		tar -xOf "$cache/sources/$1"/*.debian.tar.* debian/copyright
	fi
}

template() {
	local to=$out/templates/$1 package

	mkdir -p "$to"
	fsck.erofs --extract="$1" --no-preserve "$(dep "template-$1")/root.erofs"
	[[ -f $1/var/lib/dpkg/status ]] || return 0
	# kiln's own packages are not Debian's, and hold nothing.
	dpkg-query --admindir="$1/var/lib/dpkg" \
		-Wf '${Package} ${Version} ${Architecture} ${source:Package} ${source:Version}\n' |
		grep -v '^kiln-' >"$to/packages"
	while read -r package _; do
		cp "$1/usr/share/doc/$package/copyright" "$to/$package.copyright"
	done <"$to/packages"
	cp -rLT "$1/usr/share/common-licenses" "$out/common-licenses"
}

build() {
	local each gcc

	mkdir "$out/sources"
	for each in $(source_names); do
		source_copyright "$each" >"$out/sources/$each.copyright"
	done
	# Debian does not build nghttp2's copy of llhttp, and so leaves it out.
	{
		printf '\nFiles: third-party/llhttp/*\n'
		tar -xOf "$cache"/sources/nghttp2/*.orig.tar.gz --wildcards '*/llhttp/LICENSE*'
	} >>"$out/sources/nghttp2.copyright"
	for each in $KILN_TEMPLATES; do
		template "$each"
	done
	gcc=gcc-$(gcc -dumpversion)
	dpkg-query -Wf '${source:Package} ${source:Version}\n' "$gcc" >"$out/gcc"
	cp "/usr/share/doc/$gcc/copyright" "$out/gcc.copyright"
}
