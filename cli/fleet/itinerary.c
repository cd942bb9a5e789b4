#include "cli/fleet/itinerary.h"

#include <stdio.h>

#include "cli/api/route.h"
#include "lib/msg/template_msg.h"
#include "lib/text/url.h"

struct rule {
	const char *method; /* NULL for any */
	/* "@" is the thing's name and "*" any other segment. After a last "+", more may follow. */
	const char *path;
	enum way way;
	enum thing thing;
	bool renews;
};

/* The first that fits holds. */
static const struct rule rules[] = {
	{ "POST", "/v1/run", .way = WAY_ROOM },
	{ "POST", "/v1/sandboxes", .way = WAY_ROOM },
	{ "POST", "/v2/sandboxes", .way = WAY_ROOM },
	{ "POST", "/sandboxes", .way = WAY_ROOM },
	{ "POST", "/v1/import", WAY_ROOM, THING_ARCHIVE, true },
	{ NULL, "/sandboxes/metrics", .way = WAY_ANY },
	{ "POST", "/v1/sandboxes/@/checkpoints", WAY_HOLDER, THING_SANDBOX, true },
	{ "POST", "/sandboxes/@/snapshots", WAY_HOLDER, THING_SANDBOX, true },
	{ NULL, "/v1/sandboxes/@+", WAY_HOLDER, THING_SANDBOX, false },
	{ NULL, "/v2/sandboxes/@+", WAY_HOLDER, THING_SANDBOX, false },
	{ NULL, "/sandboxes/@+", WAY_HOLDER, THING_SANDBOX, false },

	{ "POST", "/v1/volumes", WAY_NEW_VOLUME, THING_VOLUME, false },
	{ "POST", "/volumes", WAY_NEW_VOLUME, THING_VOLUME, false },
	{ NULL, "/v1/volumes/@+", WAY_HOLDER, THING_VOLUME, false },
	{ NULL, "/volumes/@", WAY_HOLDER, THING_VOLUME, false },
	{ NULL, VOLUME_CONTENT_PATH "@+", WAY_HOLDER, THING_VOLUME, false },

	{ "DELETE", "/v1/checkpoints/@", WAY_HOLDERS, THING_CHECKPOINT, true },
	{ NULL, "/v1/checkpoints/@+", WAY_NEWEST, THING_CHECKPOINT, false },

	{ "POST", "/v3/templates", WAY_NEW_BUILD, THING_BUILD, false },
	{ "GET", "/templates/@/files/*", WAY_BUILDER, THING_UPLOAD, false },
	{ NULL, "/v1/uploads/*", .way = WAY_BUILDER },
	{ "POST", "/v1/builds", WAY_BUILDER, THING_BUILD, false },
	{ NULL, "/v1/builds/@", WAY_HOLDER, THING_BUILD, true },
	{ NULL, "/v2/templates/*/builds/@", WAY_HOLDER, THING_BUILD, true },
	{ NULL, "/templates/*/builds/@/status", WAY_HOLDER, THING_BUILD, true },

	{ "GET", "/templates/aliases/@", WAY_NEWEST, THING_TEMPLATE, false },
	{ "GET", "/templates/@/*", WAY_NEWEST, THING_TEMPLATE, false },
	{ "GET", "/v1/templates/@", WAY_NEWEST, THING_TEMPLATE, false },
	{ "GET", "/v2/templates/@", WAY_NEWEST, THING_TEMPLATE, false },
	{ NULL, "/v1/templates/*+", WAY_HOLDERS, THING_TEMPLATE, true },
	{ "POST", "/templates/tags", WAY_HOLDERS, THING_TEMPLATE, true },
	{ "DELETE", "/templates/*", WAY_HOLDERS, THING_TEMPLATE, true },

	{ NULL, "/v1/approvals/@+", WAY_HOLDER, THING_APPROVAL, false },

	{ "POST", "/v1/keys", WAY_MINT, THING_KEY, false },
	{ "POST", "/v1/plans", WAY_MINT, THING_KEY, false },
	{ "DELETE", "/v1/keys/*", WAY_EVERY, THING_KEY, false },
	{ "GET", "/v1/keys+", .way = WAY_ANY },
	{ "GET", "/secrets+", .way = WAY_ANY },
	{ "POST", "/secrets", .way = WAY_EVERY },
	{ NULL, "/secrets/@", WAY_EVERY, THING_SECRET, false },
	{ "GET", "/v1/secrets+", .way = WAY_ANY },
	{ NULL, "/v1/secrets/*", .way = WAY_EVERY },
	{ "POST", "/v1/policy/explain", .way = WAY_ANY },
	{ "GET", "/v1/policy", .way = WAY_ANY },
	{ NULL, "/v1/policy", .way = WAY_EVERY },
	{ "DELETE", "/v1/tenants/*", WAY_EVERY, THING_NONE, true },

	{ "GET", "/health", .way = WAY_HEALTH },
	{ "HEAD", "/health", .way = WAY_HEALTH },
	/* Such as /v1/node and /v1/audit, and any route that has yet to be given a way. */
	{ NULL, "/v1+", .way = WAY_UNROUTED },
	{ NULL, "/metrics", .way = WAY_UNROUTED },
};

static bool fits(const char *pattern, const char *target, struct span *name)
{
	*name = span_text("");
	for (; *pattern && *pattern != '+'; pattern++) {
		bool is_segment = *pattern == '@' || *pattern == '*';
		size_t len = is_segment ? strcspn(target, "/?") : *pattern == *target;

		if (len == 0)
			return false;
		if (*pattern == '@')
			*name = span_of(target, len);
		target += len;
	}
	return !*target || *target == '?' || (*pattern && *target == '/');
}

bool itinerary_take_name(const char *text, char name[THING_NAME_SIZE])
{
	const char *slash = strrchr(text, '/');

	text = slash ? slash + 1 : text;
	snprintf(name, THING_NAME_SIZE, "%s", strlen(text) < THING_NAME_SIZE ? text : "");
	return name[0];
}

/* For what no node can have, any one has the right words. */
static struct itinerary to_holder(enum thing thing, const char *name)
{
	struct itinerary it = { .way = WAY_HOLDER, .thing = thing };

	snprintf(it.name, sizeof(it.name), "%s", name);
	if (!name[0] || (thing == THING_SANDBOX && !route_is_id(span_text(name))))
		return (struct itinerary){ .way = WAY_ANY };
	return it;
}

static struct itinerary by_parameter(enum thing thing, const char *target, const char *parameter)
{
	char value[THING_NAME_SIZE];

	return to_holder(thing, route_parameter(target, parameter, value, sizeof(value)));
}

static struct itinerary by_rule(const struct rule *rule, struct span segment)
{
	struct itinerary it = { .way = rule->way, .thing = rule->thing, .renews = rule->renews };
	char text[2 * THING_NAME_SIZE];

	if (segment.len > 0 &&
	    (url_decode(segment, text, sizeof(text)) < 0 || !itinerary_take_name(text, it.name) ||
	     (it.thing == THING_SANDBOX && !route_is_id(span_text(it.name)))))
		return (struct itinerary){ .way = WAY_ANY };
	return it;
}

struct itinerary itinerary_of(const char *method, const char *target, const char *sandbox,
			      const char *token)
{
	const struct list_form *list = strcmp(method, "GET") == 0 ? list_form_of(target) : NULL;
	struct span name;

	if (sandbox)
		return to_holder(THING_SANDBOX, sandbox);
	if (fits("/files", target, &name) && strstr(target, "signature="))
		return by_parameter(THING_SIGNATURE, target, "signature");
	if (token)
		return to_holder(THING_TOKEN, token);
	if (fits(UPLOAD_URL_PATH "*", target, &name))
		return by_parameter(THING_UPLOAD, target, "token");
	if (list)
		return (struct itinerary){ .way = WAY_LIST, .list = list };
	for (const struct rule *rule = rules; rule < rules + ARRAY_LEN(rules); rule++)
		if ((!rule->method || strcmp(rule->method, method) == 0) &&
		    fits(rule->path, target, &name))
			return by_rule(rule, name);
	return (struct itinerary){ .way = WAY_ANY };
}
