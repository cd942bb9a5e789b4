#include "cli/fleet/merged_list.h"

#include <stdio.h>

#include "cli/api/reply.h"
#include "cli/api/route.h"
#include "cli/terminal/text.h"
#include "lib/text/ascii.h"
#include "lib/text/url.h"

#define LIMIT_DEFAULT 100
#define CURSOR_CHARACTERS ALPHANUMERIC ",._~-"
/* Comes after any id. */
#define LAST_ID "~"

/* Each as the node's own cursor has it. */
enum order {
	ORDER_SANDBOXES, /* by time and id, newest first unless the query says otherwise */
	ORDER_STORED,	 /* by time and id, newest first */
	ORDER_VERSIONS,	 /* by name, and then newest first */
	ORDER_NAMES,
	ORDER_APPROVALS, /* oldest first */
};

struct list_form {
	const char *path;
	const char *member; /* that holds the items; NULL in E2B's API, where they are the body */
	enum order order;
	const char *id, *time; /* members of an item */
	bool paged;	       /* by a limit */
	bool snapshots;	       /* made from /v1's checkpoints, as E2B's form has no time */
};

static const struct list_form forms[] = {
	{ "/v1/sandboxes", "sandboxes", ORDER_SANDBOXES, "id", "started_at", true, false },
	{ "/v2/sandboxes", NULL, ORDER_SANDBOXES, "sandboxID", "startedAt", true, false },
	{ "/sandboxes", NULL, ORDER_SANDBOXES, "sandboxID", "startedAt", false, false },
	{ "/v1/checkpoints", "checkpoints", ORDER_STORED, "id", "created_at", true, false },
	{ "/snapshots", "checkpoints", ORDER_STORED, "id", "created_at", true, true },
	{ "/v1/volumes", "volumes", ORDER_STORED, "id", "created_at", true, false },
	{ "/volumes", NULL, ORDER_STORED, "volumeID", "", false, false },
	{ "/v1/templates", "templates", ORDER_VERSIONS, "version", "created_at", true, false },
	{ "/v2/templates", NULL, ORDER_NAMES, "templateID", "updatedAt", true, false },
	{ "/templates", NULL, ORDER_NAMES, "templateID", "updatedAt", false, false },
	{ "/v1/approvals", "approvals", ORDER_APPROVALS, "id", "asked_at", false, false },
};

struct placed {
	json_t *item;
	size_t node;
	unsigned long long ms;
	bool descending; /* the list is */
	bool is_horizon; /* the last of a page that has more after it */
	char place[LIST_CURSOR_SIZE];
};

const struct list_form *list_form_of(const char *target)
{
	for (size_t i = 0; i < ARRAY_LEN(forms); i++)
		if (span_equal(span_text(forms[i].path), span_of(target, strcspn(target, "?"))))
			return &forms[i];
	return NULL;
}

char *list_question(const struct list_form *form, const char *target)
{
	if (!form->snapshots)
		return strdup(target);

	cleanup_buf struct buf text = BUF_INIT(2 * strlen(target) + sizeof(ROUTE_CHECKPOINTS));
	struct cursor query = cursor_of(route_query(target));
	int r = buf_put(&text, ROUTE_CHECKPOINTS, strlen(ROUTE_CHECKPOINTS));
	struct span name, value;

	for (const char *mark = "?"; r == 0 && url_next_pair(&query, &name, &value); mark = "&") {
		if (span_equal(name, span_text("sandboxID")))
			name = span_text("sandbox");
		else if (span_equal(name, span_text("nextToken")))
			name = span_text("after");
		r = buf_put(&text, mark, 1) ?: buf_put(&text, name.data, name.len);
		r = r ?: buf_put(&text, "=", 1) ?: buf_put(&text, value.data, value.len);
	}
	return r < 0 ? NULL : strndup((const char *)text.data, text.len);
}

static const json_t *items_of(const struct list_form *form, const json_t *body)
{
	return form->member ? json_object_get(body, form->member) : body;
}

bool list_page_is_sound(const struct list_form *form, const json_t *body)
{
	const json_t *items = items_of(form, body);

	for (size_t i = 0; i < json_array_size(items); i++)
		if (!json_is_object(json_array_get(items, i)))
			return false;
	return json_is_array(items);
}

/* Their order as text is the list's, or its reverse. */
static void set_place(const struct list_form *form, struct placed *p)
{
	const char *id = json_text(p->item, form->id), *name = json_text(p->item, "name");

	p->ms = text_time_ms(json_text(p->item, form->time));
	if (form->order == ORDER_NAMES)
		snprintf(p->place, sizeof(p->place), "%.128s," LAST_ID, id);
	else if (form->order != ORDER_VERSIONS)
		snprintf(p->place, sizeof(p->place), "%016llx%.128s", p->ms, id);
	else if (id[0])
		snprintf(p->place, sizeof(p->place), "%.128s,%016llx" LAST_ID, name, ~p->ms);
	else
		snprintf(p->place, sizeof(p->place), "%.128s,", name);
}

/* It goes into a header. */
static void set_cursor(const struct list_form *form, const struct placed *last,
		       char cursor[LIST_CURSOR_SIZE])
{
	if (form->order == ORDER_SANDBOXES)
		snprintf(cursor, LIST_CURSOR_SIZE, "%llu-%.128s", last->ms,
			 json_text(last->item, form->id));
	else if (form->order == ORDER_APPROVALS)
		snprintf(cursor, LIST_CURSOR_SIZE, "%llu", last->ms);
	else
		memcpy(cursor, last->place, LIST_CURSOR_SIZE);
	cursor[strspn(cursor, CURSOR_CHARACTERS)] = '\0';
}

static int compare(const void *a, const void *b)
{
	const struct placed *p = a, *q = b;
	int order = strcmp(p->place, q->place);

	if (order != 0)
		return p->descending == (order < 0) ? 1 : -1;
	if (p->ms != q->ms)
		return p->ms > q->ms ? -1 : 1;
	return p->node < q->node ? -1 : p->node > q->node;
}

static bool is_descending(const struct list_form *form, const char *target)
{
	char order[sizeof("asc")];

	return form->order == ORDER_STORED ||
	       (form->order == ORDER_SANDBOXES &&
		strcmp(route_parameter(target, "order", order, sizeof(order)), "asc") != 0);
}

/* The nodes have checked it. */
static size_t limit_of(const struct list_form *form, const char *target)
{
	char text[32];

	return form->paged ?
		       strtoul(route_parameter(target, "limit", text, sizeof(text)), NULL, 10) ?:
		       LIMIT_DEFAULT :
		       SIZE_MAX;
}

/* Two nodes list what is being moved, and any number the same template. */
static bool is_same(const struct list_form *form, const struct placed *a, const struct placed *b)
{
	return strcmp(a->place, b->place) == 0 &&
	       strcmp(json_text(a->item, form->id), json_text(b->item, form->id)) == 0;
}

/* A cursor cannot part those that it does not tell apart. */
static bool is_tied(const struct list_form *form, const struct placed *a, const struct placed *b)
{
	return form->order == ORDER_APPROVALS ? a->ms == b->ms : strcmp(a->place, b->place) == 0;
}

static json_t *shown_item(const struct list_form *form, json_t *item)
{
	const char *name = json_text(item, "name");

	if (form->snapshots)
		return json_pack("{s:s,s:[s*]}", "snapshotID", json_text(item, "id"), "names",
				 name[0] ? name : NULL);
	return form->member && json_object_set_new(item, "nodes", json_array()) < 0 ?
		       NULL :
		       json_incref(item);
}

static size_t place_all(const struct list_form *form, const struct fleet *fleet,
			const struct list_page *pages, struct placed *all)
{
	size_t count = 0;

	for (size_t node = 0; node < fleet->node_count; node++) {
		const json_t *items = items_of(form, pages[node].body);

		for (size_t i = 0; i < json_array_size(items); i++, count++) {
			if (!all)
				continue;
			all[count] = (struct placed){
				.item = json_array_get(items, i),
				.node = node,
				.is_horizon = pages[node].more && i + 1 == json_array_size(items),
			};
			set_place(form, &all[count]);
		}
	}
	return count;
}

json_t *list_merge(const struct list_form *form, const char *target, const struct fleet *fleet,
		   const struct list_page *pages, char next[LIST_CURSOR_SIZE])
{
	size_t count = place_all(form, fleet, pages, NULL), limit = limit_of(form, target), i;
	cleanup_free struct placed *all = calloc(count + 1, sizeof(*all));
	bool descending = is_descending(form, target), at_horizon = false;
	cleanup_json json_t *items = json_array();
	char cursor[LIST_CURSOR_SIZE] = "";
	json_t *shown = NULL;

	if (!all || !items)
		return NULL;
	place_all(form, fleet, pages, all);
	for (i = 0; i < count; i++)
		all[i].descending = descending;
	qsort(all, count, sizeof(*all), compare);
	for (i = 0; i < count; i++) {
		/* Past the end of a node's page, what it has yet to give would be left out. */
		if (i > 0 && (at_horizon || json_array_size(items) >= limit) &&
		    !is_tied(form, &all[i - 1], &all[i]))
			break;
		if (i == 0 || !is_same(form, &all[i - 1], &all[i])) {
			shown = shown_item(form, all[i].item);
			if (json_array_append_new(items, shown) < 0)
				return NULL;
		}
		json_array_append_new(json_object_get(shown, "nodes"),
				      json_string(fleet->nodes[all[i].node].name));
		at_horizon |= all[i].is_horizon;
	}
	if (i > 0 && (i < count || at_horizon))
		set_cursor(form, &all[i - 1], cursor);
	next[0] = '\0';
	if (form->member && !form->snapshots)
		return json_pack("{s:O,s:s?}", form->member, items, "next",
				 cursor[0] ? cursor : NULL);
	memcpy(next, cursor, sizeof(cursor));
	return json_incref(items);
}
