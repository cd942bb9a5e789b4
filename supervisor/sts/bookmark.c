#include "supervisor/sts/bookmark.h"

#include "lib/audit/line.h"
#include "lib/file.h"
#include "lib/msg/wire.h"

#define VERSION 1
#define BYTES (sizeof(uint32_t) + 2 * sizeof(uint64_t))

static void fields(struct wire *w, void *message)
{
	uint64_t *seq = message;
	uint32_t version = VERSION;

	wire_u32(w, &version);
	wire_bounded(w, seq, AUDIT_SEQ_MAX);

	uint64_t complement = ~*seq;

	wire_u64(w, &complement);
	wire_check(w, version == VERSION && complement == ~*seq);
}

uint64_t bookmark_read(int fd)
{
	uint8_t bytes[BYTES];
	uint64_t seq = 0;

	if (pread_all(fd, bytes, BYTES, 0) < 0 ||
	    wire_decode(fields, &seq, span_of(bytes, BYTES)) < 0)
		return 0;
	return seq;
}

void bookmark_write(int fd, uint64_t seq)
{
	cleanup_buf struct buf bytes = BUF_INIT(BYTES);

	if (wire_encode(fields, &seq, &bytes) == 0)
		pwrite_all(fd, bytes.data, bytes.len, 0);
}
