/*
 * kiln-fetch aws|gcp: writes the instance's user-data to standard output, or nothing if it has none.
 * If it fails it writes the reason there. It reaches only the provider's two fixed addresses.
 */
#include <sys/socket.h>

#include "init/fetch/provider.h"
#include "lib/file.h"
#include "lib/linux/confine.h"
#include "lib/util.h"

#define PATIENCE_MS 60000

static const struct syscall_rule fetch_syscalls[] = {
	ALLOW_HEAP,
	ALLOW(clock_gettime),
	ALLOW(exit_group),
	ALLOW(restart_syscall),
	ALLOW_IF(socket, 0, UINT32_MAX, AF_INET),
	ALLOW_IF(socket, 0, UINT32_MAX, AF_INET6),
	ALLOW(connect),
	ALLOW(getsockopt),
	ALLOW(poll),
	ALLOW(sendto),
	ALLOW(read),
	ALLOW(close),
	ALLOW_IF(write, 0, UINT32_MAX, STDOUT_FILENO),
};

static int fetch(const char *cloud, struct buf *text, struct error *err)
{
	const struct provider *provider = provider_find(cloud);

	if (!provider)
		return fail(err, -EINVAL, "\"%.32s\" is not a cloud; kiln_cloud is aws or gcp",
			    cloud);
	return confine_syscalls(fetch_syscalls, ARRAY_LEN(fetch_syscalls), err) ?:
		       provider_fetch(provider, PATIENCE_MS, text, err);
}

int main(int argc, char **argv)
{
	cleanup_buf struct buf text = BUF_INIT(0);
	struct error err;

	if (fetch(argc == 2 ? argv[1] : "", &text, &err) == 0)
		return write_all(STDOUT_FILENO, text.data, text.len) < 0;
	write_all(STDOUT_FILENO, err.text, strlen(err.text));
	return 1;
}
