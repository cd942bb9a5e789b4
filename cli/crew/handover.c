#include "cli/crew/handover.h"

#include <stdio.h>
#include <strings.h>
#include <uv.h>

#include "cli/crew/items.h"
#include "cli/terminal/text.h"
#include "lib/clock.h"

/* For an item that a request which began earlier still uses. */
#define BUSY_MS 70000
#define STEP_BYTES (256 * KIB)
/* Any JSON reader holds so many bits exactly. */
#define TICKET_MASK ((1ULL << 53) - 1)

#define json_for_each_back(value, array)                 \
	for (size_t value##_at = json_array_size(array); \
	     (value = json_array_get(array, --value##_at));)

static int ask(struct member *m, const char *method, const json_t *item, const char *rest,
	       struct error *err)
{
	struct route route = route_named(ROUTE_ITEMS, json_text(item, "item"), rest);
	uint64_t end_ms = monotonic_ms() + BUSY_MS;
	int r;

	while ((r = member_ask(m, method, route.text, NULL, err)) == -EREMOTEIO &&
	       reply_refused_as(&m->api.reply, "overloaded") && api_pause(end_ms))
		;
	return r;
}

static bool was_refused(const struct member *m, int code, const char *as)
{
	return code == -EREMOTEIO && reply_refused_as(&m->api.reply, as);
}

/* The item then says so too. */
static int mark_leaving(struct member *source, json_t *item, const char *heir, struct error *err)
{
	unsigned long long ticket = 0;
	char rest[128];
	int r = uv_random(NULL, NULL, &ticket, sizeof(ticket), 0, NULL);

	if (r < 0)
		return fail(err, r, "cannot make a ticket: %s", uv_strerror(r));
	ticket = (ticket & TICKET_MASK) | 1;
	snprintf(rest, sizeof(rest), "/transit?stage=leaving&to=%s&ticket=%llu", heir, ticket);
	r = ask(source, "POST", item, rest, err);
	if (r == 0 && json_object_set_new(item, "transit",
					  json_pack("{s:s,s:s,s:I}", "stage", "leaving", "node",
						    heir, "ticket", (json_int_t)ticket)) < 0)
		return fail(err, -ENOMEM, "out of memory");
	return r;
}

static int mark(struct member *m, const json_t *item, const char *stage, bool resumes,
		struct error *err)
{
	char rest[128];

	snprintf(rest, sizeof(rest), "/transit?stage=%s&ticket=%llu&resume_ms=%llu", stage,
		 item_ticket(item), resumes ? json_count(item, "resume_ms") : 0);
	return ask(m, "POST", item, rest, err);
}

static int discard(struct member *m, const json_t *item, struct error *err)
{
	char rest[64];

	snprintf(rest, sizeof(rest), "?ticket=%llu", item_ticket(item));

	int r = ask(m, "DELETE", item, rest, err);

	return was_refused(m, r, "item_not_found") ? 0 : r;
}

struct relay {
	struct member *heir;
	struct route route;
	bool begun;
};

static int relay_step(struct relay *relay, struct error *err)
{
	return api_step(&relay->heir->api, NULL, 0, API_STORAGE_MS, err);
}

static int relay_bytes(void *context, struct span bytes, struct error *err)
{
	struct relay *relay = context;
	struct api *api = &relay->heir->api;
	int r = relay->begun ? 0 : api_upload(api, relay->route.text, err);

	relay->begun = true;
	if (r == 0 && bytes.len > 0)
		r = api_send(api, bytes, err);
	while (r == 0 && !api->reply.complete && tls_unsent(api->connection.tls) > STEP_BYTES)
		r = relay_step(relay, err);
	if (r == 0 && api->reply.complete)
		r = fail(err, -EBADMSG, "%s answered before it had all of the copy",
			 relay->heir->name);
	return r;
}

static bool is_same(const json_t *item, const json_t *copy)
{
	static const char *const facts[] = { "kind",	   "id",	 "name",   "created_at",
					     "size_bytes", "generation", "labels", "disk_only" };

	for (size_t i = 0; i < ARRAY_LEN(facts); i++)
		if (json_object_get(item, facts[i]) &&
		    !json_equal(json_object_get(item, facts[i]), json_object_get(copy, facts[i])))
			return false;
	return true;
}

/* The body gets its end only once the source has said that it is whole. */
static int copy(struct member *source, struct member *heir, const json_t *item, struct error *err)
{
	struct route from = route_named(ROUTE_ITEMS, json_text(item, "item"), "");
	struct relay relay = { .heir = heir };
	char rest[128];

	snprintf(rest, sizeof(rest), "?from=%s&ticket=%llu", source->name, item_ticket(item));
	relay.route = route_for_tenant(route_named(ROUTE_ITEMS, json_text(item, "item"), rest),
				       json_text(item, "tenant"));

	int r = api_download(&source->api, from.text, relay_bytes, &relay, err);

	while (r == 0 && !source->api.reply.complete)
		r = api_step(&source->api, NULL, 0, API_STORAGE_MS, err);
	if (r == 0 && !relay.begun)
		return fail(err, -EBADMSG, "%s sent an empty archive", source->name);
	r = r ?: api_send(&heir->api, span_of(NULL, 0), err);
	while (r == 0 && !heir->api.reply.complete)
		r = relay_step(&relay, err);
	if (r == 0 && !is_same(item, heir->api.reply.document))
		return fail(err, -EBADMSG, "it has changed since it was listed");
	return r;
}

static bool has_left(const json_t *item)
{
	return item_is_at(item, "left");
}

static int failed_at(const json_t *item, int code, struct error *err)
{
	return fail(err, code, "%s: %s", item_words(item).text, err->text);
}

/* Steps 1 and 2. A volume is marked after its writer, and copied before it. */
static int send_group(struct member *source, struct member *heir, json_t *group, struct error *err)
{
	json_t *item;
	int r;

	json_for_each_back(item, group)
		if (!has_left(item) && (r = mark_leaving(source, item, heir->name, err)) < 0)
			return failed_at(item, r, err);
	json_for_each(item, group)
		if (!has_left(item) && (r = copy(source, heir, item, err)) < 0)
			return failed_at(item, r, err);
	return 0;
}

/* Copies that stay are of no use to anybody, and the next run removes them. */
static void take_back(struct member *heir, const json_t *group)
{
	struct error unused;
	const json_t *item;

	json_for_each_back(item, group)
		if (item_is_at(item, "leaving"))
			discard(heir, item, &unused);
}

static void let_stay(struct member *source, const json_t *group)
{
	const json_t *item;
	struct error err;

	json_for_each(item, group)
		if (item_is_at(item, "leaving") && mark(source, item, "settled", false, &err) < 0)
			member_missed(source, "%s cannot be used until this is run again: %s",
				      item_words(item).text, err.text);
}

/*
 * An earlier run may have got so far. A copy that is gone has been resumed or removed since, or else was
 * lost with the heir's disk, and only the operator can tell which.
 */
static int settle(struct member *heir, const json_t *item, bool discards_left, struct error *err)
{
	int r = mark(heir, item, "settled", true, err);

	if (has_left(item) && was_refused(heir, r, "conflict"))
		return 0;
	if (!has_left(item) || !was_refused(heir, r, "item_not_found"))
		return r;
	return discards_left ?
		       0 :
		       fail(err, -ENOENT,
			    "it has left for %s, which no longer has it. If it was resumed "
			    "or removed there, give --discard-left; if not, back it up first",
			    heir->name);
}

/* Steps 3 to 5. A sandbox leaves last, so that no volume of one that has left is copied again. */
static int finish_group(struct member *source, struct member *heir, const json_t *group,
			bool discards_left, struct error *err)
{
	const json_t *item;
	int r;

	json_for_each(item, group)
		if (!has_left(item) && (r = mark(source, item, "left", false, err)) < 0)
			return failed_at(item, r, err);
	json_for_each(item, group)
		if ((r = settle(heir, item, discards_left, err)) < 0)
			return failed_at(item, r, err);
	json_for_each_back(item, group) {
		if ((r = discard(source, item, err)) < 0)
			return failed_at(item, r, err);
		member_changed(source, "moved %s to %s", item_words(item).text, heir->name);
	}
	return 0;
}

static const char *bound_for(const json_t *group)
{
	const json_t *item;

	json_for_each(item, group)
		if (has_left(item))
			return item_other_node(item);
	return NULL;
}

struct member *handover_group(struct crew *crew, struct member *source, struct member *const *heirs,
			      size_t heir_count, json_t *group, bool discards_left)
{
	const char *bound = bound_for(group);
	struct member *only = bound ? crew_member(crew, bound) : NULL, *heir = NULL;
	struct error err;

	if (bound && (!only || only->lost)) {
		member_missed(source, "%s has left for %s, which must answer for the move to end",
			      item_words(json_array_get(group, 0)).text, bound);
		return NULL;
	}
	fail(&err, 0, "%s: no heir answers", item_words(json_array_get(group, 0)).text);
	for (size_t i = 0; !heir && i < (bound ? 1 : heir_count); i++) {
		struct member *tried = only ?: heirs[i];

		if (tried->lost)
			continue;
		if (send_group(source, tried, group, &err) == 0) {
			heir = tried;
			continue;
		}
		fail(&err, 0, "not moved to %s: %s", tried->name, err.text);
		if (!bound && i + 1 < heir_count)
			say("%s: %s", source->name, err.text);
		take_back(tried, group);
	}
	if (heir && finish_group(source, heir, group, discards_left, &err) == 0)
		return heir;
	member_missed(source, "%s", err.text);
	if (!heir && !bound)
		let_stay(source, group);
	return NULL;
}

static int list_items(struct member *m, json_t **items, struct error *err)
{
	int r = member_list(m, &(struct route){ ROUTE_ITEMS }, "items", items, err);

	return r < 0 ? fail(err, r, "list what %s has: %s", m->name, err->text) : 0;
}

static bool is_awaited(const json_t *left, const struct member *m, const json_t *copy)
{
	const json_t *item = json_object_get(left, json_text(copy, "item"));

	return item && item_ticket(item) == item_ticket(copy) &&
	       strcasecmp(item_other_node(item), m->name) == 0;
}

static void sweep(struct member *m, const json_t *copies, const char *source, const json_t *left)
{
	const json_t *copy;
	struct error err;

	for (int volumes = 0; volumes < 2; volumes++)
		json_for_each(copy, copies)
			if (item_is(copy, "volume") == volumes && item_is_at(copy, "arriving") &&
			    item_has_id(copy) && strcasecmp(item_other_node(copy), source) == 0 &&
			    !is_awaited(left, m, copy) && discard(m, copy, &err) < 0)
				member_missed(m, "remove an unfinished copy of %s: %s",
					      item_words(copy).text, err.text);
}

/*
 * The order guards against a run beside this one. Each copy was listed before its item was seen to have
 * left or got a new ticket, so one that is not awaited by then never will be.
 */
int handover_begin(struct crew *crew, struct member *source, json_t **items, struct error *err)
{
	cleanup_json json_t *copies = json_object(), *left = json_object(), *own = NULL;
	json_t *item, *list;
	int r = 0;

	crew_for_each(m, crew) {
		if (m == source || m->lost)
			continue;
		if (list_items(m, &list, err) < 0)
			m->lost = !member_missed(m, "%s", err->text);
		else if (json_object_set_new(copies, m->name, list) < 0)
			return fail(err, -ENOMEM, "out of memory");
	}
	if ((r = list_items(source, &own, err)) < 0)
		return r;
	for (int volumes = 0; volumes < 2; volumes++) {
		json_for_each(item, own) {
			if (item_is(item, "volume") != volumes || !item_has_id(item))
				continue;
			if (has_left(item) &&
			    json_object_set(left, json_text(item, "item"), item) < 0)
				return fail(err, -ENOMEM, "out of memory");

			const struct member *heir = crew_member(crew, item_other_node(item)) ?:
											       source;

			if (item_is_at(item, "leaving") &&
			    (r = mark_leaving(source, item, heir->name, err)) < 0)
				return failed_at(item, r, err);
		}
	}
	crew_for_each(m, crew)
		sweep(m, json_object_get(copies, m->name), source->name, left);
	*items = json_incref(own);
	return 0;
}
