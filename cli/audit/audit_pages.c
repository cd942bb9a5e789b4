#include "cli/audit/audit_pages.h"

#include "cli/command.h"
#include "cli/terminal/text.h"

#define FILTER_MAX 1024

void audit_pages_filter(struct audit_pages *p, const char *name, const char *value)
{
	if (value &&
	    (!value[0] || strlen(value) > FILTER_MAX || route_add(&p->route, name, value) < 0))
		usage_error("the %s is empty or too long", name);
}

static int ask(struct audit_pages *p, const char *name, int value, struct error *err)
{
	struct route route = p->route;
	char after[24], text[24];

	snprintf(after, sizeof(after), "%llu", p->after);
	snprintf(text, sizeof(text), "%d", value);
	if (route_add(&route, "after", after) < 0 || route_add(&route, name, text) < 0)
		return fail(err, -ENOMEM, "there is no memory for the request");

	int r = api_ask(&p->api, "GET", route.text, NULL, API_SANDBOX_MS, err);

	if (r == 0 && !json_is_array(json_object_get(p->api.reply.document, "records")))
		return fail(err, -EBADMSG, "the node sent no records");
	return r;
}

int audit_pages_skip(struct audit_pages *p, struct error *err)
{
	int r = ask(p, "limit", 0, err);

	if (r == 0)
		p->after = json_count(p->api.reply.document, "next");
	return r;
}

int audit_pages_fetch(struct audit_pages *p, int wait_ms, struct error *err)
{
	for (bool more = true; more; wait_ms = 0) {
		int r = ask(p, "wait_ms", wait_ms, err);
		const json_t *page = p->api.reply.document,
			     *records = json_object_get(page, "records");

		if (r == 0 && p->after > 0 && json_count(page, "dropped") > 0)
			say("the log no longer has records %llu to %llu", p->after + 1,
			    p->after + json_count(page, "dropped"));
		for (size_t i = 0; r == 0 && i < json_array_size(records); i++)
			r = p->take(p->context, json_array_get(records, i), err);
		if (r < 0)
			return r;
		more = json_flag(page, "more");
		if (more && json_count(page, "next") <= p->after)
			return fail(err, -EBADMSG, "the node's pages of records do not move on");
		p->after = json_count(page, "next");
	}
	return 0;
}
