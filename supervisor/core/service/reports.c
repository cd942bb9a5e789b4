#include "supervisor/core/service/reports.h"

#include <fcntl.h>
#include <stdio.h>

#include "lib/log.h"
#include "lib/msg/report.h"
#include "supervisor/core/jail/cgroup.h"
#include "supervisor/core/service/console.h"

/* Counted apart, so that bundles that hang on a bad disk leave the log to be read. */
#define LOGS_AT_ONCE 8
#define BUNDLES_AT_ONCE 2
#define REPORTS_MEMORY_BYTES (256 * MIB)

static struct child logs[LOGS_AT_ONCE], bundles[BUNDLES_AT_ONCE];

/* Not /sys/firmware, where fw_cfg is. */
static const struct jail_bind machine_binds[] = {
	{ "/sys/block", "/block", false },	{ "/sys/bus", "/bus", false },
	{ "/sys/class", "/class", false },	{ "/sys/devices", "/devices", false },
	{ "/sys/module", "/module", false },	{ "/sys/fs/btrfs", "/btrfs", false },
	{ "/sys/fs/cgroup", "/cgroup", false }, { "/proc/1/net", "/net", false },
};

static int open_proc_files(struct jail *jail, struct error *err)
{
	static const char *const names[] = { REPORT_PROC_FILES };
	char path[32];

	_Static_assert(REPORT_FD_FIRST + ARRAY_LEN(names) <= JAIL_FDS, "too many files");
	for (size_t i = 0; i < ARRAY_LEN(names); i++) {
		snprintf(path, sizeof(path), "/proc/%s", names[i]);
		jail->fds[REPORT_FD_FIRST + i] = open(path, O_RDONLY | O_CLOEXEC);
		if (jail->fds[REPORT_FD_FIRST + i] < 0)
			return fail(err, -errno, "open %s: %m", path);
	}
	return 0;
}

static void on_exit_of(struct child *child, int status)
{
	(void)child;
	if (status != 0)
		log_line("a report %s", child_fate(status));
}

static int start(struct child *child, bool bundle, int stream, struct error *err)
{
	const char *const argv[] = { "/sbin/kiln-report", bundle ? "support" : "logs", NULL };
	struct jail_bind binds[ARRAY_LEN(machine_binds) + 3] = {
		{ MEMORY_LOG_DIR, "/" REPORT_LOG, false },
	};
	cleanup_close int cgroup = cgroup_open("node/reports", err);
	struct jail jail = jail_for(argv, USER_REPORT, cgroup);
	size_t count = 1;

	if (cgroup < 0)
		return cgroup;
	if (console_keeps_logs())
		binds[count++] = (struct jail_bind){ STATE_LOG_DIR, "/" REPORT_KEPT_LOGS, false };
	if (bundle) {
		memcpy(binds + count, machine_binds, sizeof(machine_binds));
		jail.open_files = open_proc_files;
	}
	jail.binds = binds;
	jail.memory_bytes = REPORTS_MEMORY_BYTES;
	jail.tasks = LOGS_AT_ONCE + BUNDLES_AT_ONCE;
	jail.fds[STDIN_FILENO] = stream;
	jail.fds[STDERR_FILENO] = STDERR_FILENO;

	int pid = jail_start(&jail, err);

	if (pid > 0)
		child_adopt(child, pid, on_exit_of);
	return MIN(pid, 0);
}

void reports_start(enum admin_action action, int stream)
{
	bool bundle = action == ADMIN_SUPPORT;
	struct child *children = bundle ? bundles : logs;
	size_t max = bundle ? ARRAY_LEN(bundles) : ARRAY_LEN(logs), at = 0;
	struct error err;

	while (at < max && children[at].pid)
		at++;
	if (at == max)
		fail(&err, 0,
		     "the node serves at most %zu such requests at once; try again shortly", max);
	if (at == max || start(&children[at], bundle, stream, &err) < 0)
		admin_reply_send(stream, ADMIN_UNAVAILABLE, span_text(err.text));
}
