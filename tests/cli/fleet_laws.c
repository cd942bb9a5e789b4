#include "tests/cli/fleet_laws.h"

#include <assert.h>

#include "cli/api/reply.h"
#include "cli/fleet/journey.h"

#define STEPS_MAX 40
#define TAIL "0123456789abcdefghij"
#define HOST_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789.:-"

const struct fleet *fleet_laws_fleet(void)
{
	static const char text[] = "{name: f.test, haproxy: h, nodes: {ann: a, bob: b, cy: c},"
				   " retired: {cy: [ann], old: [bob]}}";
	static struct fleet fleet;
	struct error err;

	if (fleet.node_count == 0)
		assert(fleet_file_parse(span_text(text), &fleet, &err) == 0);
	return &fleet;
}

static bool is_one_word(const char *text)
{
	return text[0] && !text[strspn(text, HOST_CHARACTERS)];
}

int fleet_laws_file(struct span text)
{
	static struct fleet fleet;
	struct error err = { "" };
	int r = fleet_file_parse(text, &fleet, &err);

	assert(r == 0 || err.text[0]);
	if (r < 0)
		return r;
	assert(node_set_any(node_set_all(&fleet, false)) && is_one_word(fleet.haproxy.host));
	for (const struct fleet_node *n = fleet.nodes; n < fleet.nodes + fleet.node_count; n++) {
		assert(fleet_node_named(&fleet, span_text(n->name)) == n);
		assert(is_one_word(fleet_host(&fleet, n).text) && is_one_word(n->address.host));
	}
	for (size_t i = 0; i < fleet.retired_count; i++)
		assert(!node_set_any(
			node_set_minus(fleet.retired[i].heirs, node_set_all(&fleet, true))));
	return 0;
}

static const char *const requests[][2] = {
	{ "POST", "/v1/run" },
	{ "POST", "/sandboxes" },
	{ "POST", "/v1/import" },
	{ "POST", "/v1/sandboxes/ann" TAIL "/exec" },
	{ "DELETE", "/sandboxes/cy" TAIL },
	{ "POST", "/sandboxes/old" TAIL "/snapshots" },
	{ "POST", "/sandboxes/x/pause" },
	{ "GET", "/files?signature=s" },
	{ "POST", "/files?signature=s" },
	{ "PUT", "/template-uploads/h?token=t" },
	{ "POST", "/v3/templates" },
	{ "GET", "/templates/app/files/h" },
	{ "POST", "/v1/builds" },
	{ "DELETE", "/v1/builds/b" },
	{ "POST", "/volumes" },
	{ "PATCH", "/v1/volumes/v/tree" },
	{ "GET", "/v1/checkpoints/c/export" },
	{ "GET", "/v2/templates/team%2Fapp" },
	{ "POST", "/v1/approvals/a/approve" },
	{ "POST", "/v1/keys" },
	{ "POST", "/v1/policy/explain" },
	{ "GET", "/snapshots?nextToken=1" },
	{ "GET", "/v1/sandboxes" },
	{ "GET", "/health" },
	{ "GET", "/v1/node" },
	{ "DELETE", "/templates/app" },
	{ "DELETE", "/v1/keys/k" },
	{ "POST", "/secrets/s" },
};

static const char *const bodies[] = {
	"",
	"{}",
	"{\"name\":\"app\",\"template\":\"app\"}",
	"{\"volumes\":[{\"name\":\"v\"}]}",
};

static const struct {
	int status;
	bool acted; /* or may have */
	const char *body;
} answers[] = {
	{ 0, false, "" },
	{ 0, true, "" },
	{ 200, true, "{\"ready\":true,\"sandboxes\":[],\"checkpoints\":[{}],\"record\":\"r\"}" },
	{ 200, true, "{\"owner\":\"node\",\"name\":\"n\"}" },
	{ 200, true, "{\"version\":\"v\",\"created_at\":\"2030-01-01T00:00:00.5Z\"}" },
	{ 201, true, "{\"id\":\"k\",\"key\":\"text\",\"url\":\"?token=t\"}" },
	{ 204, true, "" },
	{ 401, false, "{\"code\":\"bad_key\"}" },
	{ 401, false, "{\"code\":\"bad_token\",\"message\":\"invalid signature\"}" },
	{ 404, false, "{\"code\":\"template_not_found\"}" },
	{ 404, false, "{\"code\":\"volume_not_found\"}" },
	{ 404, false, "{\"code\":\"build_not_found\"}" },
	{ 502, false, "{\"error_code\":\"sandbox_not_found\"}" },
	{ 429, false, "{\"code\":\"pool_full\"}" },
	{ 503, false, "{\"code\":\"draining\"}" },
	{ 500, true, "{\"code\":\"storage_failed\"}" },
	{ 502, true, "{\"code\":\"sandbox_failed\"}" },
};

static size_t choose(struct cursor *choices, size_t count)
{
	uint64_t byte = 0;

	cursor_uint(choices, 1, &byte);
	return byte % count;
}

/* Returns whether the node may have acted. */
static bool answer(struct journey *j, size_t node, struct cursor *choices)
{
	size_t i = choose(choices, ARRAY_LEN(answers));
	cleanup_json json_t *body = json_loads(answers[i].body, 0, NULL);
	struct heard heard = { .status = answers[i].status,
			       .body = body,
			       .why = answers[i].status ? NULL : "gone",
			       .unread = !answers[i].acted };

	assert(node < j->fleet->node_count);
	if (j->step == JOURNEY_SEND)
		journey_sent(j, &heard);
	else
		journey_hear(j, node, &heard);
	return answers[i].acted;
}

void fleet_laws_journey(struct span bytes)
{
	struct cursor choices = cursor_of(bytes);
	const char *const *request = requests[choose(&choices, ARRAY_LEN(requests))];
	cleanup_json json_t *body = json_loads(bodies[choose(&choices, ARRAY_LEN(bodies))], 0,
					       NULL);
	struct journey j = { .fleet = fleet_laws_fleet(),
			     .method = request[0],
			     .target = request[1] };
	struct node_set acted = {};
	struct question question;

	j.bulky = choose(&choices, 4) == 0;
	journey_begin(&j);
	for (int steps = 0; j.step < JOURNEY_RELAY; steps++) {
		bool is_for_all = j.it.way == WAY_EVERY || j.it.way == WAY_HOLDERS;
		size_t node = j.node;

		assert(steps < STEPS_MAX);
		if (j.step == JOURNEY_READ) {
			journey_read(&j, body);
		} else if (j.step == JOURNEY_SCOUT) {
			journey_scouted(&j);
		} else if (j.step == JOURNEY_ASK) {
			assert(journey_question(&j, &question) &&
			       !strpbrk(question.target, " \r\n"));
			answer(&j, question.node, &choices);
		} else {
			/* Nothing runs twice, and no node gets what was not kept whole. */
			assert(is_for_all ? !node_set_has(&acted, node) : !node_set_any(acted));
			assert(!j.spent && !(j.hasty && j.bulky));
			j.spent = j.bulky;
			if (answer(&j, node, &choices))
				node_set_add(&acted, node);
		}
	}
	assert(j.step == JOURNEY_RELAY || j.status >= HTTP_STATUS_OK);
	/* After a 503 the SDKs send it again. */
	if (node_set_any(acted) && j.step == JOURNEY_ANSWER && j.it.way != WAY_EVERY &&
	    j.it.way != WAY_HOLDERS)
		assert(j.status != HTTP_STATUS_SERVICE_UNAVAILABLE);
	journey_done(&j);
}

void fleet_laws_pages(struct span text)
{
	cleanup_free char *copy = strndup(text.len ? (const char *)text.data : "", text.len);
	char *rest = copy, *target = strsep(&rest, "\n"), next[LIST_CURSOR_SIZE];
	const struct fleet *fleet = fleet_laws_fleet();
	struct itinerary it = itinerary_of("GET", target, NULL, NULL);
	struct list_page pages[3] = {};

	assert(!strchr(it.name, '/') || it.thing == THING_SIGNATURE || it.thing == THING_UPLOAD);
	if (it.way != WAY_LIST)
		return;
	for (size_t i = 0; rest && i < ARRAY_LEN(pages); i++) {
		cleanup_json json_t *body = json_loads(strsep(&rest, "\n"), 0, NULL);

		if (list_page_is_sound(it.list, body))
			pages[i] = (struct list_page){ json_incref(body), i == 1 };
	}

	cleanup_free char *question = list_question(it.list, target);
	cleanup_json json_t *merged = list_merge(it.list, target, fleet, pages, next);

	assert(question && merged && !strpbrk(next, " \r\n"));
	for (size_t i = 0; i < ARRAY_LEN(pages); i++)
		json_decref(pages[i].body);
}
