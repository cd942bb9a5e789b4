/* The network and secrets of /v1. E2B's are in wish_e2b.c. */
#include "supervisor/gateway/network/wish_request.h"

#include <ctype.h>
#include <stdio.h>

#include "lib/text/ascii.h"
#include "lib/text/time_text.h"
#include "supervisor/gateway/json/field.h"
#include "supervisor/gateway/json/json_load.h"
#include "supervisor/gateway/network/wish_draft.h"

/* The most that a JSON number holds exactly. */
#define BYTES_MAX (1ULL << 53)
#define VARIABLE_CHARACTERS ALPHANUMERIC "_"

static int read_limit(const json_t *limits, const char *prefix, const char *name, uint64_t max,
		      uint64_t *out, struct problem *problem)
{
	char label[LABEL_SIZE];

	snprintf(label, sizeof(label), "%slimits.%s", prefix, name);
	return field_number(field_of(limits, name), label, 1, max, out, problem);
}

static int read_limits(json_t *limits, const char *prefix, struct egress_limits *out,
		       struct problem *problem)
{
	static const char *const names[] = { "connections", "opens_per_second", "bytes_per_second",
					     "bytes_out", NULL };
	uint64_t connections = 0, opens = 0;
	char label[LABEL_SIZE];

	snprintf(label, sizeof(label), "%slimits", prefix);
	if (limits && !json_is_object(limits))
		return problem_invalid(problem, "%s must be an object", label);
	if (json_check_members(limits, names, label, problem) < 0 ||
	    read_limit(limits, prefix, names[0], EGRESS_CONNECTIONS_MAX, &connections, problem) <
		    0 ||
	    read_limit(limits, prefix, names[1], UINT32_MAX, &opens, problem) < 0 ||
	    read_limit(limits, prefix, names[2], BYTES_MAX, &out->bytes_per_s, problem) < 0 ||
	    read_limit(limits, prefix, names[3], BYTES_MAX, &out->bytes_out, problem) < 0)
		return -EINVAL;
	out->connections = connections;
	out->opens_per_s = opens;
	return 0;
}

static int read_network(json_t *network, const char *prefix, struct draft *d,
			struct problem *problem)
{
	static const char *const names[] = { "allow", "limits", NULL };
	const json_t *allow = field_of(network, "allow");
	char label[LABEL_SIZE];

	if (network && !json_is_object(network))
		return problem_invalid(
			problem, "network must be an object, such as {\"allow\": [\"HOST:PORT\"]}");
	snprintf(label, sizeof(label), "%sallow", prefix);
	d->wish.with_default = !allow;
	if (json_check_members(network, names, prefix[0] ? "network" : "the request", problem) <
		    0 ||
	    draft_read_list(allow, label, draft_allow, d, problem) < 0)
		return -EINVAL;
	return read_limits(field_of(network, "limits"), prefix, &d->wish.limits, problem);
}

/* One item of "secrets", and the label of the member that was last taken from it. */
struct item {
	json_t *json;
	size_t index;
	char label[LABEL_SIZE];
};

static json_t *member(struct item *item, const char *name)
{
	snprintf(item->label, sizeof(item->label), "secrets[%zu].%s", item->index, name);
	return field_of(item->json, name);
}

static int read_expiry(struct item *item, struct credential *c, struct problem *problem)
{
	const json_t *value = member(item, "expires_at");

	if (!value)
		return 0;
	if (!field_string(value) || time_read(field_string(value), &c->expires_ms) < 0)
		return problem_invalid(problem, "%s must be a time like 2030-01-31T12:00:00Z",
				       item->label);
	c->expires_ms = MAX(c->expires_ms, 1);
	return 0;
}

static int read_own_secret(struct item *item, struct credential *c, struct buf *hosts,
			   struct problem *problem)
{
	const json_t *value = member(item, "value");
	struct error err;

	if (!json_is_string(value))
		return problem_invalid(problem, "%s must be a string", item->label);
	c->value = json_span(value);
	if (draft_check(secret_value_check(c->value, &err), item->label, &err, problem) < 0 ||
	    draft_read_list(member(item, "hosts"), item->label, draft_add_host, hosts, problem) < 0)
		return -EINVAL;
	if (hosts->len == 0)
		return problem_invalid(problem, "%s must name the hosts that the value is for",
				       item->label);
	value = member(item, "header");

	const char *header = value ? field_string(value) ?: "" : SECRET_HEADER_DEFAULT;

	if (draft_check(secret_header_check(header, &err), item->label, &err, problem) < 0)
		return -EINVAL;
	snprintf(c->header, sizeof(c->header), "%s", header);
	return read_expiry(item, c, problem);
}

static int read_variable(struct item *item, struct credential *c, struct problem *problem)
{
	const json_t *value = member(item, "variable");
	const char *text = field_string(value) ?: "";

	if (!value)
		return 0;
	if (!text[0] || isdigit((uint8_t)text[0]) || text[strspn(text, VARIABLE_CHARACTERS)])
		return problem_invalid(problem,
				       "%s must be letters, digits and underscores, and not start "
				       "with a digit",
				       item->label);
	return field_copy(text, item->label, c->variable, sizeof(c->variable), problem);
}

static int read_secret(struct item *item, struct draft *d, struct problem *problem)
{
	static const char *const names[] = { "name",   "variable",   "value", "hosts",
					     "header", "expires_at", NULL };
	struct buf *hosts;
	struct credential *c = draft_add_credential(d, &hosts, problem);
	struct error err;

	snprintf(item->label, sizeof(item->label), "secrets[%zu]", item->index);
	if (!c || json_check_members(item->json, names, item->label, problem) < 0)
		return -EINVAL;
	if (!json_is_object(item->json) && !json_is_string(item->json))
		return problem_invalid(problem, "%s must be a name or an object", item->label);

	const char *name =
		field_string(json_is_object(item->json) ? member(item, "name") : item->json) ?: "";

	if (draft_check(secret_name_check(name, &err), item->label, &err, problem) < 0 ||
	    read_variable(item, c, problem) < 0)
		return -EINVAL;
	snprintf(c->name, sizeof(c->name), "%s", name);
	c->stored = !member(item, "value");
	if (!c->stored)
		return read_own_secret(item, c, hosts, problem);
	if (member(item, "hosts") || member(item, "header") || member(item, "expires_at"))
		return problem_invalid(problem, "%s goes with a value: a stored secret has its own",
				       item->label);
	return 0;
}

int wish_read_v1(json_t *body, struct buf *wish, struct problem *problem)
{
	json_t *network = field_of(body, "network"), *secrets = field_of(body, "secrets");

	if (!network && !secrets)
		return 0;

	cleanup_draft struct draft *d = draft_new();

	if (!d)
		return problem_no_memory(problem);
	if (read_network(network, "network.", d, problem) < 0)
		return -EINVAL;
	if (secrets && !json_is_array(secrets))
		return problem_invalid(problem, "secrets must be a list");
	for (size_t i = 0; i < json_array_size(secrets); i++)
		if (read_secret(&(struct item){ json_array_get(secrets, i), i, "" }, d, problem) <
		    0)
			return -EINVAL;
	return draft_asks_nothing(d) ? 0 : draft_encode(d, wish, problem);
}

int wish_read_v1_change(json_t *body, struct buf *wish, uint32_t *parts, struct problem *problem)
{
	cleanup_draft struct draft *d = draft_new();

	if (!d)
		return problem_no_memory(problem);
	if (read_network(body, "", d, problem) < 0)
		return -EINVAL;
	/* A change that is only meant to set a limit must not open a closed sandbox. */
	if (!field_of(body, "allow"))
		return problem_invalid(problem, "allow is required: [] for nothing, or "
						"[\"" PRESET_DEFAULT "\"] for the node's default");
	*parts = field_of(body, "limits") ? WISH_PART_LIMITS : 0;
	return draft_encode(d, wish, problem);
}

static void blank_headers(json_t *rules)
{
	for (size_t i = 0; i < json_array_size(rules); i++) {
		json_t *all = field_of(field_of(json_array_get(rules, i), "transform"), "headers");

		for (void *at = json_object_iter(all); at; at = json_object_iter_next(all, at))
			json_object_iter_set(all, at, json_true());
	}
}

json_t *wish_without_values(json_t *body)
{
	if (!field_of(body, "network") && !field_of(body, "secrets"))
		return json_incref(body);

	json_t *copy = json_deep_copy(body);
	json_t *secrets = field_of(copy, "secrets"), *network = field_of(copy, "network");
	json_t *rules = field_of(network, "rules");

	for (size_t i = 0; i < json_array_size(secrets); i++)
		json_object_del(json_array_get(secrets, i), "value");
	json_object_del(field_of(network, "egressProxy"), "password");
	for (void *at = json_object_iter(rules); at; at = json_object_iter_next(rules, at))
		blank_headers(json_object_iter_value(at));
	return copy;
}
