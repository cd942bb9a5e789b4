# shellcheck shell=bash disable=SC2154  # image/cached sets the variables.
# The libraries, as static archives. The variant `musl` ships. The variant `test` is for unit tests
# and fuzzers: clang and glibc, with ASan wherever a library works on memory that we hand it, and
# with coverage in the parsers.
#
# There is one target system, so the sources are compiled directly, with no configure step.

inputs() {
	input_sources jansson libseccomp libuv1 libyaml mbedtls nghttp2 utf8proc zlib
	cat "$top"/image/mbedtls/*
	if [[ $variant == musl ]]; then
		input_deps musl
	else
		input_sources cmocka
		input_deps uapi
		input_tools clang-19 libc6-dev
	fi
}

# usage: archive NAME FLAG... -- SOURCE...
archive() {
	local library=$1 flags=()

	shift
	while [[ $1 != -- ]]; do
		flags+=("$1")
		shift
	done
	shift
	echo "compiling lib$library.a"
	printf '%s\n' "$@" | xargs -P"$(nproc)" -I{} "${cc[@]}" "${flags[@]}" -c {} -o {}.o
	ar rcsD "$out/lib/lib$library.a" "${@/%/.o}"
}

build_seccomp() {
	unpack libseccomp
	cp libseccomp/include/*.h "$out/include"
	echo '#define HAVE_LINUX_SECCOMP_H 1' >libseccomp/src/configure.h
	rm libseccomp/src/arch-syscall-dump.c
	archive seccomp -Ilibseccomp/src -- libseccomp/src/*.c
}

# mbedtls 3.6.6 offers RSA-PSS, as TLS 1.3 requires, and then refuses a TLS 1.2 server that takes it
# up, as OpenSSL's do (RFC 8446, section 4.2.3). It still checks that it made the offer.
mend_tls12_client() {
	local file=mbedtls/library/ssl_tls12_client.c

	sed -i 's|if (\(!mbedtls_ssl_sig_alg_is_supported(ssl, sig_alg)\)) {|if (*pk_alg != MBEDTLS_PK_RSASSA_PSS \&\& \1) { /* kiln */|' $file
	[[ $(grep -c '/\* kiln \*/' $file) == 1 ]] || die "$file has changed; adapt mend_tls12_client"
}

build_mbedtls() {
	unpack mbedtls
	mend_tls12_client
	cp -r mbedtls/include/{mbedtls,psa} "$out/include"
	cat "$top/image/mbedtls/config.h" >>"$out/include/mbedtls/mbedtls_config.h"
	cp "$top/image/mbedtls/getrandom.c" mbedtls/library
	archive mbedtls -Imbedtls/library -- mbedtls/library/*.c
}

build_jansson() {
	unpack jansson
	cp jansson/src/jansson.h "$out/include"
	sed 's/@json_inline@/inline/; s/@json_have_[a-z_]*@/1/' jansson/src/jansson_config.h.in \
		>"$out/include/jansson_config.h"
	touch jansson/src/jansson_private_config.h
	archive jansson "${parser[@]}" -DUSE_URANDOM -DHAVE_{ATOMIC_BUILTINS,SCHED_YIELD} \
		-DHAVE_{OPEN,READ,CLOSE,GETPID,GETTIMEOFDAY} \
		-DHAVE_{ENDIAN,FCNTL,SCHED,STDINT,SYS_STAT,SYS_TIME,SYS_TYPES,UNISTD}_H -- jansson/src/*.c
}

build_yaml() {
	local major minor patch

	unpack libyaml
	cp libyaml/include/yaml.h "$out/include"
	IFS=' .-' read -r _ major minor patch _ < <(input_sources libyaml)
	archive yaml "${parser[@]}" -DYAML_VERSION_{MAJOR="$major",MINOR="$minor",PATCH="$patch"} \
		-DYAML_VERSION_STRING="\"$major.$minor.$patch\"" -- libyaml/src/*.c
}

build_uv() {
	unpack libuv1
	cp -r libuv1/include/* "$out/include"
	archive uv "${checked[@]}" -fno-strict-aliasing -Ilibuv1/src -- libuv1/src/*.c \
		libuv1/src/unix/{async,core,dl,fs,getaddrinfo,getnameinfo,linux,loop,loop-watcher}.c \
		libuv1/src/unix/{pipe,poll,process,procfs-exepath,proctitle,signal,stream,tcp}.c \
		libuv1/src/unix/{random-{devurandom,getrandom,sysctl-linux},thread,tty,udp}.c
}

build_llhttp() {
	unpack nghttp2
	cp nghttp2/third-party/llhttp/include/llhttp.h "$out/include"
	archive llhttp "${parser[@]}" -- nghttp2/third-party/llhttp/src/*.c
}

build_utf8proc() {
	unpack utf8proc
	cp utf8proc/utf8proc.h "$out/include"
	archive utf8proc "${parser[@]}" -- utf8proc/utf8proc.c
}

build_z() {
	unpack zlib
	cp zlib/{zconf,zlib}.h "$out/include"
	archive z "${parser[@]}" -- zlib/{adler32,crc32,deflate,inffast,inflate,inftrees,trees,zutil}.c
}

build_cmocka() {
	unpack cmocka
	cp cmocka/include/cmocka.h "$out/include"
	archive cmocka -Icmocka/include -DHAVE_{INTTYPES,MALLOC,SIGNAL,STRINGS}_H \
		-DHAVE_{CLOCK_REALTIME,GCC_THREAD_LOCAL_STORAGE,SIGLONGJMP,STRSIGNAL,STRUCT_TIMESPEC} \
		-- cmocka/src/cmocka.c
}

build() {
	local cc checked=() parser=() library

	mkdir "$out/include" "$out/lib"
	if [[ $variant == musl ]]; then
		cc=("$(dep musl)/bin/cc" -O2 -ffunction-sections -fdata-sections
			-fstack-protector-strong -fstack-clash-protection)
	else
		cc=(clang-19 -O1 -gline-tables-only -fno-omit-frame-pointer -isystem "$(dep uapi)/include")
		checked=(-fsanitize=address)
		parser=("${checked[@]}" -fsanitize=fuzzer-no-link)
	fi
	cc+=(-fPIE -D_GNU_SOURCE -I"$out/include")

	for library in seccomp mbedtls jansson yaml uv llhttp utf8proc z; do
		"build_$library"
	done
	[[ $variant == musl ]] || build_cmocka
}
