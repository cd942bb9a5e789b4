/* The fleet file, journeys and merged lists. qemu-test/test_fleet_routing.py has them with HAProxy. */
#include "tests/support/test.h"

#include <stdio.h>

#include "cli/api/reply.h"
#include "cli/fleet/journey.h"
#include "cli/fleet/whereabouts.h"
#include "tests/cli/fleet_laws.h"

#define HEAD "name: f.test\nhaproxy: h\n"
#define NODES HEAD "nodes:\n  a: 192.0.2.1\n"
#define ITEMS 40

static const char example[] =
	"\xef\xbb\xbf# ours\r\nname: Kiln.Example.com.\r\n\r\n"
	"haproxy: lb.example.com:443\r\nnodes:\r\n"
	"  Ann: 192.0.2.1 # first\r\n  bob: '[2001:db8::2]:09000'\r\n"
	"  cy: https://cy.example.com:1/\r\n"
	"retired:\r\n  cy: [ANN]\r\n  old: [cy, older]\r\n  older: [old, bob]\r\n"
	"  lost:\r\n";
static struct fleet fleet;
static struct error err;

static void file_is_read_as_people_save_it(void **state)
{
	(void)state;

	assert_int_equal(fleet_file_parse(span_text(example), &fleet, &err), 0);
	assert_string_equal(fleet_host(&fleet, &fleet.nodes[0]).text, "ann.kiln.example.com");
	assert_string_equal(fleet.nodes[0].address.port, "8443");
	assert_string_equal(fleet.nodes[1].address.host, "2001:db8::2");
	assert_string_equal(fleet.nodes[1].address.port, "9000");
	assert_int_equal(node_set_all(&fleet, false).bits[0], 3);
	assert_int_equal(fleet_retiree_named(&fleet, span_text("CY"))->heirs.bits[0], 1);
	assert_int_equal(fleet_retiree_named(&fleet, span_text("old"))->heirs.bits[0], 7);
	assert_int_equal(fleet_retiree_named(&fleet, span_text("lost"))->heirs.bits[0], 0);
}

static void mistakes_name_their_line_and_cause(void **state)
{
	(void)state;

	const char *const cases[][3] = {
		{ "", "line 1", "`name` is missing" },
		{ HEAD, "line 1", "`nodes` is missing" },
		{ HEAD "nodes: {}\n", "line 3", "1 to 256 nodes" },
		{ HEAD "nodes: [a]\n", "line 3", "a map" },
		{ NODES "node: b\n", "line 5", "node" },
		{ "name: 192.0.2.9\nhaproxy: h\nnodes: {a: b}", "line 1", "not a DNS name" },
		{ "name: a..b\nhaproxy: h\nnodes: {a: b}", "line 1", "not a DNS name" },
		{ NODES "  b-1: b\n", "line 5", "not a valid name" },
		{ NODES "  A: b\n", "line 5", "twice" },
		{ NODES "  b: 192.0.2.1:8443\n", "line 5", "the node a has that address" },
		{ NODES "  b: H\n", "line 5", "HAProxy's address" },
		{ NODES "  b: 192.0.2\n", "line 5", "not HOST" },
		{ NODES "  b: \"b\\n  server c\"\n", "line 5", "not HOST" },
		{ NODES "  b: b:65536\n", "line 5", "not HOST" },
		{ NODES "retired:\n  b: [c]\n", "line 6", "no node \"c\"" },
		{ NODES "retired:\n  b: a\n", "line 6", "[a, b]" },
		{ NODES "retired:\n  a: []\n", "line 5", "at least one must stay" },
	};

	for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
		assert_int_equal(fleet_file_parse(span_text(cases[i][0]), &fleet, &err), -EINVAL);
		assert_contains(err.text, cases[i][1]);
		assert_contains(err.text, cases[i][2]);
	}
}

static void fleet_has_up_to_its_limit_of_nodes(void **state)
{
	(void)state;

	char text[32 * FLEET_NODES_MAX], *at = stpcpy(text, HEAD "nodes:\n");

	for (int i = 0; i <= FLEET_NODES_MAX; i++) {
		at += sprintf(at, "  n%d: h%d\n", i, i);
		if (i >= FLEET_NODES_MAX - 1)
			assert_int_equal(fleet_laws_file(span_text(text)),
					 i < FLEET_NODES_MAX ? 0 : -EINVAL);
	}
}

static void fleet_has_up_to_its_limit_of_retired_nodes(void **state)
{
	char text[16 * FLEET_RETIRED_MAX], *at = stpcpy(text, NODES "retired:\n");

	(void)state;
	for (int i = 0; i <= FLEET_RETIRED_MAX; i++) {
		at += sprintf(at, "  r%d: [a]\n", i);
		if (i >= FLEET_RETIRED_MAX - 1)
			assert_int_equal(fleet_laws_file(span_text(text)),
					 i < FLEET_RETIRED_MAX ? 0 : -EINVAL);
	}
}

static void damaged_file_is_refused_or_sound(void **state)
{
	(void)state;

	for (size_t len = 0; len < sizeof(example); len++)
		fleet_laws_file(span_of(example, len));
	for (int round = 0; round < 1000; round++) {
		char text[sizeof(example)];

		memcpy(text, example, sizeof(text));
		random_fill(text + random_below(sizeof(text) - 1), 1);
		fleet_laws_file(span_of(text, sizeof(text) - 1));
	}
}

static void journey_ends_and_runs_nothing_twice_whatever_nodes_say(void **state)
{
	(void)state;

	for (int round = 0; round < 30000; round++) {
		uint8_t choices[32];

		random_fill(choices, sizeof(choices));
		fleet_laws_journey(span_of(choices, sizeof(choices)));
	}
}

/* Takes it as far as its first node. No node has its volume. */
static void set_out(struct journey *j, const char *target, const char *idempotency_key)
{
	cleanup_json json_t *body = json_pack("{s:s}", "name", "v");
	struct question question;

	*j = (struct journey){ fleet_laws_fleet(), "POST", target,
			       .idempotency_key = idempotency_key };
	journey_begin(j);
	if (j->step == JOURNEY_READ)
		journey_read(j, body);
	if (j->step == JOURNEY_SCOUT)
		journey_scouted(j);
	while (journey_question(j, &question))
		journey_hear(j, question.node, &(struct heard){ .status = HTTP_STATUS_NOT_FOUND });
	assert_int_equal(j->step, JOURNEY_SEND);
}

static size_t first_node(const char *idempotency_key)
{
	struct journey j;

	set_out(&j, "/v1/sandboxes", idempotency_key);

	size_t node = j.node;

	journey_done(&j);
	return node;
}

static void create_that_is_repeated_before_its_reply_goes_to_the_same_node(void **state)
{
	(void)state;

	for (size_t node = 0; node < 2; node++)
		whereabouts_note_room(node, true);

	size_t first = first_node("one");

	assert_int_equal(first_node("one"), first);
	first = first_node("two");
	assert_int_not_equal(first_node("three"), first);
}

static void what_may_have_been_stored_goes_to_no_second_node(void **state)
{
	(void)state;

	const char *const targets[] = { "/v1/volumes", "/v1/import" };

	for (size_t i = 0; i < 2 * ARRAY_LEN(targets); i++) {
		bool is_sure = i % 2;
		cleanup_json json_t *said = json_pack("{s:s}", "code",
						      is_sure ? "locked" : "not_ready");
		struct journey j;

		set_out(&j, targets[i / 2], NULL);
		journey_sent(&j, &(struct heard){ HTTP_STATUS_SERVICE_UNAVAILABLE, .body = said });
		assert_int_equal(j.step, is_sure ? JOURNEY_SEND : JOURNEY_RELAY);
		journey_done(&j);
	}
}

/* A list as a node keeps it. The cursors are those of supervisor/broker/. */
struct kept_list {
	const char *path, *member;
	bool descending;
	size_t count;
	struct kept {
		json_t *item;
		unsigned nodes;
		char place[64];
	} at[ITEMS];
};

static int by_place(const void *a, const void *b)
{
	return strcmp(((const struct kept *)a)->place, ((const struct kept *)b)->place);
}

static void fill(struct kept_list *l)
{
	l->count = random_below(ITEMS + 1);
	for (struct kept *k = l->at; k < l->at + l->count; k++) {
		bool is_version = strcmp(l->member, "templates") == 0;
		/* Of a template's versions, no two are of the same moment. */
		unsigned long long ms = is_version ? 1ULL + (k - l->at) : 1 + random_below(20);
		char id[8], time[32], name[] = { (char)('a' + random_below(3)), '\0' };

		snprintf(id, sizeof(id), "i%02d", (int)(k - l->at));
		snprintf(time, sizeof(time), "1970-01-01T00:00:00.%03lluZ", ms);
		k->nodes = 1 + random_below(7);
		k->item = json_pack("{s:s,s:s,s:s,s:s,s:s,s:s}", "id", id, "version", id, "name",
				    name, "started_at", time, "created_at", time, "asked_at", time);
		if (is_version)
			snprintf(k->place, sizeof(k->place), "%s,%016llx%s", name, ~ms, id);
		else
			snprintf(k->place, sizeof(k->place), "%016llx%s", ms, id);
	}
	qsort(l->at, l->count, sizeof(*l->at), by_place);
}

static const struct kept *nth(const struct kept_list *l, size_t i)
{
	return &l->at[l->descending ? l->count - 1 - i : i];
}

static struct list_page page_of(const struct kept_list *l, unsigned node, const char *cursor,
				size_t limit)
{
	json_t *items = json_array();
	struct list_page page = { .body = json_pack("{s:o}", l->member, items) };
	bool is_timed = strcmp(l->member, "approvals") == 0;
	char after[LIST_CURSOR_SIZE], *rest;
	unsigned long long ms = strtoull(cursor, &rest, 10);

	if (is_timed || strchr(cursor, '-'))
		snprintf(after, sizeof(after), "%016llx%s", ms, is_timed ? "~" : rest + 1);
	else
		snprintf(after, sizeof(after), "%s", cursor);
	for (size_t i = 0, last = 0; i < l->count && !page.more; i++) {
		const struct kept *k = nth(l, i);
		int order = strcmp(k->place, after);

		if (!(k->nodes >> node & 1) ||
		    (cursor[0] && (l->descending ? order >= 0 : order <= 0)))
			continue;
		page.more = json_array_size(items) >= limit &&
			    !(is_timed && strncmp(k->place, nth(l, last)->place, 16) == 0);
		if (!page.more)
			json_array_append_new(items, json_deep_copy(k->item));
		last = i;
	}
	return page;
}

static void read_all_pages(const struct kept_list *l)
{
	char cursor[LIST_CURSOR_SIZE] = "", unused[LIST_CURSOR_SIZE], target[64];
	size_t limit = 1 + random_below(8), seen = 0;

	snprintf(target, sizeof(target), "%slimit=%zu", l->path, limit);
	do {
		struct list_page pages[3];

		for (unsigned node = 0; node < ARRAY_LEN(pages); node++)
			pages[node] = page_of(l, node, cursor, limit);

		cleanup_json json_t *merged = list_merge(list_form_of(target), target,
							 fleet_laws_fleet(), pages, unused);
		const json_t *items = json_object_get(merged, l->member);

		assert_true(json_array_size(items) <= limit || strcmp(l->member, "approvals") == 0);
		for (size_t i = 0; i < json_array_size(items); i++, seen++) {
			const json_t *item = json_array_get(items, i);

			assert_true(seen < l->count);
			assert_string_equal(json_text(item, "id"),
					    json_text(nth(l, seen)->item, "id"));
			assert_int_equal(json_array_size(json_object_get(item, "nodes")),
					 __builtin_popcount(nth(l, seen)->nodes));
		}
		snprintf(cursor, sizeof(cursor), "%s", json_text(merged, "next"));
		for (size_t node = 0; node < ARRAY_LEN(pages); node++)
			json_decref(pages[node].body);
	} while (cursor[0]);
	assert_int_equal(seen, l->count);
}

static void pages_give_each_item_once_and_in_order(void **state)
{
	(void)state;

	static struct kept_list lists[] = {
		{ "/v1/sandboxes?", "sandboxes", .descending = true },
		{ "/v1/sandboxes?order=asc&", "sandboxes", .descending = false },
		{ "/v1/volumes?", "volumes", .descending = true },
		{ "/v1/templates?", "templates", .descending = false },
		{ "/v1/approvals?", "approvals", .descending = false },
	};

	for (int round = 0; round < 300; round++) {
		struct kept_list *l = &lists[round % ARRAY_LEN(lists)];

		fill(l);
		read_all_pages(l);
		for (size_t i = 0; i < l->count; i++)
			json_decref(l->at[i].item);
	}
}

static void snapshots_are_made_from_checkpoints(void **state)
{
	(void)state;

	const char *target = "/snapshots?sandboxID=s&limit=1&nextToken=n";
	cleanup_free char *question = list_question(list_form_of(target), target);
	cleanup_json json_t *body =
		json_loads("{\"checkpoints\":[{\"id\":\"a\\r\\n\",\"name\":\"n\",\"created_at\":"
			   "\"1970-01-01T00:00:01.5Z\"}]}",
			   0, NULL);
	struct list_page pages[3] = { [1] = { body, true } };
	char next[LIST_CURSOR_SIZE];
	cleanup_json json_t *merged = list_merge(list_form_of(target), target, fleet_laws_fleet(),
						 pages, next);
	cleanup_free char *text = json_dumps(merged, JSON_COMPACT);

	assert_string_equal(question, "/v1/checkpoints?sandbox=s&limit=1&after=n");
	assert_string_equal(text, "[{\"snapshotID\":\"a\\r\\n\",\"names\":[\"n\"]}]");
	assert_string_equal(next, "00000000000005dca");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(file_is_read_as_people_save_it),
		cmocka_unit_test(mistakes_name_their_line_and_cause),
		cmocka_unit_test(fleet_has_up_to_its_limit_of_nodes),
		cmocka_unit_test(fleet_has_up_to_its_limit_of_retired_nodes),
		cmocka_unit_test(damaged_file_is_refused_or_sound),
		cmocka_unit_test(journey_ends_and_runs_nothing_twice_whatever_nodes_say),
		cmocka_unit_test(create_that_is_repeated_before_its_reply_goes_to_the_same_node),
		cmocka_unit_test(what_may_have_been_stored_goes_to_no_second_node),
		cmocka_unit_test(pages_give_each_item_once_and_in_order),
		cmocka_unit_test(snapshots_are_made_from_checkpoints),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
