/* The first byte picks how much of a valid line comes first. */
#include <assert.h>

#include "guest/agent/listeners.h"
#include "lib/buf.h"
#include "lib/util.h"

#define VALID "   0: 0100007F:0050 00000000:0000 0A"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	cleanup_buf struct buf line = BUF_INIT(GIB);
	union socket_address a;

	if (size < 1)
		return 0;
	buf_put(&line, VALID, data[0] % sizeof(VALID));
	buf_put(&line, data + 1, size - 1);
	buf_put_string(&line, "");
	if (listener_in_line((const char *)line.data, 80, &a))
		assert((a.any.sa_family == AF_INET && a.v4.sin_port == htons(80)) ||
		       (a.any.sa_family == AF_INET6 && a.v6.sin6_port == htons(80)));
	return 0;
}
