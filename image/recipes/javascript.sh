# shellcheck shell=bash disable=SC2154  # image/cached sets the variables.
# Node, as node/bin/node, and the packages of qemu-test/javascript/: the E2B SDK and eslint.
# Debian's Node is too old for that SDK.

here=$top/qemu-test/javascript
oldest_node=22.19
conda_node=24.16.0

own_node_will_do() {
	local version
	command -v npm >/dev/null && version=$(node --version 2>/dev/null) &&
		dpkg --compare-versions "${version#v}" ge $oldest_node
}

inputs() {
	cat "$here"/package{,-lock}.json
	if own_node_will_do; then
		node -p 'process.execPath + " " + process.version'
	fi
}

build() {
	if own_node_will_do; then
		mkdir -p "$out/node/bin"
		ln -s "$(node -p process.execPath)" "$out/node/bin/node"
	elif command -v micromamba >/dev/null; then
		micromamba create --yes --root-prefix "$PWD/mamba" --prefix "$out/node" \
			--override-channels --channel conda-forge "nodejs=$conda_node"
	else
		die "the tests need Node $oldest_node or later, with npm. Put those on PATH;" \
			"or install micromamba, with which this build fetches Node $conda_node from conda-forge."
	fi
	cp "$here"/package{,-lock}.json "$out"
	cd "$out" || return
	PATH=$out/node/bin:$PATH npm ci --include=dev --ignore-scripts --no-audit --no-fund
}
