/*
 * How core runs "kiln-report logs" and "kiln-report support". Standard input is the stream of
 * lib/msg/admin.h. Its root holds these, read-only:
 *
 *   REPORT_LOG       this boot's log (lib/storage/log_files.h)
 *   REPORT_KEPT_LOGS the state disk's logs, if that is mounted
 *
 * and for a support bundle also block, bus, class, devices and module, as they are under /sys, with
 * btrfs and cgroup from /sys/fs, and net, which is the node's /proc/net.
 */
#pragma once

#define REPORT_LOG "log"
#define REPORT_KEPT_LOGS "kept"

/* Files of /proc, open from REPORT_FD_FIRST on. The rest of /proc would show every process. */
#define REPORT_FD_FIRST 3
#define REPORT_PROC_FILES                                                                        \
	"cmdline", "version", "uptime", "loadavg", "cpuinfo", "meminfo", "vmstat", "interrupts", \
		"diskstats", "mounts"
