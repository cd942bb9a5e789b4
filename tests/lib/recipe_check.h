/* What must hold for any bytes, shared by the property tests and the fuzzer. */
#pragma once

#include <assert.h>
#include <sys/mman.h>

#include "lib/build/expand.h"
#include "lib/build/log.h"
#include "lib/build/recipe.h"
#include "lib/file.h"
#include "lib/storage/root_layers.h"

static inline const char *a_and_empty(void *unused, struct span name)
{
	(void)unused;
	return span_equal(name, span_text("A")) ? "a$B" :
	       span_equal(name, span_text("E")) ? "" :
						  NULL;
}

static inline void check_expand(struct span bytes)
{
	cleanup_free char *text = strndup(bytes.len ? (const char *)bytes.data : "", bytes.len);
	cleanup_buf struct buf quoted = BUF_INIT(2 * bytes.len + 1),
			       out = BUF_INIT(3 * bytes.len + 1);
	struct error err;
	int unset = expand(text, NULL, NULL, &out, &err);

	assert(unset == 0 ? out.data[out.len - 1] == 0 : unset == -EINVAL && out.len == 0);
	out.len = 0;

	/* Whether it is well formed does not depend on the variables. */
	int r = expand(text, a_and_empty, NULL, &out, &err);

	assert(r == unset);
	out.len = 0;
	r = expand_quote(span_text(text), &quoted) ?: buf_put_string(&quoted, "");
	r = r ?: expand((const char *)quoted.data, a_and_empty, NULL, &out, &err);
	assert(r == 0 && strcmp((const char *)out.data, text) == 0);
}

static inline int check_recipe(struct span bytes)
{
	struct recipe recipe;
	struct error err = { "" };
	int r = recipe_parse(bytes, &recipe, &err);

	if (r < 0) {
		assert((r == -EINVAL || r == -EMSGSIZE) && err.text[0]);
		return r;
	}
	assert(recipe.from.name[0] || recipe.from.kind == SOURCE_SCRATCH);
	for (const struct recipe_step *s = recipe.steps; s < recipe.steps + recipe.step_count;
	     s++) {
		assert(s->type != STEP_RUN || !s->command.argv != !s->command.text[0]);
		assert(s->type != STEP_COPY || (s->upload[0] && s->path[0] && s->sources));
		assert((s->type == STEP_ENV || s->type == STEP_ARG) == (s->values != NULL));
	}
	recipe_done(&recipe);
	return 0;
}

static inline void check_line(const char *text)
{
	assert(utf8_valid(span_text(text)));
	for (const uint8_t *c = (const uint8_t *)text; *c; c++)
		assert((*c >= ' ' || *c == '\t') && *c != 0x7f && !(c[0] == 0xc2 && c[1] < 0xa0));
}

/* The bytes as a line, and then as more of the file. */
static inline void check_log(struct span bytes)
{
	cleanup_close int fd = memfd_create("log", MFD_CLOEXEC);
	struct build_log_reader reader;
	struct build_entry entry;
	int r = build_log_put(fd, BUILD_LEVEL_WARN, 7, bytes);

	assert(r > 0);
	write_all(fd, bytes.data, bytes.len);
	build_log_open(&reader, fd, 0);
	while (build_log_next(&reader, &entry)) {
		assert(entry.level < BUILD_LEVELS && (reader.next > 1 || entry.step == 7));
		check_line(entry.text);
	}
	assert(reader.next >= 1);
	build_log_close(&reader);
}

/* Each two bytes say what is at the end of one unit: a footer or none, and its length. */
static inline void check_root(struct span bytes)
{
	cleanup_close int fd = memfd_create("root", MFD_CLOEXEC);
	uint64_t units = MIN(bytes.len / 2, 2 * ROOT_LAYERS_MAX), end = units * ROOT_UNIT_BYTES;
	uint8_t footer[ROOT_FOOTER_BYTES];
	struct root_layers layers;
	struct error err;
	int r = ftruncate(fd, (off_t)end);

	for (uint64_t i = 0; r == 0 && i < units; i++) {
		root_layer_footer(bytes.data[2 * i + 1] % 4 * ROOT_UNIT_BYTES, footer);
		footer[bytes.data[2 * i]] ^= bytes.data[2 * i + 1];
		r = pwrite_all(fd, footer, 32, (off_t)((i + 1) * ROOT_UNIT_BYTES - sizeof(footer)));
	}
	assert(r == 0);
	r = root_layers_read(fd, end, &layers, &err);
	assert(r == 0 || r == -EUCLEAN || r == -E2BIG);
	for (uint32_t i = 0; r == 0 && i < layers.count; i++) {
		assert(layers.at[i].bytes > 0 && layers.at[i].offset + layers.at[i].bytes == end);
		end = layers.at[i].offset;
	}
	assert(r < 0 || end == 0);
}
