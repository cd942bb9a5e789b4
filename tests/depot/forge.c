#include "tests/depot/forge.h"

#include <stdlib.h>
#include <zlib.h>

#include "lib/util.h"

static void put(struct buf *out, const void *data, size_t len)
{
	if (buf_put(out, data, len) < 0)
		abort();
}

static void put_number(struct buf *out, uint64_t number, size_t size)
{
	put(out, &number, size);
}

static void put_text(struct buf *out, const char *text)
{
	put_number(out, strlen(text), 4);
	put(out, text, strlen(text));
}

void forge_manifest(struct buf *out, char kind, const struct forged_file *files)
{
	put(out, "kilnitem", 8);
	put_number(out, 1, 4);
	put(out, &kind, 1);
	put_text(out, "forger");
	for (uint64_t number = 1; number <= 3; number++)
		put_number(out, number, 8);
	for (; files->name; files++) {
		put_text(out, files->name);
		put_number(out, files->bytes, 8);
		put_number(out, 0, 8);
		put_number(out, files->sum, 4);
		put_number(out, 0, 1);
	}
	put_text(out, "");
	put_text(out, "forged record");
	put_number(out, crc32(0, out->data, out->len), 4);
}

void forge_begin(struct forge *f, char kind, const struct forged_file *files)
{
	cleanup_buf struct buf manifest = BUF_INIT(MIB);

	buf_done(&f->out);
	f->out.max = 16 * MIB;
	put(&f->out, "kilnarch\1\0\0\0", 12);
	f->sum = crc32(0, f->out.data, f->out.len);
	if (!files)
		return;
	forge_manifest(&manifest, kind, files);
	forge_frame(f, 'M', 0, buf_span(&manifest));
}

void forge_frame(struct forge *f, char type, uint64_t at, struct span bytes)
{
	size_t start = f->out.len;

	put(&f->out, &type, 1);
	put_number(&f->out, at, 8);
	put_number(&f->out, bytes.len, 4);
	put(&f->out, bytes.data, bytes.len);
	f->sum = crc32(f->sum, f->out.data + start, f->out.len - start);
	put_number(&f->out, f->sum, 4);
}
