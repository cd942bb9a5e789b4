/* What a tool gives the model: text that is cut to fit its context, and images. No I/O. */
#pragma once

#include "lib/text/json_bytes.h"
#include "lib/util.h"

/* In base64 that is 5 MB, which is the most that the common models take. */
#define CONTENT_IMAGE_MAX 3750000
#define CONTENT_IMAGES_MAX 8

/* Of a text that is longer than its bound, the first half and the last are kept. */
struct excerpt {
	struct buf head, tail;
	uint64_t omitted;
};

struct excerpt excerpt_new(size_t max_bytes);
void excerpt_done(struct excerpt *e);
#define cleanup_excerpt __attribute__((cleanup(excerpt_done)))
/* What there is no memory for counts as omitted. */
void excerpt_add(struct excerpt *e, struct span bytes);

struct content {
	struct buf text; /* any bytes */
	json_t *images;
	bool failed;
	int lost; /* not 0 once memory has run out */
};

struct content content_new(void);
void content_done(struct content *c);
#define cleanup_content __attribute__((cleanup(content_done)))

/* Each of these starts on a new line. */
void content_put(struct content *c, struct span text);
void content_say(struct content *c, const char *format, ...) __attribute__((format(printf, 2, 3)));
/* Under that heading unless it is NULL. An empty one adds nothing. */
void content_quote(struct content *c, const char *heading, const struct excerpt *e);
/* Says so in words if it is no image, or is past a limit. */
void content_image(struct content *c, const char *name, struct span bytes);

/* By its first bytes; or NULL if it is none that models read. */
const char *image_type(struct span bytes);

/* The result of a tools/call, or NULL. */
json_t *content_result(const struct content *c);
