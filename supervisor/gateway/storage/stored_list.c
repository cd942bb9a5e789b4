/* Listing what a tenant has stored, of one kind. One reply may take several of the broker's pages. */

#include "supervisor/gateway/conn/query.h"
#include "supervisor/gateway/sandbox/list_query.h"
#include "supervisor/gateway/storage/stored_call.h"
#include "supervisor/gateway/storage/stored_json.h"

/* About what jansson takes for one. */
#define ITEM_JSON_BYTES (2 * KIB)

struct stored_list {
	struct stored_call stored;
	json_t *found;
};

static int read_query(struct storage_request *q, const struct visit *v, struct problem *problem)
{
	static const char *const v1[] = { "sandbox", "after", "name", "limit", NULL };
	static const char *const e2b[] = { "sandboxID", "nextToken", "name", "limit", NULL };
	const char *const *names = v->dialect == DIALECT_V1 ? v1 : e2b;
	struct span query = v->request->query;
	/* E2B's list of volumes has no pages. */
	bool whole = v->dialect != DIALECT_V1 && v->variant == ITEM_VOLUME;
	uint64_t limit = whole ? ITEMS_MAX : LIST_LIMIT_DEFAULT;

	if (query_check(query, names, problem) < 0 ||
	    query_text(query, names[0], q->sandbox, sizeof(q->sandbox), problem) < 0 ||
	    query_text(query, names[1], q->after, sizeof(q->after), problem) < 0 ||
	    query_text(query, "name", q->name, sizeof(q->name), problem) < 0 ||
	    query_number(query, "limit", 1, LIST_LIMIT_MAX, &limit, problem) < 0)
		return -EINVAL;
	q->kind = v->variant;
	q->limit = limit;
	return 0;
}

static void begin(struct call *c, json_t *body)
{
	struct stored_list *l = (struct stored_list *)c;
	struct problem problem;

	(void)body;
	l->found = json_array();
	if (read_query(&l->stored.request, &c->visit, &problem) < 0)
		call_fail(c, &problem);
	stored_ask(&l->stored, STORAGE_LIST);
}

static json_t *item_json(enum dialect dialect, const struct stored *stored)
{
	if (dialect == DIALECT_V1)
		return stored_json(stored);
	return stored->kind == ITEM_VOLUME ? e2b_volume_json(stored) : e2b_snapshot_json(stored);
}

static bool take_page(struct stored_list *l, struct span records)
{
	struct storage_request *q = &l->stored.request;
	struct call *c = &l->stored.call;
	struct stored stored;

	for (struct wire page = { .in = cursor_of(records) }; page.in.left > 0; q->limit--) {
		stored_fields(&page, &stored);
		if (page.error || q->limit == 0 ||
		    json_array_append_new(l->found, item_json(c->visit.dialect, &stored)) < 0)
			return false;
		memcpy(q->after, stored.place, sizeof(q->after));
		c->kind_bytes += ITEM_JSON_BYTES;
	}
	return true;
}

static void reply(struct stored_list *l, const char *next)
{
	struct call *c = &l->stored.call;

	if (c->visit.dialect == DIALECT_V1)
		call_reply(c, 200,
			   json_pack("{s:O,s:s?}",
				     c->visit.variant == ITEM_VOLUME ? "volumes" : "checkpoints",
				     l->found, "next", next));
	else
		call_reply_page(c, json_incref(l->found), next);
}

static void granted(struct call *c, const struct broker_msg *answer, struct channel_fds *fds)
{
	struct stored_list *l = (struct stored_list *)c;
	bool more = answer->page.more && answer->page.records.len > 0;

	(void)fds;
	if (!take_page(l, answer->page.records))
		call_refuse(c, PROBLEM_OVERLOADED, "the broker's answer cannot be passed on");
	else if (more && l->stored.request.limit > 0)
		call_ask(c);
	else
		reply(l, more ? l->stored.request.after : NULL);
}

static void done(struct call *c)
{
	json_decref(((struct stored_list *)c)->found);
}

void route_stored_list(const struct visit *v)
{
	static const struct call_kind kind = {
		.size = sizeof(struct stored_list),
		.json_max = STORED_BODY_MAX,
		.begin = begin,
		.granted = granted,
		.done = done,
	};

	call_start(v, &kind);
}
