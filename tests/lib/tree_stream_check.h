/* What must hold for any bytes, shared by the property test and the fuzzer. */
#pragma once

#include <assert.h>

#include "lib/storage/tree_stream.h"

/* Reads the stream in pieces of at most step bytes, and writes it out anew. */
static inline int copy_tree_stream(enum tree_form form, struct span bytes, size_t step,
				   struct buf *out, struct error *err)
{
	__attribute__((cleanup(tree_reader_done))) struct tree_reader reader;
	struct span piece, data;
	int r = 0;

	tree_reader_init(&reader, form);
	for (struct cursor rest = cursor_of(bytes); r >= 0 && rest.left > 0;) {
		cursor_take(&rest, MIN(step, rest.left), &piece);
		for (struct cursor in = cursor_of(piece);
		     (r = tree_read(&reader, &in, &data, err)) > TREE_HUNGRY;) {
			int put = r == TREE_GOT_DATA ?
					  buf_put(out, data.data, data.len) :
				  r == TREE_GOT_ENTRY ?
					  tree_put_entry(out, &reader.entry) :
					  tree_put_end(out, reader.entries, reader.generation);

			assert(put == 0 && reader.entry.path[0] != '/');
			assert(!strstr(reader.entry.path, "/../") &&
			       strncmp(reader.entry.path, "../", 3) != 0);
		}
	}
	return r < 0 ? r : tree_read_finish(&reader, err);
}

/* The result is the same however the bytes are split, and what we write, we read back unchanged. */
static inline int check_tree_stream(enum tree_form form, struct span bytes, size_t step)
{
	cleanup_buf struct buf whole = BUF_INIT(GIB), split = whole, again = whole;
	struct error err;
	int r = copy_tree_stream(form, bytes, SIZE_MAX, &whole, &err);
	int other = copy_tree_stream(form, bytes, step, &split, &err);

	assert(r == other && span_equal(buf_span(&whole), buf_span(&split)));
	if (r < 0)
		return r;
	other = copy_tree_stream(form, buf_span(&whole), step, &again, &err);
	assert(other == 0 && span_equal(buf_span(&whole), buf_span(&again)));
	return 0;
}
