#include "cli/tunnel/limits.h"

#include <sys/resource.h>

#include "cli/terminal/text.h"
#include "lib/util.h"

/* Listeners, the loop's own, and what a reload or the resolver opens. */
#define OTHER_FILES 64

struct tunnel_limits tunnel_limits = {
	.clients = 2048,
	.dials = 8,
	.spares = 256,
	.spare_ms = 240 * 1000,
	.dial_ms = 20 * 1000,
	.health_ms = 5 * 1000,
	.inquiry_ms = 10 * 1000,
	.inquiries = 1024,
	.scout_ms = 2 * 1000,
	.stranger_ms = 30 * 1000,
	.patience_ms = 600 * 1000,
	.probe_ms = 1000,
	.reload_ms = 2 * 1000,
	.stop_ms = 30 * 1000,
};

void tunnel_limits_fit(void)
{
	struct rlimit files;

	getrlimit(RLIMIT_NOFILE, &files);
	files.rlim_cur = files.rlim_max;
	setrlimit(RLIMIT_NOFILE, &files);
	getrlimit(RLIMIT_NOFILE, &files);

	/* No connection to the node is made while a spare is left, so there is one for each client. */
	rlim_t fitting = (MAX(files.rlim_cur, OTHER_FILES + 2) - OTHER_FILES) / 2;

	if (fitting >= tunnel_limits.clients)
		return;
	say("the limit of %llu open files leaves room for only %llu connections",
	    (unsigned long long)files.rlim_cur, (unsigned long long)fitting);
	tunnel_limits.clients = fitting;
}
