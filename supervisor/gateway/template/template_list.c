/*
 * Lists of templates, and all that E2B's API says of a name's versions together. One reply may take
 * several of the broker's pages.
 */

#include "supervisor/gateway/conn/query.h"
#include "supervisor/gateway/sandbox/list_query.h"
#include "supervisor/gateway/template/template_call.h"
#include "supervisor/gateway/template/template_json.h"

/* About what jansson takes for one. */
#define ITEM_JSON_BYTES (2 * KIB)
#define STATUSES_SIZE 64

enum list_kind {
	VERSIONS,
	E2B_ALL, /* the tenant's own, by name, with no pages */
	E2B_PAGE,
	/* These are of the name in the path. */
	E2B_DETAIL,
	E2B_BUILDS,
	E2B_TAGS,
	LIST_KINDS
};

struct template_list {
	struct template_call template;
	json_t *found;
	uint64_t limit;
	bool any_seen;
	struct template_family family; /* in progress */
	/* Filters of builds: words between commas, or empty. */
	char statuses[STATUSES_SIZE], tags[TAGS_MAX * TAG_SIZE];
};

static int read_query(struct template_list *l, const struct visit *v, struct problem *problem)
{
	static const char *const names[LIST_KINDS][5] = {
		[VERSIONS] = { "limit", "after", "name" },
		[E2B_ALL] = { "teamID" },
		[E2B_PAGE] = { "limit", "nextToken", "teamID" },
		[E2B_BUILDS] = { "limit", "nextToken", "statuses", "tags" },
	};
	struct template_request *q = &l->template.form.request;
	struct span query = v->request->query;
	bool paged = v->variant == VERSIONS || v->variant == E2B_PAGE || v->variant == E2B_BUILDS;

	l->limit = paged ? LIST_LIMIT_DEFAULT : UINT64_MAX;
	if (query_check(query, names[v->variant], problem) < 0 ||
	    query_number(query, "limit", 1, LIST_LIMIT_MAX, &l->limit, problem) < 0 ||
	    query_text(query, v->variant == VERSIONS ? "after" : "nextToken", q->after,
		       sizeof(q->after), problem) < 0 ||
	    query_text(query, "name", q->name, sizeof(q->name), problem) < 0 ||
	    query_text(query, "statuses", l->statuses, sizeof(l->statuses), problem) < 0 ||
	    query_text(query, "tags", l->tags, sizeof(l->tags), problem) < 0)
		return -EINVAL;
	l->any_seen = q->after[0];
	q->limit = v->variant == VERSIONS ? l->limit + 1 : LIST_LIMIT_MAX;
	return v->variant < E2B_DETAIL ? 0 :
					 reference_segment(v->rest, v->dialect, q->name, problem);
}

static void begin(struct call *c, json_t *body)
{
	struct template_list *l = (struct template_list *)c;
	struct problem problem;

	(void)body;
	l->found = json_array();
	template_form_init(&l->template.form, TEMPLATE_LIST);
	if (read_query(l, &c->visit, &problem) < 0)
		call_fail(c, &problem);
	template_ask(&l->template);
}

static void add(struct template_list *l, json_t *item)
{
	l->template.call.kind_bytes += ITEM_JSON_BYTES;
	if (json_array_append_new(l->found, item) < 0)
		call_no_memory(&l->template.call);
}

static bool is_full(const struct template_list *l)
{
	return json_array_size(l->found) == l->limit;
}

static bool is_among(const char *word, const char *words)
{
	for (size_t len; *words; words += len + (words[len] == ',')) {
		len = strcspn(words, ",");
		if (span_equal(span_of(words, len), span_text(word)))
			return true;
	}
	return false;
}

static bool passes_filters(const struct template_list *l, const struct template_version *v)
{
	bool tagged = !l->tags[0];
	const char *tag;

	for (struct cursor rest = cursor_of(v->tags); cursor_string(&rest, &tag) == 0;)
		tagged |= is_among(tag, l->tags);
	return tagged && (!l->statuses[0] || is_among(e2b_version_status(v), l->statuses));
}

static void end_family(struct template_list *l)
{
	if (l->family.count > 0)
		add(l, e2b_family_json(&l->family));
	l->family = (struct template_family){ 0 };
}

/* Returns false if it belongs on the next page. */
static bool take(struct template_list *l, const struct template_version *v)
{
	enum list_kind kind = l->template.call.visit.variant;
	bool by_name = kind == E2B_ALL || kind == E2B_PAGE;
	const char *tag;

	if (by_name ? v->owner != OWNER_TENANT : !passes_filters(l, v))
		return true;
	if (by_name && strcmp(l->family.main.name, v->name) != 0)
		end_family(l);
	if (is_full(l))
		return false;
	if (kind == VERSIONS)
		add(l, version_json(v));
	else if (kind == E2B_BUILDS)
		add(l, e2b_version_json(v));
	else if (kind == E2B_TAGS)
		for (struct cursor rest = cursor_of(v->tags); cursor_string(&rest, &tag) == 0;)
			add(l, e2b_tag_json(v, tag));
	else
		family_add(&l->family, v);
	return true;
}

static void reply(struct template_list *l, const char *next)
{
	struct call *c = &l->template.call;
	enum list_kind kind = c->visit.variant;

	if (kind == VERSIONS) {
		call_reply(c, 200, json_pack("{s:O,s:s?}", "templates", l->found, "next", next));
	} else if (kind >= E2B_DETAIL && !l->any_seen) {
		template_refuse_unknown(&l->template);
	} else if (kind == E2B_DETAIL) {
		call_reply(c, 200, e2b_family_detail_json(&l->family));
	} else {
		end_family(l);
		call_reply_page(c, json_incref(l->found), next);
	}
}

static void granted(struct call *c, const struct broker_msg *answer, struct channel_fds *fds)
{
	struct template_list *l = (struct template_list *)c;
	struct template_request *q = &l->template.form.request;
	struct template_version version;

	(void)fds;
	for (struct wire page = { .in = cursor_of(answer->page.records) }; page.in.left > 0;) {
		template_version_fields(&page, &version);
		if (page.error) {
			call_misanswered(c);
			return;
		}
		l->any_seen = true;
		if (!take(l, &version)) {
			reply(l, q->after);
			return;
		}
		memcpy(q->after, version.place, sizeof(q->after));
	}
	if (answer->page.more && answer->page.records.len > 0)
		call_ask(c);
	else
		reply(l, NULL);
}

static void done(struct call *c)
{
	json_decref(((struct template_list *)c)->found);
}

static void route_list(const struct visit *v)
{
	static const struct call_kind kind = {
		.size = sizeof(struct template_list),
		.json_max = TEMPLATE_BODY_MAX,
		.begin = begin,
		.granted = granted,
		.done = done,
	};

	call_start(v, &kind);
}

const struct route template_list_routes[] = {
	{ "GET", "/v1/templates", route_list, DIALECT_V1, VERSIONS },
	{ "GET", "/templates", route_list, DIALECT_E2B, E2B_ALL },
	{ "GET", "/v2/templates", route_list, DIALECT_E2B, E2B_PAGE },
	{ "GET", "/v2/templates/{name}", route_list, DIALECT_E2B, E2B_DETAIL },
	{ "GET", "/templates/{name}/builds", route_list, DIALECT_E2B, E2B_BUILDS },
	{ "GET", "/templates/{name}/tags", route_list, DIALECT_E2B, E2B_TAGS },
	{ 0 },
};
