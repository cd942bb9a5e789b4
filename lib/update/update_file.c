#include "lib/update/update_file.h"

#include <stdio.h>

#include "lib/text/scan.h"

#define MAGIC "kiln-update "
#define FORMAT "1"
#define NUMBER_DIGITS_MAX 9
#define VERSION_NUMBERS_MAX 4
#define BUILD_HALF ((RELEASE_BUILD_SIZE - 1) / 2)

const char *const update_part_names[UPDATE_PARTS] = { "kernel", "initramfs", "kernel.sig",
						      "initramfs.sig" };

static bool take_number(struct cursor *c, uint32_t *number)
{
	size_t len = 0;
	struct span digits;

	while (len < c->left && isdigit(c->at[len]))
		len++;
	if (len == 0 || len > NUMBER_DIGITS_MAX || cursor_take(c, len, &digits) < 0)
		return false;
	*number = 0;
	for (size_t i = 0; i < len; i++)
		*number = *number * 10 + (digits.data[i] - '0');
	return true;
}

static bool read_version(const char *version, uint32_t numbers[VERSION_NUMBERS_MAX])
{
	struct cursor c = cursor_of(span_text(version));

	for (size_t i = 0; i < VERSION_NUMBERS_MAX && take_number(&c, &numbers[i]); i++)
		if (!cursor_skip(&c, "."))
			return c.left == 0;
	return false;
}

bool version_is_sound(const char *version)
{
	uint32_t numbers[VERSION_NUMBERS_MAX];

	return strlen(version) < RELEASE_VERSION_SIZE && read_version(version, numbers);
}

int version_compare(const char *a, const char *b)
{
	uint32_t x[VERSION_NUMBERS_MAX] = { 0 }, y[VERSION_NUMBERS_MAX] = { 0 };

	read_version(a, x);
	read_version(b, y);
	for (size_t i = 0; i < VERSION_NUMBERS_MAX; i++)
		if (x[i] != y[i])
			return x[i] < y[i] ? -1 : 1;
	return 0;
}

static bool take_line_end(struct cursor *c, char *word, size_t size)
{
	struct span rest = cursor_until(c, '\n');

	if (rest.len == 0 || rest.len >= size || !span_is_word(rest))
		return false;
	memcpy(word, rest.data, rest.len);
	word[rest.len] = '\0';
	return true;
}

static bool take_part(struct cursor *c, struct update_manifest *m)
{
	typeof(m->parts[0]) *part = &m->parts[m->part_count];

	return m->part_count < UPDATE_PARTS && cursor_skip(c, update_part_names[m->part_count]) &&
	       cursor_skip(c, " ") && take_number(c, &part->bytes) && part->bytes > 0 &&
	       cursor_skip(c, " ") && take_line_end(c, part->digest, sizeof(part->digest)) &&
	       strspn(part->digest, "0123456789abcdef") == DIGEST_SIZE - 1;
}

static int take_format(struct cursor *c, struct error *err)
{
	if (!cursor_skip(c, MAGIC))
		return fail(err, -EINVAL, "it is not an update file; `make image` writes one");
	if (cursor_skip(c, FORMAT "\r"))
		return fail(err, -EINVAL, "its line ends were changed; copy it again, as binary");
	if (!cursor_skip(c, FORMAT "\n"))
		return fail(
			err, -EINVAL,
			"its format is not " FORMAT
			", the one that this release reads; update to a release in between first");
	return 0;
}

int update_manifest_parse(struct span text, struct update_manifest *manifest, struct error *err)
{
	struct update_manifest m = { .part_count = 0 };
	struct release *release = &m.release;
	struct cursor c = cursor_of(text);
	uint64_t bytes = 0;

	if (take_format(&c, err) < 0)
		return -EINVAL;
	if (!cursor_skip(&c, "version ") ||
	    !take_line_end(&c, release->version, sizeof(release->version)) ||
	    !version_is_sound(release->version))
		return fail(err, -EINVAL, "its line 2 must give a version, as in `version 1.2.3`");
	if (!cursor_skip(&c, "state-formats ") || !take_number(&c, &release->oldest_format) ||
	    !cursor_skip(&c, " ") || !take_number(&c, &release->newest_format) ||
	    !cursor_skip(&c, "\n") || release->oldest_format > release->newest_format)
		return fail(err, -EINVAL, "its line 3 must be `state-formats OLDEST NEWEST`");
	for (; c.left > 0 || (m.part_count != PART_KERNEL_SIG && m.part_count != UPDATE_PARTS);
	     m.part_count++) {
		if (!take_part(&c, &m))
			return fail(
				err, -EINVAL, "its line %u must be %s%s", 4 + m.part_count,
				m.part_count < UPDATE_PARTS ? "the size and SHA-256 of " : "empty",
				m.part_count < UPDATE_PARTS ? update_part_names[m.part_count] : "");
		bytes += m.parts[m.part_count].bytes;
	}
	if (bytes > UPDATE_FILES_BYTES_MAX)
		return fail(err, -EINVAL,
			    "its files are over %llu MiB, which is all that a slot holds",
			    UPDATE_FILES_BYTES_MAX / MIB);
	snprintf(release->build, sizeof(release->build), "%.*s%.*s", BUILD_HALF,
		 m.parts[PART_KERNEL].digest, BUILD_HALF, m.parts[PART_INITRAMFS].digest);
	*manifest = m;
	return 0;
}

/* Takes lines, and the empty one that ends them. */
static bool take_section(struct cursor *c, struct span *section)
{
	const uint8_t *start = c->at;

	while (!cursor_skip(c, "\n")) {
		if (c->left == 0)
			return false;
		cursor_until(c, '\n');
	}
	*section = span_of(start, c->at - 1 - start);
	return true;
}

int update_head_parse(struct span start, struct update_head *head, struct error *err)
{
	struct cursor c = cursor_of(span_of(start.data, MIN(start.len, UPDATE_HEAD_MAX))), peek = c;
	struct update_head h;

	if (take_format(&peek, err) < 0)
		return -EINVAL;
	if (!take_section(&c, &h.text) || !take_section(&c, &h.signature))
		return fail(err, -EINVAL,
			    "it is cut short, or its manifest and signature are over %llu KiB",
			    UPDATE_HEAD_MAX / KIB);
	if (update_manifest_parse(h.text, &h.manifest, err) < 0)
		return -EINVAL;
	h.len = c.at - start.data;
	*head = h;
	return 0;
}

int update_split(const struct update_head *head, struct span whole, struct span parts[UPDATE_PARTS],
		 struct error *err)
{
	struct cursor c = cursor_of(span_of(whole.data + head->len, whole.len - head->len));

	for (uint32_t i = 0; i < head->manifest.part_count; i++)
		if (cursor_take(&c, head->manifest.parts[i].bytes, &parts[i]) < 0)
			return fail(err, -EINVAL, "it is cut short in its %s; copy it again",
				    update_part_names[i]);
	return c.left > 0 ? fail(err, -EINVAL, "it goes on past the files that it lists") : 0;
}
