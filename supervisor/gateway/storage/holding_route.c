/* An operator's routes for all tenants' items: listing, copying whole, and the stages of a move. */
#include <ctype.h>
#include <strings.h>

#include "lib/msg/holding_msg.h"
#include "supervisor/gateway/conn/query.h"
#include "supervisor/gateway/storage/stored_call.h"
#include "supervisor/gateway/storage/stored_json.h"
#include "supervisor/gateway/storage/transfer.h"

#define STAGE_SIZE 16

static int read_node(struct span query, const char *name, struct transit *transit,
		     struct problem *problem)
{
	if (query_text(query, name, transit->node, sizeof(transit->node), problem) < 0)
		return -EINVAL;
	for (const char *at = transit->node; *at; at++)
		if (!isalnum((unsigned char)*at))
			return problem_invalid(problem, "%s is not a node's name", name);
	return 0;
}

static int read_ticket(struct span query, struct transit *transit, struct problem *problem)
{
	int r = query_number(query, "ticket", 1, INT64_MAX, &transit->ticket, problem);

	return r == 0 ? problem_invalid(problem, "ticket is required") : MIN(r, 0);
}

static int read_mark(struct span query, struct storage_request *q, struct problem *problem)
{
	struct transit *transit = &q->transit;
	char stage[STAGE_SIZE];

	if (query_check(query, (const char *[]){ "stage", "to", "ticket", "resume_ms", NULL },
			problem) < 0 ||
	    query_number(query, "resume_ms", 0, SANDBOX_LIFE_MAX_MS, &q->life_ms, problem) < 0 ||
	    query_text(query, "stage", stage, sizeof(stage), problem) < 0 ||
	    read_node(query, "to", transit, problem) < 0 ||
	    read_ticket(query, transit, problem) < 0)
		return -EINVAL;
	while (transit->stage < TRANSIT_ARRIVING &&
	       strcmp(stage, transit_stage_names[transit->stage]) != 0)
		transit->stage++;
	if (transit->stage == TRANSIT_ARRIVING)
		return problem_invalid(problem, "stage must be leaving, left or settled");
	if ((transit->stage == TRANSIT_LEAVING) != !!transit->node[0])
		return problem_invalid(problem, "to goes with the stage leaving, and no other");
	return 0;
}

static int read_copy_in(const struct visit *v, struct storage_request *q, struct problem *problem)
{
	struct span query = v->request->query;

	if (query_check(query, (const char *[]){ "tenant", "from", "ticket", NULL }, problem) < 0 ||
	    query_text(query, "tenant", q->tenant, sizeof(q->tenant), problem) < 0 ||
	    read_node(query, "from", &q->transit, problem) < 0)
		return -EINVAL;
	if (!tenant_name_is_sound(q->tenant))
		return problem_invalid(problem, "tenant must be a tenant's name");
	if (!v->request->has_body ||
	    strcasecmp(http_header(v->request, "Content-Encoding") ?: "identity", "identity") != 0)
		return problem_invalid(problem,
				       "the body must be an archive, just as it was copied");
	if (!q->transit.node[0])
		return query_check(query, (const char *[]){ "tenant", NULL }, problem);
	q->transit.stage = TRANSIT_ARRIVING;
	return read_ticket(query, &q->transit, problem);
}

static int read_request(const struct visit *v, struct storage_request *q, struct problem *problem)
{
	struct span query = v->request->query;

	if (v->variant == STORAGE_INVENTORY)
		return query_check(query, (const char *[]){ "after", NULL }, problem) ?:
			       MIN(query_text(query, "after", q->after, sizeof(q->after), problem),
				   0);
	if (stored_path_name(v, q->name, sizeof(q->name), problem) < 0)
		return -EINVAL;
	switch (v->variant) {
	case STORAGE_MARK:
		return read_mark(query, q, problem);
	case STORAGE_DISCARD:
		return query_check(query, (const char *[]){ "ticket", NULL }, problem) ?:
			       read_ticket(query, &q->transit, problem);
	case STORAGE_COPY_IN:
		return read_copy_in(v, q, problem);
	default:
		return v->request->legacy ? problem_invalid(problem, "a copy needs HTTP/1.1") :
					    query_check(query, (const char *[]){ NULL }, problem);
	}
}

static void route_copy(const struct visit *v)
{
	struct transfer_order order = { .storage.action = v->variant };
	struct problem problem;

	if (read_request(v, &order.storage, &problem) < 0 ||
	    transfer_start(v, &order, &problem) < 0)
		conn_send_problem(v->conn, &problem);
}

static void begin(struct call *c, json_t *body)
{
	struct stored_call *s = (struct stored_call *)c;
	struct problem problem;

	if (json_object_size(body) > 0)
		call_refuse(c, PROBLEM_INVALID_REQUEST, "this route takes a query, and no body");
	else if (read_request(&c->visit, &s->request, &problem) < 0)
		call_fail(c, &problem);
	stored_ask(s, c->visit.variant);
}

static json_t *page_json(const struct broker_msg *answer)
{
	cleanup_json json_t *items = json_array();
	struct holding h = { 0 };

	for (struct wire page = { .in = cursor_of(answer->page.records) }; page.in.left > 0;) {
		holding_fields(&page, &h);
		if (page.error || json_array_append_new(items, holding_json(&h)) < 0)
			return NULL;
	}
	return json_pack("{s:O,s:s?}", "items", items, "next",
			 answer->page.more ? h.stored.place : NULL);
}

static void granted(struct call *c, const struct broker_msg *answer, struct channel_fds *fds)
{
	(void)fds;
	if (c->visit.variant == STORAGE_INVENTORY)
		call_reply(c, 200, page_json(answer));
	else
		call_reply_empty(c);
}

static void route_holding(const struct visit *v)
{
	static const struct call_kind kind = {
		.size = sizeof(struct stored_call),
		.json_max = STORED_BODY_MAX,
		.begin = begin,
		.granted = granted,
	};

	call_start(v, &kind);
}

const struct route holding_routes[] = {
	{ "GET", "/v1/node/items", route_holding, DIALECT_V1, STORAGE_INVENTORY },
	{ "GET", "/v1/node/items/{name}", route_copy, DIALECT_V1, STORAGE_COPY_OUT },
	{ "PUT", "/v1/node/items/{name}", route_copy, DIALECT_V1, STORAGE_COPY_IN },
	{ "DELETE", "/v1/node/items/{name}", route_holding, DIALECT_V1, STORAGE_DISCARD },
	{ "POST", "/v1/node/items/{name}/transit", route_holding, DIALECT_V1, STORAGE_MARK },
	{ 0 },
};
