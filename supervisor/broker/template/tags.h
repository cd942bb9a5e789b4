/* Small sets of words, kept as strings one after another: a version's tags, or its other ids. */
#pragma once

#include "lib/msg/template_msg.h"

struct refusal;

struct tags {
	uint32_t count, len;
	char text[TAGS_MAX * TAG_SIZE];
};

static inline struct span tags_span(const struct tags *t)
{
	return span_of(t->text, t->len);
}

/* Each adds what it lacks. Returns false if that passes TAGS_MAX, or a tag is too long. */
bool tags_add(struct tags *t, const char *tag);
bool tags_add_all(struct tags *t, struct span more);
/* Says that there would be too many, and returns false. */
bool tags_refuse(struct refusal *obstacle);

/* Whether each is a name that cannot be taken for a version, and there are not too many. */
bool tags_are_sound(struct span tags, struct refusal *obstacle);
