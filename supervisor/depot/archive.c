#include "supervisor/depot/archive.h"

#include <endian.h>
#include <zlib.h>

#define FRAME_HEAD_BYTES (1 + 8 + 4)

static int broken(const struct archive *a, int code, struct error *err)
{
	return fail(err, FAIL_BAD_ARCHIVE, "the archive's stream %s, after about %llu bytes",
		    stream_fate(code), (unsigned long long)a->moved_bytes);
}

static void add(struct archive *a, const void *data, size_t len)
{
	/* zlib starts afresh when it is given NULL. */
	if (len > 0)
		a->sum = crc32_z(a->sum, data, len);
	a->moved_bytes += len;
}

static int put(struct archive *a, const void *data, size_t len, struct error *err)
{
	int r = stream_write(&a->stream, span_of(data, len));

	if (r < 0)
		return broken(a, r, err);
	add(a, data, len);
	return 0;
}

static int get(struct archive *a, void *data, size_t len, struct error *err)
{
	int r = stream_read(&a->stream, data, len);

	if (r < 0)
		return broken(a, r, err);
	add(a, data, len);
	return 0;
}

int archive_write_head(struct archive *a, struct error *err)
{
	uint32_t version = htole32(ARCHIVE_VERSION);

	return put(a, ARCHIVE_MAGIC, strlen(ARCHIVE_MAGIC), err) ?:
		       put(a, &version, sizeof(version), err);
}

int archive_read_head(struct archive *a, struct error *err)
{
	char magic[sizeof(ARCHIVE_MAGIC)] = "";
	uint32_t version;
	int r = get(a, magic, strlen(ARCHIVE_MAGIC), err);

	if (r == 0 && strcmp(magic, ARCHIVE_MAGIC) != 0)
		return fail(
			err, FAIL_BAD_ARCHIVE,
			"this is not an archive from kiln export. If it is compressed, unpack it");
	if (r < 0 || (r = get(a, &version, sizeof(version), err)) < 0)
		return r;
	if (le32toh(version) != ARCHIVE_VERSION)
		return fail(err, FAIL_BAD_ARCHIVE,
			    "the archive has version %u, and this release reads version %u",
			    le32toh(version), ARCHIVE_VERSION);
	return 0;
}

int archive_write(struct archive *a, struct archive_frame frame, struct error *err)
{
	uint8_t head[FRAME_HEAD_BYTES] = { frame.type };
	int r;

	memcpy(head + 1, &(uint64_t){ htole64(frame.at) }, 8);
	memcpy(head + 9, &(uint32_t){ htole32(frame.bytes.len) }, 4);
	if ((r = put(a, head, sizeof(head), err)) < 0 ||
	    (r = put(a, frame.bytes.data, frame.bytes.len, err)) < 0)
		return r;

	/* A CRC that took in its own value would forget all before it. */
	uint32_t sum = a->sum;

	r = put(a, &(uint32_t){ htole32(sum) }, sizeof(sum), err);
	a->sum = sum;
	return r;
}

int archive_read(struct archive *a, struct archive_frame *frame, uint8_t room[FRAME_BYTES_MAX],
		 struct error *err)
{
	unsigned long long start = a->moved_bytes;
	uint8_t head[FRAME_HEAD_BYTES];
	struct wire w = { .in = cursor_of(span_of(head, sizeof(head))) };
	uint32_t len, theirs;
	int r = get(a, head, sizeof(head), err);

	if (r < 0)
		return r;
	wire_u8(&w, &frame->type);
	wire_u64(&w, &frame->at);
	wire_count(&w, &len, FRAME_BYTES_MAX);
	if (w.error)
		return fail(err, FAIL_BAD_ARCHIVE,
			    "the archive is damaged: the frame at byte %llu has more than %llu KiB",
			    start, FRAME_BYTES_MAX / KIB);
	if ((r = get(a, room, len, err)) < 0)
		return r;

	uint32_t sum = a->sum;

	r = get(a, &theirs, sizeof(theirs), err);
	a->sum = sum;
	frame->bytes = span_of(room, len);
	if (r == 0 && le32toh(theirs) != sum)
		return fail(
			err, FAIL_BAD_ARCHIVE,
			"the archive is damaged: the frame at byte %llu does not match its checksum",
			start);
	return r;
}

int archive_read_end(struct archive *a, struct error *err)
{
	int r = stream_read(&a->stream, &(char){ 0 }, 1);

	if (r == 0)
		return fail(err, FAIL_BAD_ARCHIVE, "the archive has more bytes after its end");
	return r == -EPIPE ? 0 : broken(a, r, err);
}
