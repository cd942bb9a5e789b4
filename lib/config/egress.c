#include "lib/config/egress.h"

#include <ctype.h>

#include "lib/aws/endpoint.h"

#define OPENS_PER_S_MAX 100000
#define BYTES_MAX (KIB * KIB * GIB)

/* text is one rule or preset, as rules_add() spells it. */
static void check_within(const struct config_value *item, const char *text,
			 const struct rule_list *ceiling)
{
	struct rules_walk walk = rules_walk(span_of(text, strlen(text) + 1));
	struct error err;
	struct rule rule;

	while (rules_next(&walk, &rule)) {
		if (ceiling_covers(rule_list_span(ceiling), &rule))
			continue;
		config_fail(item, &err,
			    "%.200s is more than egress.allow has; add it there, or remove it here",
			    text);
		return;
	}
}

/* YAML cuts [GET,POST example.com] at the comma, and the first half would pass for a host. */
static bool is_method(const char *text)
{
	char upper[sizeof("OPTIONS") + 1] = "";

	for (size_t i = 0; text[i] && i + 1 < sizeof(upper); i++)
		upper[i] = (char)toupper((unsigned char)text[i]);
	return method_bit(upper) != 0;
}

int egress_rule_read(const struct config_value *item, struct buf *rules, struct error *err)
{
	const char *text = "";
	struct error why;

	if (item->node->type == YAML_MAPPING_NODE)
		return config_fail(
			item, err,
			"a rule is text, such as \"example.com:443\"; quote it, and put no space after its colon");
	if (item->node->type == YAML_SEQUENCE_NODE)
		return config_fail(item, err,
				   "a rule is text, not a list; quote one that starts with [");
	if (config_text(item, &text, err) < 0)
		return -EINVAL;
	if (config_is_null(item))
		return config_fail(item, err, "%s is no rule; for none, write the list as []",
				   text);
	if (is_method(text))
		return config_fail(
			item, err,
			"%s is a method without a host; quote a rule that has a comma, as in \"GET,POST example.com\"",
			text);

	int r = rules_add(rules, text, &why);

	if (r < 0)
		config_fail(item, err, "\"%.64s\": %s", text, why.text);
	return r;
}

/* Returns whether all were sound. Each must be within the ceiling, unless that is NULL. */
static bool read_rules(const struct config_value *list, const struct rule_list *ceiling,
		       struct rule_list *out)
{
	cleanup_buf struct buf rules = BUF_INIT(RULES_BYTES_MAX);
	struct error err;
	bool sound = true;
	int r = 0;

	if (config_list(list, "[\"example.com:443\"], also for one rule", &err) < 0)
		return false;
	for (size_t i = 0; r != -E2BIG && i < config_count(list); i++) {
		struct config_value item = config_item(list, i);
		size_t at = rules.len;

		r = egress_rule_read(&item, &rules, &err);
		sound &= r == 0;
		if (r == 0 && ceiling)
			check_within(&item, (const char *)rules.data + at, ceiling);
	}
	out->len = rules.len;
	if (rules.len > 0)
		memcpy(out->bytes, rules.data, rules.len);
	return sound;
}

static uint64_t read_limit(const struct config_value *map, const char *key, enum units units,
			   uint64_t max, uint64_t otherwise)
{
	struct config_value value = config_member(map, key);
	struct setting limit = { .value = otherwise };
	struct error err;

	config_number(&value, units, 1, max, &limit, &err);
	return limit.value;
}

static void read_limits(const struct config_value *map, struct egress_limits *limits)
{
	static const char *const keys[] = { "connections", "opens_per_second", "bytes_per_second",
					    "bytes_out", NULL };
	struct error err;

	if (config_map(map, keys, &err) < 0)
		return;
	limits->connections = read_limit(map, "connections", UNITS_COUNT, EGRESS_CONNECTIONS_MAX,
					 EGRESS_CONNECTIONS_MAX);
	limits->opens_per_s = read_limit(map, "opens_per_second", UNITS_COUNT, OPENS_PER_S_MAX,
					 EGRESS_OPENS_PER_S_DEFAULT);
	limits->bytes_per_s = read_limit(map, "bytes_per_second", UNITS_BYTES, BYTES_MAX, 0);
	limits->bytes_out = read_limit(map, "bytes_out", UNITS_BYTES, BYTES_MAX, 0);
}

static void read_url(const struct config_value *value, bool tls, const char *example,
		     char url[EGRESS_URL_SIZE])
{
	const char *scheme = tls ? "https" : "http", *text = NULL;
	struct aws_endpoint endpoint;
	struct error err, why;

	if (config_text(value, &text, &err) < 0 || !text)
		return;
	if (aws_endpoint_parse(text, &endpoint, &why) < 0)
		config_fail(value, &err, "\"%.64s\": %s; write one such as %s", text, why.text,
			    example);
	else if (endpoint.tls != tls)
		config_fail(value, &err, "this service is reached by %s:// only, as in %s", scheme,
			    example);
	else
		snprintf(url, EGRESS_URL_SIZE, "%s://%s", scheme, endpoint.authority);
}

static void read_aws(const struct config_value *map, struct egress_config *egress)
{
	static const char *const keys[] = { "sts", "region", "metadata", NULL };
	struct error err;

	if (config_map(map, keys, &err) < 0)
		return;

	struct config_value sts = config_member(map, "sts");
	struct config_value region = config_member(map, "region");
	struct config_value metadata = config_member(map, "metadata");

	read_url(&sts, true, "https://sts.eu-west-1.amazonaws.com", egress->sts);
	read_url(&metadata, false, "http://169.254.169.254", egress->metadata);
	config_name(&region, "-", egress->region, sizeof(egress->region), &err);
	for (char *c = egress->region; *c; c++)
		*c = (char)tolower((unsigned char)*c);
}

void egress_config_read(const struct config_value *map, struct egress_config *egress)
{
	static const char *const keys[] = {
		"allow", "default", "limits", "ca", "aws", "build", NULL
	};
	struct error err;

	if (config_map(map, keys, &err) < 0)
		return;

	struct config_value allow = config_member(map, "allow");
	struct config_value default_grant = config_member(map, "default");
	struct config_value build = config_member(map, "build");
	struct config_value limits = config_member(map, "limits");
	struct config_value ca = config_member(map, "ca");
	struct config_value aws = config_member(map, "aws");
	bool sound = read_rules(&allow, NULL, &egress->allow);

	/* One mistake in the ceiling must not show as several. */
	read_rules(&default_grant, sound ? &egress->allow : NULL, &egress->default_grant);
	read_rules(&build, NULL, &egress->build);
	read_limits(&limits, &egress->limits);
	egress->ca_line = config_ca(&ca, egress->ca, sizeof(egress->ca),
				    "leave out the public CAs, which kiln has");
	read_aws(&aws, egress);
}

int egress_config_encode(const struct egress_config *egress, struct buf *out)
{
	struct egress_ceiling ceiling = {
		.allow = rule_list_span(&egress->allow),
		.default_grant = rule_list_span(&egress->default_grant),
		.build = rule_list_span(&egress->build),
		.limits = egress->limits,
		.ca = span_text(egress->ca),
	};

	memcpy(ceiling.aws.sts, egress->sts, sizeof(ceiling.aws.sts));
	memcpy(ceiling.aws.region, egress->region, sizeof(ceiling.aws.region));
	memcpy(ceiling.aws.metadata, egress->metadata, sizeof(ceiling.aws.metadata));
	return wire_encode(egress_ceiling_fields, &ceiling, out);
}
