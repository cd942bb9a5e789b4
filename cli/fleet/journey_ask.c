/* A journey's own questions to the nodes, and what follows from their answers. */
#include <stdio.h>

#include "cli/fleet/journey_state.h"
#include "cli/api/route.h"
#include "cli/crew/recipe_tag.h"
#include "cli/terminal/text.h"
#include "lib/text/url.h"

/* For this long a build or a snapshot that did not pass through this process may go unnoticed. */
#define NEWEST_MS 5000
#define CONFIGURED_MS (10ULL * 60 * 1000)

/* A plan's reply holds what a mint's is. */
static const json_t *minted_key(const struct journey *j)
{
	const json_t *key = json_object_get(j->body, "key");

	return json_is_object(key) ? key : j->body;
}

static char *named(const char *collection, const char *name, const char *rest)
{
	cleanup_buf struct buf text = BUF_INIT(ROUTE_SIZE);
	int r = buf_put(&text, collection, strlen(collection)) ?: buf_put(&text, "/", 1);

	r = r ?: url_encode(&text, span_text(name)) ?: buf_put_string(&text, rest);
	return r < 0 ? NULL : strdup((const char *)text.data);
}

static char *question_for(const struct journey *j, size_t node)
{
	static const char *const collections[] = {
		[THING_NONE] = ROUTE_TEMPLATES,	    [THING_TEMPLATE] = ROUTE_TEMPLATES,
		[THING_SANDBOX] = ROUTE_SANDBOXES,  [THING_VOLUME] = ROUTE_VOLUMES,
		[THING_BUILD] = ROUTE_BUILDS,	    [THING_CHECKPOINT] = ROUTE_CHECKPOINTS,
		[THING_APPROVAL] = "/v1/approvals", [THING_SECRET] = "/secrets",
	};
	enum way way = j->it.way;

	if (way == WAY_LIST)
		return list_question(j->it.list, j->target);
	if (way == WAY_HEALTH || way == WAY_NEW_BUILD || way == WAY_BUILDER)
		return strdup("/v1/node");
	if (way == WAY_MINT)
		return named("/v1/keys", json_text(minted_key(j), "id"),
			     j->parcel ? "" : "/record");
	if (j->it.thing == THING_SIGNATURE)
		return strdup(j->target);
	if (j->it.thing == THING_TOKEN)
		return strdup("/health");
	return named(node_set_has(&j->asked_again, node) ? ROUTE_CHECKPOINTS :
							   collections[j->it.thing],
		     j->it.name, "");
}

static void refuse_no_memory(struct journey *j)
{
	journey_refuse(j, HTTP_STATUS_SERVICE_UNAVAILABLE, "overloaded", "out of memory");
}

bool journey_question(struct journey *j, struct question *question)
{
	if (j->step != JOURNEY_ASK || !node_set_any(j->to_ask))
		return false;

	size_t node = journey_pick(j, j->to_ask);

	free(j->question);
	j->question = question_for(j, node);
	if (!j->question) {
		refuse_no_memory(j);
		return false;
	}
	j->to_ask = node_set_minus(j->to_ask, node_set_of(node));
	node_set_add(&j->awaited, node);
	*question = (struct question){
		.node = node,
		.method = j->parcel			 ? "PUT" :
			  j->it.thing == THING_SIGNATURE ? "HEAD" :
							   "GET",
		.target = j->question,
		.token = j->it.thing == THING_TOKEN ? j->token : NULL,
		.body = j->parcel,
	};
	return true;
}

static void ask_again(struct journey *j, size_t node)
{
	node_set_add(&j->asked_again, node);
	node_set_add(&j->to_ask, node);
}

static bool is_ready(const struct heard *heard)
{
	return is_success(heard->status) && json_flag(heard->body, "ready") &&
	       !json_flag(heard->body, "draining");
}

static bool is_found(const struct journey *j, const struct heard *heard)
{
	bool by_envd = j->it.thing == THING_TOKEN || j->it.thing == THING_SIGNATURE;

	/* There, 502 is also for one that is paused. */
	return is_success(heard->status) || (by_envd && heard->status == HTTP_STATUS_BAD_GATEWAY &&
					     strcmp(heard_code(heard), "sandbox_not_found") != 0);
}

static void go_there_only(struct journey *j, size_t node)
{
	j->silent = NO_NODES;
	j->is_last = true;
	journey_go(j, node_set_of(node));
}

static void hear_holder(struct journey *j, size_t node, const struct heard *heard)
{
	if (j->it.thing != THING_SECRET) {
		whereabouts_put(journey_key(j), node_set_of(node), REMEMBER_MS);
		go_there_only(j, node);
		return;
	}
	j->new_target = named("/secrets", json_text(heard->body, "name"), "");
	j->silent = j->answered = NO_NODES;
	if (j->new_target)
		journey_go(j, journey_everyone(j));
	else
		refuse_no_memory(j);
}

/* A create's template may be a checkpoint. */
static void hear_version(struct journey *j, size_t node, const struct heard *heard)
{
	const char *version = recipe_tag_of(heard->body) ?: json_text(heard->body, "version");

	if (heard->status == HTTP_STATUS_NOT_FOUND && j->it.way == WAY_ROOM &&
	    !node_set_has(&j->asked_again, node) && !strchr(j->it.name, ':'))
		ask_again(j, node);
	if (!is_success(heard->status))
		return;
	if (strcmp(json_text(heard->body, "owner"), "node") != 0) {
		j->findings[node] = (struct finding){
			MAX(text_time_ms(json_text(heard->body, "created_at")), 1),
			whereabouts_key(0, version[0] ? version : json_text(heard->body, "id")),
		};
	} else if (j->it.way == WAY_ROOM) {
		whereabouts_put(whereabouts_key(KNOWN_CONFIGURED, j->it.name), node_set_of(node),
				CONFIGURED_MS);
		j->silent = j->answered = NO_NODES;
		journey_go(j, node_set_all(j->fleet, j->has_volume));
	} else {
		go_there_only(j, node);
	}
}

static struct node_set newest_holders(const struct journey *j)
{
	const struct finding *all = j->findings, *newest = all;
	struct node_set nodes = {};

	for (size_t i = 0; i < j->fleet->node_count; i++)
		newest = all[i].created_ms > newest->created_ms ? &all[i] : newest;
	for (size_t i = 0; i < j->fleet->node_count; i++)
		if (all[i].created_ms &&
		    (all[i].created_ms == newest->created_ms || all[i].version == newest->version))
			node_set_add(&nodes, i);
	return nodes;
}

static void end_versions(struct journey *j)
{
	struct node_set newest = newest_holders(j), clear = j->absent;

	for (size_t i = 0; i < j->fleet->node_count; i++)
		if (j->findings[i].created_ms)
			node_set_add(&clear, i);

	bool is_sure = node_set_count(clear) == j->fleet->node_count;

	if (is_sure && j->it.way == WAY_ROOM)
		whereabouts_put(whereabouts_key(KNOWN_NEWEST + j->era, j->it.name), newest,
				NEWEST_MS);
	j->searched = is_sure && !node_set_any(newest);
	/* Where the nodes were not so clear, the request itself finds out. */
	journey_go(j, node_set_any(newest) ? newest : j->answered);
}

/* The first in the file that is ready, once all before it have answered. */
static void choose_builder(struct journey *j, bool is_over)
{
	struct node_set open = node_set_or(j->candidates, node_set_or(j->to_ask, j->awaited));
	struct node_set first = node_set_of(node_set_pick(open, 0));

	if (is_over && !node_set_any(j->candidates))
		first = node_set_of(node_set_pick(j->answered, 0));
	else if (!node_set_any(node_set_and(first, j->candidates)))
		return;
	whereabouts_put(whereabouts_key(KNOWN_BUILDER, j->it.name), first, REMEMBER_MS);
	go_there_only(j, node_set_pick(first, 0));
}

static void hear_page(struct journey *j, size_t node, const struct heard *heard)
{
	if (is_success(heard->status) && list_page_is_sound(j->it.list, heard->body)) {
		j->pages[node] = (struct list_page){
			json_incref(heard->body), heard->more || json_text(heard->body, "next")[0]
		};
		node_set_add(&j->candidates, node);
		return;
	}
	journey_note_silence(j, node,
			     is_success(heard->status) ?
				     &(struct heard){ heard->status, .why = "it sent no list" } :
				     heard);
}

static void end_list(struct journey *j)
{
	/* Such as for a mistake in the query, which any of them can word. */
	if (!node_set_any(j->candidates)) {
		go_there_only(j, node_set_pick(j->answered, 0));
		return;
	}

	json_t *body = list_merge(j->it.list, j->target, j->fleet, j->pages, j->next);
	cleanup_json json_t *names = json_array();

	for (size_t i = 0; i < j->fleet->node_count; i++)
		if (node_set_has(&j->silent, i))
			json_array_append_new(names, json_string(j->fleet->nodes[i].name));
	if (json_is_object(body))
		json_object_set(body, "unanswered", names);
	if (body)
		journey_answer(j, HTTP_STATUS_OK, body);
	else
		refuse_no_memory(j);
}

/* The node that minted a key gives its record, and the others take that with the key's text. */
static void hear_copy(struct journey *j, size_t node, const struct heard *heard)
{
	struct node_set others = node_set_minus(journey_everyone(j), node_set_of(j->node));

	if (!is_success(heard->status))
		journey_note_silence(j, node, heard);
	if (node != j->node)
		return;
	j->parcel = json_pack("{s:O,s:s}", "record", json_object_get(heard->body, "record"), "key",
			      json_text(minted_key(j), "key"));
	if (j->parcel)
		j->to_ask = others;
	else
		j->silent = others;
}

static void end_round(struct journey *j)
{
	enum way way = j->it.way;

	if (way == WAY_MINT)
		journey_answer(j, j->status, json_incref(j->body));
	else if (way == WAY_HOLDER)
		journey_end_search(j);
	else if (!node_set_any(j->answered))
		journey_refuse_silence(j);
	else if (way == WAY_HEALTH)
		journey_refuse(j, HTTP_STATUS_SERVICE_UNAVAILABLE, "node_unreachable",
			       "no node is ready; `kiln fleet status` says why");
	else if (way == WAY_LIST)
		end_list(j);
	else if (way == WAY_NEW_BUILD || way == WAY_BUILDER)
		choose_builder(j, true);
	else if (way == WAY_NEW_VOLUME && j->picked)
		journey_go(j, node_set_of(j->picked - j->fleet->nodes));
	else if (way == WAY_NEW_VOLUME)
		journey_go(j, node_set_minus(node_set_all(j->fleet, false), j->silent));
	else if (way == WAY_EVERY)
		journey_go(j, journey_everyone(j));
	else
		end_versions(j);
}

void journey_ask(struct journey *j, struct node_set nodes)
{
	enum way way = j->it.way;
	bool has_memory = true;

	j->step = JOURNEY_ASK;
	j->round++;
	j->to_ask = nodes;
	j->candidates = j->awaited = NO_NODES;
	if (way == WAY_LIST)
		has_memory = (j->pages = calloc(j->fleet->node_count, sizeof(*j->pages)));
	else if (way == WAY_ROOM || way == WAY_NEWEST)
		has_memory = (j->findings = calloc(j->fleet->node_count, sizeof(*j->findings)));
	if (!has_memory)
		refuse_no_memory(j);
	else if (!node_set_any(nodes))
		end_round(j);
}

void journey_hear(struct journey *j, size_t node, const struct heard *heard)
{
	bool is_silent = !heard->status || heard->status == HTTP_STATUS_TOO_MANY_REQUESTS ||
			 (heard->status >= HTTP_STATUS_INTERNAL_SERVER_ERROR &&
			  heard->status != HTTP_STATUS_BAD_GATEWAY);
	enum way way = j->it.way;

	j->awaited = node_set_minus(j->awaited, node_set_of(node));
	j->absent = (heard->status == HTTP_STATUS_NOT_FOUND ?
			     node_set_or :
			     node_set_minus)(j->absent, node_set_of(node));
	if (is_silent)
		journey_note_silence(j, node, heard);
	else
		node_set_add(&j->answered, node);

	if (way == WAY_MINT) {
		hear_copy(j, node, heard);
	} else if (way == WAY_LIST) {
		hear_page(j, node, heard);
	} else if (way == WAY_ROOM || way == WAY_NEWEST) {
		hear_version(j, node, heard);
	} else if (way == WAY_NEW_BUILD || way == WAY_BUILDER) {
		if (is_ready(heard))
			node_set_add(&j->candidates, node);
		choose_builder(j, false);
	} else if (way == WAY_HEALTH && is_ready(heard)) {
		j->silent = NO_NODES;
		journey_answer(j, HTTP_STATUS_OK, json_pack("{s:s}", "status", "ok"));
	} else if (way != WAY_HEALTH && is_found(j, heard)) {
		hear_holder(j, node, heard);
	}
	if (j->step == JOURNEY_ASK && !node_set_any(node_set_or(j->to_ask, j->awaited)))
		end_round(j);
}
