/* Listing a tenant's sandboxes, in both APIs. One reply may take several of the broker's pages. */
#include <stdio.h>

#include "supervisor/gateway/call/call.h"
#include "supervisor/gateway/limits.h"
#include "supervisor/gateway/sandbox/life_json.h"
#include "supervisor/gateway/sandbox/list_query.h"

struct listing {
	struct call call;
	struct sandbox_filter filter; /* of what is still to come */
	struct buf metadata;
	/* The reply so far. As jansson's values, metadata could take fifty times the room. */
	struct buf text;
	size_t count;
};

static int put_text(struct listing *l, const char *text)
{
	return buf_put(&l->text, text, strlen(text));
}

/* Returns whether r tells of success. */
static bool check_put(struct listing *l, int r)
{
	l->call.kind_bytes = l->metadata.capacity + l->text.capacity;
	if (r == -EMSGSIZE)
		call_refuse(&l->call, PROBLEM_TOO_LARGE,
			    "the list is over %zu bytes; ask for it in smaller pages",
			    limits.reply_bytes);
	else if (r < 0)
		call_refuse(&l->call, PROBLEM_OVERLOADED, "the list cannot be made: %s",
			    strerror(-r));
	return r == 0;
}

static void begin(struct call *c, json_t *body)
{
	struct listing *l = (struct listing *)c;
	struct problem problem;

	(void)body;
	l->metadata = BUF_INIT(SANDBOX_METADATA_MAX);
	l->text = BUF_INIT(limits.reply_bytes);
	if (list_query_read(c->visit.variant, c->visit.request->query, &l->filter, &l->metadata,
			    &problem) < 0) {
		call_fail(c, &problem);
		return;
	}
	check_put(l, put_text(l, c->visit.variant == LIST_V1 ? "{\"sandboxes\":[" : "["));
	c->ask.type = BROKER_ASK_LIST;
	c->ask.filter = &l->filter;
	call_ask(c);
}

static int take_record(struct listing *l, struct wire *page)
{
	struct sandbox_record record;

	sandbox_record_fields(page, &record);
	if (page->error || l->filter.limit == 0)
		return -EBADMSG;
	l->filter.limit--;
	l->filter.after.started_ms = record.started_ms;
	memcpy(l->filter.after.id, record.id, sizeof(record.id));

	cleanup_json json_t *item = l->call.visit.variant == LIST_V1 ? sandbox_json(&record) :
								       e2b_listed_json(&record);

	if (!item)
		return -ENOMEM;
	return put_text(l, l->count++ > 0 ? "," : "") ?: json_put(&l->text, item);
}

static void reply(struct listing *l, bool more)
{
	struct http_reply head = { .status = 200 };
	char next[PLACE_TEXT_SIZE], header[sizeof(CALL_NEXT_HEADER "\r\n") + PLACE_TEXT_SIZE];
	char end[PLACE_TEXT_SIZE + 16] = "]\n";

	place_text(&l->filter.after, next);
	if (l->call.visit.variant == LIST_V1 && more)
		snprintf(end, sizeof(end), "],\"next\":\"%s\"}\n", next);
	else if (l->call.visit.variant == LIST_V1)
		snprintf(end, sizeof(end), "],\"next\":null}\n");
	else if (more)
		head.headers = span_of(header, snprintf(header, sizeof(header),
							CALL_NEXT_HEADER "%s\r\n", next));
	if (check_put(l, put_text(l, end)))
		call_reply_text(&l->call, head, buf_span(&l->text));
}

static void granted(struct call *c, const struct broker_msg *answer, struct channel_fds *fds)
{
	struct listing *l = (struct listing *)c;
	struct wire page = { .in = cursor_of(answer->page.records) };
	/* A filter that nothing can pass has a limit of 0, which is no reason for another page. */
	bool more = answer->page.more && answer->page.records.len > 0;

	(void)fds;
	while (page.in.left > 0)
		if (!check_put(l, take_record(l, &page)))
			return;
	if (more && l->filter.limit > 0)
		call_ask(c);
	else
		reply(l, more);
}

static void done(struct call *c)
{
	buf_done(&((struct listing *)c)->metadata);
	buf_done(&((struct listing *)c)->text);
}

static void route_list(const struct visit *v)
{
	static const struct call_kind kind = {
		.size = sizeof(struct listing),
		.begin = begin,
		.granted = granted,
		.done = done,
	};

	call_start(v, &kind);
}

const struct route list_routes[] = {
	{ "GET", "/v1/sandboxes", route_list, DIALECT_V1, LIST_V1 },
	{ "GET", "/sandboxes", route_list, DIALECT_E2B, LIST_E2B_OLD },
	{ "GET", "/v2/sandboxes", route_list, DIALECT_E2B, LIST_E2B },
	{ 0 },
};
