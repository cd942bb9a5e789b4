/* The table's order, filters and pages. */
#include "supervisor/broker/sandbox/sandboxes.h"

#include <stdio.h>

#include "tests/support/test.h"

#define PAIRS(text) span_of(text, sizeof(text))
#define table_test(name) cmocka_unit_test_teardown(name, empty_table)

static struct list table = { &table, &table }, none = { &none, &none };

static struct sandbox *add(const char *id, uint64_t started_ms, const char *template,
			   struct span metadata)
{
	struct broker_msg m = { .peer.tenant = "acme", .order.metadata = metadata };
	struct template_status t = { .cpus = 1 };
	struct refusal refusal;

	strcpy(t.name, template);

	struct sandbox *s = sandbox_new(&m, &t, &refusal);

	s->standing = standing_plain("acme");
	strcpy(s->record.id, id);
	s->record.started_ms = started_ms;
	sandboxes_add(&table, s);
	return s;
}

static int empty_table(void **state)
{
	(void)state;
	list_for_each(struct sandbox, s, &table)
		sandbox_free(s);
	return 0;
}

/* The page's ids, and "+" if there is more. Moves the filter on. */
static const char *page_of(struct sandbox_filter *filter)
{
	cleanup_buf struct buf page = BUF_INIT(SANDBOX_PAGE_BYTES);
	int more = sandboxes_page(&table, &none, &(struct viewer){ .tenant = "acme" }, filter,
				  &page);
	struct wire w = { .in = cursor_of(buf_span(&page)) };
	static char ids[SANDBOX_PAGE_BYTES];
	struct sandbox_record record;
	char *end = ids;

	while (w.in.left > 0) {
		sandbox_record_fields(&w, &record);
		assert_int_equal(w.error, 0);
		assert_false(record.access_token[0] || record.traffic_token[0]);
		end = stpcpy(end, record.id);
		filter->after.started_ms = record.started_ms;
		strcpy(filter->after.id, record.id);
	}
	strcpy(end, more ? "+" : "");
	return ids;
}

#define assert_page(ids, ...) \
	assert_string_equal(page_of(&(struct sandbox_filter){ __VA_ARGS__ }), ids)

static void filters_narrow_the_list(void **state)
{
	(void)state;
	add("c", 30, "base", PAIRS("a\0x\0b\0y"));
	add("a", 10, "tiny", PAIRS("a\0b\0c\0"));
	add("b", 20, "base", PAIRS("b\0y"));
	strcpy(add("x", 25, "base", PAIRS("b\0y"))->standing->maker.tenant, "rival");
	assert_page("cba", .limit = 3);
	assert_page("cb+", .limit = 2);
	assert_page("abc", .limit = 9, .oldest_first = true);
	assert_page("cb", .limit = 2, .template = "base");
	assert_page("cb", .limit = 9, .started_from_ms = 20);
	assert_page("cb", .limit = 9, .metadata = PAIRS("b\0y"));
	assert_page("c", .limit = 9, .metadata = PAIRS("a\0x\0b\0y"));
	assert_page("a", .limit = 9, .metadata = PAIRS("c\0"));
	assert_page("", .limit = 9, .metadata = PAIRS("b\0c"));
}

static void pages_hold_their_place_while_sandboxes_come_and_go(void **state)
{
	struct sandbox_filter filter = { .limit = 2 };
	struct span none = span_of(NULL, 0);
	struct sandbox *c = add("c", 5, "t", none);

	(void)state;
	add("a", 5, "t", none);
	add("d", 5, "t", none);
	add("b", 5, "t", none);
	assert_string_equal(page_of(&filter), "dc+");
	sandbox_free(c);
	add("e", 6, "t", none);
	assert_string_equal(page_of(&filter), "ba");
}

static void full_node_is_listed_once_each_whatever_the_sizes(void **state)
{
	static char metadata[SANDBOX_METADATA_MAX];
	static bool seen[SLOTS_MAX];
	struct sandbox_filter filter = { .limit = 0 };
	size_t count = 0;
	char id[16];

	(void)state;
	for (int i = 0; i < SLOTS_MAX; i++) {
		sprintf(id, "%d,", i);
		add(id, i / 4 + random_below(9), "t",
		    span_of(metadata, random_below(8) ? 0 : sizeof(metadata)));
	}
	for (char *rest = "+"; *rest;) {
		filter.limit = 1 + random_below(200);
		rest = (char *)page_of(&filter);
		assert_int_not_equal(*rest, '+');
		for (; *rest && *rest != '+'; rest++, count++) {
			long i = strtol(rest, &rest, 10);

			assert_false(seen[i]);
			seen[i] = true;
		}
	}
	assert_int_equal(count, SLOTS_MAX);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		table_test(filters_narrow_the_list),
		table_test(pages_hold_their_place_while_sandboxes_come_and_go),
		table_test(full_node_is_listed_once_each_whatever_the_sizes),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
