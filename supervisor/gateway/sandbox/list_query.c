#include "supervisor/gateway/sandbox/list_query.h"

#include <stdio.h>

#include "lib/text/ascii.h"
#include "lib/text/time_text.h"
#include "lib/text/url.h"
#include "supervisor/gateway/conn/http.h"
#include "supervisor/gateway/conn/query.h"
#include "supervisor/gateway/sandbox/life_request.h"

#define DIGITS "0123456789"
#define ID_CHARACTERS ALPHANUMERIC
#define PLACE_DIGITS_MAX 19
#define WORD_SIZE 64

void place_text(const struct sandbox_place *place, char text[PLACE_TEXT_SIZE])
{
	snprintf(text, PLACE_TEXT_SIZE, "%llu-%s", (unsigned long long)place->started_ms,
		 place->id);
}

static int read_place(struct span query, const char *name, struct sandbox_place *place,
		      struct problem *problem)
{
	char text[PLACE_TEXT_SIZE];
	int r = query_text(query, name, text, sizeof(text), problem);

	if (r < 0 || !text[0])
		return MIN(r, 0);

	size_t digits = strspn(text, DIGITS);
	const char *id = text[digits] == '-' ? text + digits + 1 : "";

	if (digits == 0 || digits > PLACE_DIGITS_MAX || !id[0] || strlen(id) >= sizeof(place->id) ||
	    id[strspn(id, ID_CHARACTERS)])
		return problem_invalid(problem, "%s is not one that a page of this list gave",
				       name);
	place->started_ms = strtoull(text, NULL, 10);
	memcpy(place->id, id, strlen(id) + 1);
	return 0;
}

/* No sandbox has a name twice, so two values for one leave none. */
static int want_pair(json_t *wanted, const char *name, const char *value,
		     struct sandbox_filter *filter, struct problem *problem)
{
	const char *before = json_string_value(json_object_get(wanted, name));

	if (before && strcmp(before, value) != 0)
		filter->limit = 0;
	if (json_object_set_new_nocheck(wanted, name, json_string_nocheck(value)) < 0)
		return problem_no_memory(problem);
	return 0;
}

static int refuse_escape(struct problem *problem)
{
	return problem_invalid(problem, "metadata has a NUL, or a %% that is not escaped");
}

static int read_v1_pairs(struct span query, json_t *wanted, struct sandbox_filter *filter,
			 struct problem *problem)
{
	static char pair[HTTP_HEAD_MAX];
	struct cursor rest = cursor_of(query);
	struct span key, value;

	while (url_next_pair(&rest, &key, &value)) {
		if (!span_equal(key, span_text("metadata")))
			continue;
		if (url_decode(value, pair, sizeof(pair)) < 0)
			return refuse_escape(problem);

		char *mark = strchr(pair, '=');

		if (!mark)
			return problem_invalid(problem, "metadata must be NAME=VALUE");
		*mark = '\0';
		if (want_pair(wanted, pair, mark + 1, filter, problem) < 0)
			return -EINVAL;
	}
	return 0;
}

static int decode_twice(struct span bytes, char text[HTTP_HEAD_MAX])
{
	return url_decode(bytes, text, HTTP_HEAD_MAX) ?:
		       url_decode(span_text(text), text, HTTP_HEAD_MAX);
}

/* The parameter holds a query of its own, whose names and values were escaped once more before. */
static int read_e2b_pairs(struct span query, json_t *wanted, struct sandbox_filter *filter,
			  struct problem *problem)
{
	static char inner[HTTP_HEAD_MAX], name[HTTP_HEAD_MAX], text[HTTP_HEAD_MAX];
	struct span key, value;

	if (query_text(query, "metadata", inner, sizeof(inner), problem) < 0)
		return -EINVAL;
	for (struct cursor rest = cursor_of(span_text(inner));
	     url_next_pair(&rest, &key, &value);) {
		if (decode_twice(key, name) < 0 || decode_twice(value, text) < 0)
			return refuse_escape(problem);
		if (want_pair(wanted, name, text, filter, problem) < 0)
			return -EINVAL;
	}
	return 0;
}

/* Older SDKs repeat the parameter, and newer ones join its values. */
static int read_states(struct span query, struct sandbox_filter *filter, struct problem *problem)
{
	struct cursor rest = cursor_of(query);
	bool running = false, paused = false;
	struct span key, value;
	char text[WORD_SIZE];

	while (url_next_pair(&rest, &key, &value)) {
		if (!span_equal(key, span_text("state")))
			continue;

		bool sound = url_decode(value, text, sizeof(text)) == 0;

		for (char *left = text, *state; sound && (state = strsep(&left, ","));) {
			if (strcmp(state, "running") == 0)
				running = true;
			else if (strcmp(state, "paused") == 0)
				paused = true;
			else
				sound = !state[0];
		}
		if (!sound)
			return problem_invalid(problem, "state must be running, paused or both");
	}
	filter->without_running = paused && !running;
	filter->without_paused = running && !paused;
	return 0;
}

static int read_e2b_rest(struct span query, struct sandbox_filter *filter, struct problem *problem)
{
	char order[WORD_SIZE], from[WORD_SIZE];

	if (query_text(query, "order", order, sizeof(order), problem) < 0 ||
	    query_text(query, "startedAfter", from, sizeof(from), problem) < 0)
		return -EINVAL;
	filter->oldest_first = strcmp(order, "asc") == 0;
	if (order[0] && !filter->oldest_first && strcmp(order, "desc") != 0)
		return problem_invalid(problem, "order must be asc or desc");
	if (from[0] && time_read(from, &filter->started_from_ms) < 0)
		return problem_invalid(problem,
				       "startedAfter must be a time like 2030-01-31T12:00:00Z");
	return 0;
}

int list_query_read(enum list_api api, struct span query, struct sandbox_filter *filter,
		    struct buf *metadata, struct problem *problem)
{
	static const char *const names[][8] = {
		[LIST_V1] = { "template", "metadata", "limit", "after", "state" },
		[LIST_E2B_OLD] = { "metadata" },
		[LIST_E2B] = { "template", "metadata", "limit", "nextToken", "state", "order",
			       "startedAfter" },
	};
	uint64_t limit = api == LIST_E2B_OLD ? SLOTS_MAX : LIST_LIMIT_DEFAULT;
	cleanup_json json_t *wanted = json_object();

	if (query_check(query, names[api], problem) < 0 ||
	    query_number(query, "limit", 1, LIST_LIMIT_MAX, &limit, problem) < 0)
		return -EINVAL;
	*filter = (struct sandbox_filter){ .limit = limit };
	if (query_text(query, "template", filter->template, sizeof(filter->template), problem) <
		    0 ||
	    read_place(query, api == LIST_V1 ? "after" : "nextToken", &filter->after, problem) <
		    0 ||
	    (api == LIST_V1 ? read_v1_pairs : read_e2b_pairs)(query, wanted, filter, problem) < 0 ||
	    read_states(query, filter, problem) < 0 ||
	    (api == LIST_E2B && read_e2b_rest(query, filter, problem) < 0) ||
	    metadata_read(wanted, metadata, problem) < 0)
		return -EINVAL;
	filter->without_paused |= api == LIST_E2B_OLD;
	filter->metadata = buf_span(metadata);
	return 0;
}
