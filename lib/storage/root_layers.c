#include "lib/storage/root_layers.h"

#include <endian.h>

#include "lib/file.h"
#include "lib/text/scan.h"

/* A footer is this, the layer's length as 64 bits, and zeros. guest/builder/stack.py reads it too. */
#define MAGIC "kiln-root-layer1"
#define MAGIC_BYTES (sizeof(MAGIC) - 1)

void root_layer_footer(uint64_t image_bytes, uint8_t footer[ROOT_FOOTER_BYTES])
{
	uint64_t length = htole64(root_layer_bytes(image_bytes));

	memset(footer, 0, ROOT_FOOTER_BYTES);
	memcpy(footer, MAGIC, MAGIC_BYTES); /* NOLINT(bugprone-not-null-terminated-result) */
	memcpy(footer + MAGIC_BYTES, &length, sizeof(length));
}

int root_layers_read(int fd, uint64_t bytes, struct root_layers *layers, struct error *err)
{
	if (bytes == 0 || bytes % ROOT_UNIT_BYTES)
		return fail(err, -EUCLEAN, "the root's size is not a multiple of 2 MiB");
	layers->count = 0;
	layers->plain = true;
	for (uint64_t end = bytes, length; end > 0; end -= length) {
		uint8_t footer[MAGIC_BYTES + sizeof(length)];
		struct cursor c = cursor_of(span_of(footer, sizeof(footer)));
		int r = pread_all(fd, footer, sizeof(footer), (off_t)(end - ROOT_FOOTER_BYTES));

		if (r < 0)
			return fail(err, r, "read the root: %s", strerror(-r));
		length = end;
		if (cursor_skip(&c, MAGIC)) {
			cursor_uint(&c, sizeof(length), &length);
			layers->plain = false;
		}
		if (length == 0 || length > end || length % ROOT_UNIT_BYTES)
			return fail(err, -EUCLEAN, "the root has a layer with a damaged footer");
		if (layers->count == ROOT_LAYERS_MAX)
			return fail(err, -E2BIG, "the root has more than %d layers",
				    ROOT_LAYERS_MAX);
		layers->at[layers->count++] = (struct root_layer){ end - length, length };
	}
	return 0;
}
