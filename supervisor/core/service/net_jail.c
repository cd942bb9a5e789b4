#include "supervisor/core/service/net_jail.h"

#include <linux/capability.h>
#include <sys/stat.h>

static int make_etc(struct jail *jail, struct error *err)
{
	if ((mkdir(NET_ETC_DIR, 0755) < 0 && errno != EEXIST) ||
	    chown(NET_ETC_DIR, jail->user, jail->user) < 0)
		return fail(err, -errno, "make %s: %m", NET_ETC_DIR);
	return 0;
}

void net_describe(struct jail *jail)
{
	static const char *const argv[] = { "/sbin/kiln-net", NULL };
	static const struct jail_bind binds[] = {
		{ "/sbin", "/sbin", false },
		{ "/proc/sys/net", "/sysctl", true },
		{ NET_ETC_DIR, "/etc", true },
		{},
	};
	static const struct path_grant programs[] = {
		{ "/sbin/udhcpc", .use = PATH_EXECUTE },
		{ "/sbin/kiln-lease", .use = PATH_EXECUTE },
		{},
	};

	jail->argv = argv;
	jail->user = USER_NET;
	jail->binds = binds;
	jail->open_files = make_etc;
	jail->grants = programs;
	jail->node_network = jail->no_tcp = true;
	/* It uses the first itself, and shares out the others among its clients. */
	jail->capabilities = 1U << CAP_NET_ADMIN | 1U << CAP_NET_RAW | 1U << CAP_NET_BIND_SERVICE |
			     1U << CAP_SYS_TIME;
}
