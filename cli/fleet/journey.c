/* How a journey starts and ends. */
#include <stdarg.h>
#include <stdio.h>

#include "cli/fleet/journey_state.h"
#include "lib/clock.h"

uint64_t journey_era;

const char *journey_names(const struct fleet *fleet, struct node_set nodes,
			  char text[JOURNEY_NAMES_SIZE])
{
	char *at = text;

	*at = '\0';
	for (size_t i = 0; i < fleet->node_count; i++)
		if (node_set_has(&nodes, i))
			at = stpcpy(stpcpy(at, at > text ? ", " : ""), fleet->nodes[i].name);
	return text;
}

void journey_answer(struct journey *j, int status, json_t *taken)
{
	json_decref(j->body);
	j->body = taken;
	j->status = status;
	j->step = JOURNEY_ANSWER;
	j->round++;
}

void journey_refuse(struct journey *j, int status, const char *code, const char *format, ...)
{
	va_list args;

	va_start(args, format);
	vsnprintf(j->why.text, sizeof(j->why.text), format, args);
	va_end(args);
	j->code = code;
	journey_answer(j, status, NULL);
}

void journey_refuse_silence(struct journey *j)
{
	char names[JOURNEY_NAMES_SIZE];

	journey_refuse(j, HTTP_STATUS_SERVICE_UNAVAILABLE, "node_unreachable",
		       "no answer from %.150s%s", journey_names(j->fleet, j->silent, names),
		       node_set_any(j->answered) ? ", and no other node has what this needs" : "");
}

void journey_note_silence(struct journey *j, size_t node, const struct heard *heard)
{
	if (!node_set_any(j->silent))
		fail(&j->silence, 0, "%s: %s", j->fleet->nodes[node].name,
		     heard->why ?: json_text(heard->body, "message"));
	node_set_add(&j->silent, node);
	if (!heard->status)
		whereabouts_note_room(node, false);
}

size_t journey_pick(const struct journey *j, struct node_set nodes)
{
	struct node_set staying = node_set_and(nodes, node_set_all(j->fleet, false));
	struct node_set roomy = node_set_and(staying, whereabouts_room());
	struct node_set known = NO_NODES;

	if (j->it.way == WAY_ROOM && j->volume[0])
		known = whereabouts_get(whereabouts_key(THING_VOLUME, j->volume));
	else if (j->it.way == WAY_ROOM && j->idempotency_key)
		known = whereabouts_get(whereabouts_key(KNOWN_CREATE, j->idempotency_key));
	if (node_set_any(node_set_and(nodes, known)))
		return node_set_pick(known, 0);
	if (j->it.way == WAY_ROOM && node_set_any(roomy))
		return node_set_pick(roomy, j->turn);
	return node_set_pick(node_set_any(staying) ? staying : nodes, j->turn);
}

struct node_set journey_homes(const struct journey *j)
{
	size_t len = strlen(j->it.name);
	struct span name = span_of(j->it.name, len - MIN(len, SANDBOX_ID_RANDOM));
	const struct fleet_node *node = fleet_node_named(j->fleet, name);
	const struct fleet_retiree *retiree = fleet_retiree_named(j->fleet, name);

	if (j->it.thing != THING_SANDBOX)
		return journey_everyone(j);

	struct node_set homes = whereabouts_get(journey_key(j));

	if (node)
		node_set_add(&homes, node - j->fleet->nodes);
	return retiree ? node_set_or(homes, retiree->heirs) : homes;
}

void journey_search(struct journey *j)
{
	struct node_set rest = node_set_minus(journey_everyone(j), j->tried);
	bool is_read = strcmp(j->method, "POST") != 0;

	j->searched = true;
	/* A node can be asked about these only by the request itself. */
	if (j->it.thing == THING_UPLOAD || (j->it.thing == THING_SIGNATURE && is_read))
		journey_go(j, rest);
	else
		journey_ask(j, rest);
}

/* What is on a retiring node may leave it at any time, and a long body cannot follow it. */
static void find_holder(struct journey *j)
{
	struct node_set known = whereabouts_get(journey_key(j));

	if (!node_set_any(known) && j->it.thing == THING_SANDBOX)
		known = journey_homes(j);
	if (node_set_count(known) == 1 && !j->fleet->nodes[node_set_pick(known, 0)].retiring)
		journey_go(j, known);
	else
		journey_search(j);
}

static void find_room(struct journey *j)
{
	struct node_set all = journey_everyone(j), staying = node_set_all(j->fleet, false);
	struct node_set newest =
		whereabouts_get(whereabouts_key(KNOWN_NEWEST + j->era, j->it.name));

	if (j->picked)
		journey_go(j, node_set_of(j->picked - j->fleet->nodes));
	else if (!j->scouted && !j->has_volume && !node_set_any(whereabouts_room()))
		j->step = JOURNEY_SCOUT;
	else if (!j->it.name[0] ||
		 node_set_any(whereabouts_get(whereabouts_key(KNOWN_CONFIGURED, j->it.name))))
		journey_go(j, j->has_volume ? all : staying);
	else if (node_set_any(newest))
		journey_go(j, newest);
	else
		journey_ask(j, all);
}

static void find_builder(struct journey *j)
{
	struct node_set known = whereabouts_get(whereabouts_key(KNOWN_BUILDER, j->it.name));

	if (j->picked)
		journey_go(j, node_set_of(j->picked - j->fleet->nodes));
	else if (j->it.way == WAY_BUILDER && node_set_any(known))
		journey_go(j, known);
	else
		journey_ask(j, node_set_all(j->fleet, false));
}

/* A node that does not have a revoked key must not take a copy of it later. */
static void tell_everyone(struct journey *j)
{
	if (j->it.thing == THING_KEY && !strstr(j->target, "remember=") &&
	    asprintf(&j->new_target, "%s%cremember=true", j->target,
		     strchr(j->target, '?') ? '&' : '?') < 0) {
		j->new_target = NULL;
		journey_refuse(j, HTTP_STATUS_SERVICE_UNAVAILABLE, "overloaded", "out of memory");
	} else if (j->it.thing == THING_SECRET) {
		journey_ask(j, journey_everyone(j));
	} else {
		journey_go(j, journey_everyone(j));
	}
}

static void set_out(struct journey *j)
{
	switch (j->it.way) {
	case WAY_UNROUTED:
		journey_refuse(j, HTTP_STATUS_BAD_REQUEST, "invalid_request",
			       "this is about one node and not a fleet; pick one with --node NAME");
		break;
	case WAY_ANY:
	case WAY_MINT:
		journey_go(j, node_set_all(j->fleet, false));
		break;
	case WAY_ROOM:
		find_room(j);
		break;
	case WAY_HOLDER:
		find_holder(j);
		break;
	case WAY_NEW_BUILD:
	case WAY_BUILDER:
		find_builder(j);
		break;
	case WAY_HOLDERS:
	case WAY_EVERY:
		tell_everyone(j);
		break;
	default:
		journey_ask(j, journey_everyone(j));
	}
}

void journey_begin(struct journey *j)
{
	static uint64_t turn;

	/* Commands that start with nothing known should not all begin at the same node. */
	turn = turn ?: monotonic_ms();
	j->it = itinerary_of(j->method, j->target, j->sandbox, j->token);
	j->era = journey_era;
	j->turn = j->it.way == WAY_ROOM ? turn++ : 0;
	if ((j->it.way == WAY_ROOM && j->it.thing != THING_ARCHIVE) ||
	    j->it.way == WAY_NEW_VOLUME || j->it.way == WAY_NEW_BUILD)
		j->step = JOURNEY_READ;
	else
		set_out(j);
}

static const char *either_text(const json_t *object, const char *key, const char *other)
{
	return json_text(object, key)[0] ? json_text(object, key) : json_text(object, other);
}

void journey_read(struct journey *j, const json_t *body)
{
	const json_t *volumes = json_object_get(body, "volumes") ?:
					json_object_get(body, "volumeMounts");

	if (j->it.way == WAY_ROOM) {
		itinerary_take_name(either_text(body, "template", "templateID"), j->it.name);
		itinerary_take_name(json_text(json_array_get(volumes, 0), "name"), j->volume);
		j->has_volume = json_array_size(volumes) > 0;
	} else {
		itinerary_take_name(either_text(body, "name", "alias"), j->it.name);
	}
	if (j->it.way == WAY_NEW_BUILD)
		j->it.name[strcspn(j->it.name, ":")] = '\0';
	/* Two who make the same name at once then meet at one node, which refuses the second. */
	if (j->it.way == WAY_NEW_VOLUME)
		j->turn = journey_key(j);
	if (j->it.way == WAY_NEW_VOLUME && !j->it.name[0])
		j->it.way = WAY_ANY;
	set_out(j);
}

void journey_scouted(struct journey *j)
{
	j->scouted = true;
	set_out(j);
}

void journey_build_on(size_t node)
{
	whereabouts_put(whereabouts_key(KNOWN_BUILDER, ""), node_set_of(node), REMEMBER_MS);
}

void journey_done(struct journey *j)
{
	for (size_t i = 0; j->pages && i < j->fleet->node_count; i++)
		json_decref(j->pages[i].body);
	free(j->pages);
	free(j->findings);
	free(j->question);
	free(j->new_target);
	json_decref(j->parcel);
	json_decref(j->body);
	*j = (struct journey){};
}
