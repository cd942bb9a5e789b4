/* What must hold of any bytes as a tenant's file of outputs. */
#pragma once

#include <assert.h>
#include <fcntl.h>

#include "lib/file.h"
#include "supervisor/broker/audit/output_store.h"

/* It gives nothing but what was put, and takes the next output. Returns the result for "a". */
static inline int check_output_file(int dir, struct span file)
{
	const struct kept_output next = { "next", .frames = span_text("more") };
	cleanup_buf struct buf bytes = BUF_INIT(0);
	struct output_store store;
	struct kept_output out;

	assert(file_write(dir, "acme.new", file, 0600) == 0 && output_store_open(&store, dir) == 0);

	int r = output_store_get(&store, "acme", "a", &bytes, &out);

	assert(r < 0 || span_equal(out.frames, span_text("first")));
	assert(output_store_put(&store, "acme", &next) == 0);
	output_store_close(&store);
	assert(output_store_open(&store, dir) == 0);
	assert(output_store_get(&store, "acme", "next", &bytes, &out) == 0);
	assert(span_equal(out.frames, next.frames));
	output_store_close(&store);
	return r;
}
