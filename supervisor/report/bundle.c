#include "supervisor/report/bundle.h"

#include <fcntl.h>
#include <glob.h>
#include <limits.h>
#include <stdio.h>

#include "lib/file.h"
#include "lib/msg/report.h"
#include "lib/storage/log_files.h"
#include "lib/text/plain_text.h"
#include "lib/text/scan.h"
#include "lib/version.h"
#include "supervisor/report/digest.h"
#include "supervisor/report/logs.h"

/* /proc/interrupts, with a thousand CPUs and some thousands of queues. */
#define SOURCE_MAX (48 * MIB)
#define TEXT_LINE_SIZE (4 * KIB)
#define VALUE_MAX (128 * KIB)
#define CUT_NOTE "(the rest is cut, to keep the bundle within its size)\n"

/* Of each directory that the pattern matches, the files that the words match. */
struct source {
	const char *file;
	const char *directories;
	const char *words;
};

/* Rows of one file are next to each other. No row names a serial number or a machine's UUID. */
static const struct source sources[] = {
	{ "machine.txt", "class/dmi/id",
	  "sys_vendor product_name product_version product_family board_vendor board_name "
	  "board_version chassis_type bios_vendor bios_version bios_date bios_release" },
	{ "machine.txt", "class/watchdog/*", "identity state timeout bootstatus" },
	{ "machine.txt", "class/tty/console", "active" },
	{ "machine.txt", "class/iommu/*", "device" },
	{ "cpu.txt", "devices/system/cpu",
	  "online offline smt/control smt/active microcode/version vulnerabilities/*" },
	{ "cpu.txt", "devices/system/node/node*", "cpulist" },
	{ "clock.txt", "devices/system/clocksource/clocksource0",
	  "current_clocksource available_clocksource" },
	{ "kvm.txt", "module/kvm*", "parameters/*" },
	{ "pci.txt", "bus/pci/devices/*",
	  "vendor device subsystem_vendor subsystem_device class revision numa_node driver" },
	{ "block.txt", "block/*",
	  "size ro removable queue/logical_block_size queue/rotational queue/write_cache "
	  "device/vendor device/model device/rev device/firmware_rev device/state device/driver "
	  "*/partition */start */size" },
	{ "btrfs.txt", "btrfs/*-*",
	  "label checksum generation exclusive_operation devices/* devinfo/*/missing "
	  "devinfo/*/writeable devinfo/*/error_stats allocation/*/total_bytes "
	  "allocation/*/bytes_used allocation/*/*/total_bytes" },
	{ "network.txt", "class/net/*",
	  "address operstate carrier carrier_changes speed duplex mtu master device/driver "
	  "statistics/?x_bytes statistics/?x_packets statistics/*_errors statistics/?x_dropped" },
	{ "routes.txt", "net", "route ipv6_route if_inet6 fib_trie" },
	{ "bonding.txt", "net", "bonding/*" },
	{ "protocols.txt", "net", "snmp snmp6 netstat sockstat" },
	{ "cgroups.txt", "cgroup/node/*", "memory.current memory.peak memory.max memory.events" },
	/* The pool as a whole: a slot's own figures are its tenant's. */
	{ "cgroups.txt", "cgroup/pool", "memory.current memory.peak memory.events" },
};

struct bundle {
	json_t *files;
	size_t room;
	bool failed;
};

static void add_file(struct bundle *b, const char *name, struct span text)
{
	b->failed |= json_object_set_new(b->files, name, json_from_lossy(text)) < 0;
}

/* As plain text, line by line, and within the bounds. */
static void add_bounded(struct bundle *b, const char *name, struct span text, bool cut)
{
	cleanup_buf struct buf plain = BUF_INIT(MIN(BUNDLE_FILE_MAX, b->room));
	char line[TEXT_LINE_SIZE];
	int r = 0;

	for (struct cursor rest = cursor_of(text); r == 0 && rest.left > 0;) {
		size_t len = plain_text(line, sizeof(line), cursor_until(&rest, '\n'));

		line[len++] = '\n';
		r = buf_put(&plain, line, len);
	}
	b->room -= plain.len;
	plain.max += strlen(CUT_NOTE);
	if (r < 0 || cut)
		buf_put(&plain, CUT_NOTE, strlen(CUT_NOTE));
	add_file(b, name, buf_span(&plain));
}

static int put_text(struct buf *out, const char *text)
{
	return buf_put(out, text, strlen(text));
}

/* A link's value is the name that it leads to, as with a device's driver. */
static int read_value(const char *path, struct buf *value)
{
	char target[PATH_MAX];
	ssize_t len = readlink(path, target, sizeof(target) - 1);

	if (len < 0)
		return file_read(AT_FDCWD, path, value);
	target[len] = '\0';
	return put_text(value, strrchr(target, '/') ? strrchr(target, '/') + 1 : target);
}

/* One that cannot be read is left out: a link that is down has no speed, for one. */
static int put_value(struct buf *out, const char *path, const char *name)
{
	cleanup_buf struct buf value = BUF_INIT(VALUE_MAX);
	int r = read_value(path, &value);
	bool cut = r == -EMSGSIZE;

	while (value.len > 0 && value.data[value.len - 1] == '\n')
		value.len--;
	if ((r < 0 && !cut) || value.len == 0)
		return 0;
	r = put_text(out, name);
	r = r ?: put_text(out, memchr(value.data, '\n', value.len) ? ":\n" : ": ");
	r = r ?: buf_put(out, value.data, value.len);
	return r ?: put_text(out, cut ? "\n" CUT_NOTE : "\n");
}

static int put_directory(struct buf *out, const char *directory, const char *words)
{
	char pattern[PATH_MAX];
	int r = put_text(out, out->len > 0 ? "\n[" : "[");

	r = r ?: put_text(out, directory);
	r = r ?: put_text(out, "]\n");
	for (size_t len; r == 0 && (len = strcspn(words, " ")) > 0; words += len + !!words[len]) {
		glob_t found;

		snprintf(pattern, sizeof(pattern), "%s/%.*s", directory, (int)len, words);
		if (glob(pattern, 0, NULL, &found) != 0)
			continue;
		for (size_t i = 0; r == 0 && i < found.gl_pathc; i++)
			if (strlen(found.gl_pathv[i]) > strlen(directory))
				r = put_value(out, found.gl_pathv[i],
					      found.gl_pathv[i] + strlen(directory) + 1);
		globfree(&found);
	}
	return r;
}

static int put_source(struct buf *out, const struct source *source)
{
	char pattern[PATH_MAX];
	glob_t found;
	int r = 0;

	snprintf(pattern, sizeof(pattern), "%s/", source->directories);
	if (glob(pattern, 0, NULL, &found) != 0)
		return 0;
	for (size_t i = 0; r == 0 && i < found.gl_pathc; i++) {
		*strrchr(found.gl_pathv[i], '/') = '\0';
		r = put_directory(out, found.gl_pathv[i], source->words);
	}
	globfree(&found);
	return r;
}

static void add_sources(struct bundle *b)
{
	for (size_t i = 0; i < ARRAY_LEN(sources);) {
		cleanup_buf struct buf text = BUF_INIT(BUNDLE_FILE_MAX);
		const char *name = sources[i].file;
		int r = 0;

		for (; i < ARRAY_LEN(sources) && strcmp(sources[i].file, name) == 0; i++)
			r = r ?: put_source(&text, &sources[i]);
		add_bounded(b, name, buf_span(&text), r < 0);
	}
}

static void add_proc_file(struct bundle *b, const char *source, int fd)
{
	cleanup_buf struct buf text = BUF_INIT(SOURCE_MAX);
	cleanup_buf struct buf digest = BUF_INIT(BUNDLE_FILE_MAX);
	bool cut = read_all(fd, &text) < 0;
	char name[32];

	if (strcmp(source, "cpuinfo") == 0)
		cut |= digest_cpuinfo(buf_span(&text), &digest) < 0;
	else if (strcmp(source, "interrupts") == 0)
		cut |= digest_interrupts(buf_span(&text), &digest) < 0;
	snprintf(name, sizeof(name), "%s.txt", source);
	add_bounded(b, name, buf_span(digest.len > 0 ? &digest : &text), cut);
}

static void add_log(struct bundle *b, const char *name, bool previous)
{
	cleanup_buf struct buf text = BUF_INIT(LOG_BYTES_MAX + 4 * KIB);
	struct error err;

	if (logs_whole(previous, &text, &err) < 0) {
		text.max += sizeof(err.text) + 1;
		put_text(&text, err.text);
		put_text(&text, "\n");
	}
	add_file(b, name, buf_span(&text));
}

json_t *bundle_make(int first_proc_fd)
{
	static const char *const proc_files[] = { REPORT_PROC_FILES };
	cleanup_json json_t *files = json_object();
	struct bundle b = { .files = files, .room = BUNDLE_FILES_MAX };

	add_file(&b, "kiln.txt", span_text("kiln " KILN_VERSION "\n"));
	add_log(&b, "log.txt", false);
	add_log(&b, "previous-log.txt", true);
	for (size_t i = 0; i < ARRAY_LEN(proc_files); i++)
		add_proc_file(&b, proc_files[i], first_proc_fd + (int)i);
	add_sources(&b);
	return b.failed ? NULL : json_pack("{s:O}", "files", files);
}
