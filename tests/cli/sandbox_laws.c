#include "tests/cli/sandbox_laws.h"

#include <assert.h>

#include "cli/api/route.h"
#include "cli/sandbox/log_lines.h"
#include "cli/storage/guest_entry.h"
#include "cli/storage/place.h"
#include "cli/terminal/escape.h"
#include "cli/terminal/text.h"
#include "lib/text/url.h"

static bool stays_put(const char *name)
{
	return !strchr(name, '/') && strcmp(name, ".") != 0 && strcmp(name, "..") != 0;
}

static void check_place(const char *word)
{
	struct place place = place_of_word(word);
	char name[NAME_MAX + 1];

	if (place.kind == PLACE_SANDBOX)
		assert(route_is_id(span_text(place.id)) &&
		       place.path == word + strlen(place.id) + 1);
	else
		assert(place.path == word);
	assert(place_name(&place, name) < 0 || stays_put(name));
}

static void check_route(const char *value)
{
	static char back[ROUTE_SIZE];
	struct route route = { "/a" };

	if (route_add(&route, "p", value) < 0) {
		assert(strcmp(route.text, "/a") == 0 && strlen(value) > PATH_MAX);
		return;
	}
	assert(!strpbrk(route.text + strlen("/a?p="), " \r\n&?#+="));
	assert(url_decode(span_text(route.text + strlen("/a?p=")), back, sizeof(back)) == 0);
	assert(strcmp(back, value) == 0);
}

static void check_entry(struct span bytes)
{
	cleanup_json json_t *any = json_loadb((const char *)bytes.data, bytes.len, JSON_ALLOW_NUL,
					      NULL);
	cleanup_json json_t *link =
		json_pack("{s:s,s:i,s:s,s:o,s:o}", "type", "symlink", "mode", 07777, "name", "x",
			  "raw_name", json_from_bytes(bytes), "target", json_from_bytes(bytes));
	struct guest_entry entry;
	char name[NAME_MAX + 1];

	assert(guest_entry_name(any, name) < 0 || (name[0] && stays_put(name)));
	assert(guest_entry_read(any, &entry) < 0 || !(entry.mode & 07000));
	assert(guest_entry_name(link, name) < 0 ||
	       (name[0] && stays_put(name) && span_equal(span_text(name), bytes)));
	assert(guest_entry_read(link, &entry) < 0 ||
	       (entry.mode == (S_IFLNK | 0777) && span_equal(span_text(entry.target), bytes)));
}

static void check_escape(struct span keys, size_t cut)
{
	cleanup_free uint8_t *whole = malloc(keys.len + 1), *parts = malloc(keys.len + 1);
	struct escape at_once = {}, in_parts = {};
	size_t len = escape_filter(&at_once, keys, whole);
	size_t parts_len = escape_filter(&in_parts, span_of(keys.data, cut), parts);

	parts_len += escape_filter(&in_parts, span_of(keys.data + cut, keys.len - cut),
				   parts + parts_len);
	assert(span_equal(span_of(whole, len), span_of(parts, parts_len)));
	assert(at_once.leaves == in_parts.leaves);
	assert(!at_once.leaves || memmem(keys.data, keys.len, "~.", 2));
	assert(memchr(keys.data, '~', keys.len) || span_equal(span_of(whole, len), keys));
}

static char *log_of(const struct span *pieces, size_t count)
{
	char *text = NULL;
	size_t size;
	struct log_lines lines = { .out = open_memstream(&text, &size) };

	for (size_t i = 0; i < count; i++) {
		cleanup_json json_t *entry = json_pack(
			"{s:s,s:s,s:o}", "time", "\033", "kind", "stdout", "text",
			json_stringn_nocheck((const char *)pieces[i].data, pieces[i].len));

		log_lines_put(&lines, entry);
	}
	log_lines_end(&lines);
	fclose(lines.out);
	return text;
}

static void check_log(struct span bytes, size_t cut)
{
	struct span halves[] = { span_of(bytes.data, cut),
				 span_of(bytes.data + cut, bytes.len - cut) };
	cleanup_free char *whole = log_of(&bytes, 1), *parts = log_of(halves, 2);

	assert(text_is_plain(span_text(parts)) && !strchr(parts, '\r'));
	assert(utf8_orphans(halves[1]) > 0 || strcmp(whole, parts) == 0);
}

void sandbox_laws_check(struct span bytes)
{
	cleanup_free char *text = strndup((const char *)bytes.data, bytes.len);
	size_t cut = bytes.len > 0 ? bytes.data[0] % bytes.len : 0;
	time_t when;

	check_place(text);
	check_route(text);
	check_entry(bytes);
	check_escape(bytes, cut);
	check_log(bytes, cut);
	assert(text_parse_time(text, &when) < 0 || text[strlen(text) - 1] == 'Z');
}
