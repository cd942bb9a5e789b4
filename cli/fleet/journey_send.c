/* Where a journey's request goes next, and what follows from the reply. */
#include "cli/api/route.h"
#include "cli/fleet/journey_state.h"

/* Of several replies, the client gets the first of the highest rank. */
enum rank {
	RANK_NONE,
	RANK_UNKNOWN_KEY,
	RANK_ABSENT,
	RANK_REFUSED,
	RANK_DONE,
};

static bool goes_to_all(const struct journey *j)
{
	return j->it.way == WAY_HOLDERS || j->it.way == WAY_EVERY;
}

static bool has_code(const struct heard *heard, const char *code)
{
	return strcmp(heard_code(heard), code) == 0;
}

static void keep(struct journey *j, enum rank rank, const struct heard *heard)
{
	if ((int)rank <= j->rank)
		return;
	json_decref(j->body);
	j->body = json_incref(heard->body);
	j->status = heard->status;
	j->rank = rank;
}

static void answer_as_kept(struct journey *j)
{
	journey_answer(j, j->status, json_incref(j->body));
}

static void remember(uint64_t kind, const char *name, size_t node)
{
	if (name[0])
		whereabouts_put(whereabouts_key(kind, name), node_set_of(node), REMEMBER_MS);
}

static void send_to(struct journey *j, size_t node)
{
	if (j->spent) {
		journey_refuse(
			j, HTTP_STATUS_SERVICE_UNAVAILABLE, "node_unreachable",
			"the node %s did not take this request, which is too long to be kept "
			"for another; send it again",
			j->fleet->nodes[j->node].name);
		return;
	}
	node_set_add(&j->tried, node);
	j->node = node;
	j->step = JOURNEY_SEND;
	j->round++;
	/* A client that gives up waiting repeats it before any reply has come. */
	if (j->it.way == WAY_ROOM && j->idempotency_key)
		remember(KNOWN_CREATE, j->idempotency_key, j->node);
	/* Only one node has a volume, so its queue is the place to wait. */
	j->hasty = j->it.way == WAY_ROOM && !j->bulky && !j->has_volume && !j->waited &&
		   node_set_any(node_set_minus(j->candidates, j->tried));
}

void journey_end_search(struct journey *j)
{
	struct node_set witnesses = node_set_any(j->absent) ? j->absent : j->answered;

	j->silent = node_set_and(j->silent, node_set_any(j->answered) ? journey_homes(j) :
									journey_everyone(j));
	if (node_set_any(j->silent)) {
		journey_refuse_silence(j);
	} else if (j->rank != RANK_NONE) {
		answer_as_kept(j);
	} else {
		/* It has the words for that, in the client's own API. */
		j->is_last = true;
		send_to(j, node_set_pick(witnesses, 0));
	}
}

static void end_for_all(struct journey *j)
{
	struct node_set missed = j->missed;
	char names[JOURNEY_NAMES_SIZE];
	struct error why = j->why;

	if (j->it.way == WAY_EVERY)
		missed = node_set_or(missed, j->silent);
	if (j->rank == RANK_DONE && node_set_any(missed))
		journey_refuse(j, HTTP_STATUS_INTERNAL_SERVER_ERROR, "partly_done",
			       "this was done on other nodes, but not on %.150s%s%s; repeat it",
			       journey_names(j->fleet, missed, names), why.text[0] ? ": " : "",
			       why.text);
	else if (j->rank < RANK_REFUSED && node_set_any(j->silent))
		journey_refuse_silence(j);
	else
		answer_as_kept(j);
}

/* The nodes that have the template have not the volume. */
static bool are_apart(const struct journey *j)
{
	return j->it.way == WAY_ROOM && !j->picked && j->rank == RANK_ABSENT &&
	       has_code(&(struct heard){ .body = j->body }, "volume_not_found") &&
	       node_set_count(node_set_or(j->candidates, j->silent)) < j->fleet->node_count;
}

static void run_out(struct journey *j)
{
	bool may_be_there = j->it.way == WAY_ROOM && j->rank == RANK_ABSENT &&
			    node_set_any(j->silent);

	if (j->it.way == WAY_HOLDER)
		(j->searched ? journey_end_search : journey_search)(j);
	else if (goes_to_all(j))
		end_for_all(j);
	else if (j->rank == RANK_NONE || may_be_there)
		journey_refuse_silence(j);
	else if (are_apart(j))
		journey_refuse(
			j, HTTP_STATUS_NOT_FOUND, "volume_not_found",
			"no node has both the newest %s and the volumes: %.200s. `kiln fleet "
			"apply` builds a template on every node",
			j->it.name, json_text(j->body, "message"));
	else
		answer_as_kept(j);
}

static void go_on(struct journey *j)
{
	struct node_set untried = node_set_minus(j->candidates, j->tried);

	if (node_set_any(untried)) {
		send_to(j, journey_pick(j, untried));
	} else if (node_set_any(j->full)) {
		size_t node = journey_pick(j, j->full);

		j->full = node_set_minus(j->full, node_set_of(node));
		j->waited = true;
		send_to(j, node);
	} else {
		run_out(j);
	}
}

void journey_go(struct journey *j, struct node_set candidates)
{
	j->candidates = candidates;
	go_on(j);
}

bool journey_minds(const struct journey *j, int status)
{
	enum way way = j->it.way;

	if (goes_to_all(j))
		return true;
	if (is_success(status))
		return way == WAY_MINT || way == WAY_NEW_BUILD || way == WAY_BUILDER;
	return status >= HTTP_STATUS_BAD_REQUEST && !j->is_last;
}

/* A node says these before it has done anything, and another may not. */
static bool lacks_thing(const struct journey *j, const struct heard *heard)
{
	static const char *const codes[] = {
		[THING_SANDBOX] = "sandbox_not_found", [THING_TOKEN] = "sandbox_not_found",
		[THING_VOLUME] = "volume_not_found",   [THING_BUILD] = "build_not_found",
		[THING_APPROVAL] = "item_not_found",   [THING_UPLOAD] = "bad_token",
	};

	if (j->it.way != WAY_HOLDER)
		return heard->status == HTTP_STATUS_NOT_FOUND && !has_code(heard, "not_found");
	if (j->it.thing == THING_SIGNATURE)
		return heard->status == HTTP_STATUS_UNAUTHORIZED &&
		       strstr(json_text(heard->body, "message"), "invalid signature");
	return has_code(heard, codes[j->it.thing]);
}

/* A broker that restarts, or is too slow, may have stored it all the same. */
static bool may_be_stored(const struct journey *j, const struct heard *heard)
{
	return (j->it.way == WAY_NEW_VOLUME || j->it.thing == THING_ARCHIVE) &&
	       has_code(heard, "not_ready");
}

static bool is_unable(const struct journey *j, const struct heard *heard)
{
	return j->it.way != WAY_HOLDER && !may_be_stored(j, heard) &&
	       (heard->status == HTTP_STATUS_SERVICE_UNAVAILABLE || has_code(heard, "disk_full"));
}

static void learn(const struct journey *j, const struct heard *heard)
{
	const char *build = json_text(heard->body, "buildID");
	char token[THING_NAME_SIZE];

	switch (j->it.way) {
	case WAY_ROOM:
		remember(THING_VOLUME, j->volume, j->node);
		break;
	case WAY_HOLDER:
	case WAY_NEW_VOLUME:
		if (j->it.thing != THING_SANDBOX)
			remember(j->it.thing, j->it.name, j->node);
		break;
	case WAY_NEW_BUILD:
	case WAY_BUILDER:
		remember(KNOWN_BUILDER, j->it.name, j->node);
		remember(THING_BUILD, build[0] ? build : json_text(heard->body, "id"), j->node);
		remember(THING_UPLOAD,
			 route_parameter(json_text(heard->body, "url"), "token", token,
					 sizeof(token)),
			 j->node);
		break;
	default:
		break;
	}
}

static void take_from_one_of_all(struct journey *j, const struct heard *heard)
{
	bool is_absent = heard->status == HTTP_STATUS_NOT_FOUND;
	bool should_have = j->it.way == WAY_EVERY && strcmp(j->method, "DELETE") != 0;

	keep(j,
	     is_success(heard->status) ? RANK_DONE :
	     is_absent		       ? RANK_ABSENT :
					 RANK_REFUSED,
	     heard);
	if (!is_success(heard->status) && (!is_absent || should_have)) {
		node_set_add(&j->missed, j->node);
		fail(&j->why, 0, "%.250s", json_text(heard->body, "message"));
	}
}

static void relay(struct journey *j, const struct heard *heard)
{
	bool mints = j->it.way == WAY_MINT && heard->status == HTTP_STATUS_CREATED;

	if (is_success(heard->status))
		learn(j, heard);
	/* Only these may have had another outcome, had all nodes answered. */
	if (j->it.way != WAY_NEWEST && j->it.way != WAY_NEW_VOLUME)
		j->silent = NO_NODES;
	j->step = JOURNEY_RELAY;
	if (mints && heard->body && j->fleet->node_count > 1) {
		keep(j, RANK_DONE, heard);
		journey_ask(j, node_set_of(j->node));
	}
}

static void take_silence(struct journey *j, const struct heard *heard)
{
	journey_note_silence(j, j->node, heard);
	if (!heard->unread && !goes_to_all(j))
		journey_refuse(
			j, HTTP_STATUS_INTERNAL_SERVER_ERROR, "node_lost",
			"the node %s was lost before its answer, so the request may or may not "
			"have taken effect",
			j->fleet->nodes[j->node].name);
	else if (j->is_last)
		journey_refuse_silence(j);
	else
		go_on(j);
}

void journey_sent(struct journey *j, const struct heard *heard)
{
	bool is_full = j->it.way == WAY_ROOM && has_code(heard, "pool_full");
	/* All nodes have said that they have no such template. */
	bool is_final = j->is_last || (j->it.way == WAY_ROOM && j->searched &&
				       heard->status == HTTP_STATUS_NOT_FOUND);
	bool is_relayed = false;

	journey_era += j->it.renews;
	if (j->it.way == WAY_ROOM && (is_full || is_unable(j, heard)))
		whereabouts_note_room(j->node, false);
	if (!heard->status) {
		take_silence(j, heard);
		return;
	}
	node_set_add(&j->answered, j->node);
	j->silent = node_set_minus(j->silent, node_set_of(j->node));
	if (goes_to_all(j))
		take_from_one_of_all(j, heard);
	else if (!is_final && is_full && j->hasty)
		node_set_add(&j->full, j->node);
	else if (!is_final && is_unable(j, heard))
		keep(j, RANK_REFUSED, heard);
	else if (!is_final && lacks_thing(j, heard))
		keep(j, RANK_ABSENT, heard);
	else if (!is_final && j->it.way != WAY_HOLDER && has_code(heard, "bad_key"))
		keep(j, RANK_UNKNOWN_KEY, heard);
	else
		is_relayed = true;
	if (is_relayed)
		relay(j, heard);
	else
		go_on(j);
}
