#include "cli/storage/place.h"

#include <stdio.h>

#include "cli/api/route.h"

struct place place_of_word(const char *word)
{
	struct place place = { .kind = PLACE_LOCAL, .path = word };
	size_t len = strcspn(word, ":");

	if (strcmp(word, "-") == 0) {
		place.kind = PLACE_STREAM;
	} else if (word[len] && route_is_id(span_of(word, len))) {
		place.kind = PLACE_SANDBOX;
		memcpy(place.id, word, len);
		place.path = word + len + 1;
	}
	return place;
}

int place_name(const struct place *source, char name[NAME_MAX + 1])
{
	const char *path = source->path;
	size_t end = strlen(path);

	while (end > 0 && path[end - 1] == '/')
		end--;

	const char *slash = memrchr(path, '/', end), *start = slash ? slash + 1 : path;
	struct span last = span_of(start, path + end - start);

	if (last.len > NAME_MAX)
		return -ENAMETOOLONG;
	if (span_equal(last, span_text(".")) || span_equal(last, span_text("..")))
		last.len = 0;
	/* Its real name would be the guest's choice. */
	if (source->kind == PLACE_SANDBOX && !slash && span_equal(last, span_text("~")))
		last = span_text("home");
	snprintf(name, NAME_MAX + 1, "%.*s", (int)last.len, last.data);
	return 0;
}
