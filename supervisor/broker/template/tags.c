#include "supervisor/broker/template/tags.h"

#include "supervisor/broker/storage/catalog.h"

bool tags_add(struct tags *t, const char *tag)
{
	size_t size = strlen(tag) + 1;

	if (tags_have(tags_span(t), tag))
		return true;
	if (t->count == TAGS_MAX || size > TAG_SIZE)
		return false;
	memcpy(t->text + t->len, tag, size);
	t->len += size;
	t->count++;
	return true;
}

bool tags_add_all(struct tags *t, struct span more)
{
	const char *each;

	for (struct cursor rest = cursor_of(more); cursor_string(&rest, &each) == 0;)
		if (!tags_add(t, each))
			return false;
	return true;
}

bool tags_refuse(struct refusal *obstacle)
{
	return refuse(obstacle, REFUSED_INVALID, "a version has at most %d tags", TAGS_MAX);
}

static bool looks_like_version(const char *tag)
{
	return strlen(tag) == BUILD_ID_SIZE - 1 && tag[8] == '-' &&
	       !tag[strspn(tag, "0123456789abcdef-")];
}

bool tags_are_sound(struct span tags, struct refusal *obstacle)
{
	struct tags set = { .count = 0 };
	const char *tag;

	for (struct cursor rest = cursor_of(tags); cursor_string(&rest, &tag) == 0;) {
		if (strlen(tag) >= TAG_SIZE || !item_name_is_sound(tag, obstacle) ||
		    looks_like_version(tag))
			return refuse(
				obstacle, REFUSED_INVALID,
				"a tag is 1 to %d letters, digits, dots, dashes and underscores, "
				"starts with a letter or a digit, and is no UUID",
				TAG_SIZE - 1);
		if (!tags_add(&set, tag))
			return tags_refuse(obstacle);
	}
	return true;
}
