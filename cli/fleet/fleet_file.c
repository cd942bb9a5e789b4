#include "cli/fleet/fleet_file.h"

#include <ctype.h>
#include <stdio.h>
#include <strings.h>

#include "cli/api/endpoint.h"
#include "lib/config/value.h"
#include "lib/ip.h"
#include "lib/text/ascii.h"

#define LABEL_MAX 63
#define LABEL_CHARACTERS ALPHANUMERIC "-"

static bool is_named(const char *name, struct span text)
{
	return strlen(name) == text.len &&
	       strncasecmp(name, (const char *)text.data, text.len) == 0;
}

const struct fleet_node *fleet_node_named(const struct fleet *fleet, struct span name)
{
	for (size_t i = 0; i < fleet->node_count; i++)
		if (is_named(fleet->nodes[i].name, name))
			return &fleet->nodes[i];
	return NULL;
}

const struct fleet_retiree *fleet_retiree_named(const struct fleet *fleet, struct span name)
{
	for (size_t i = 0; i < fleet->retired_count; i++)
		if (is_named(fleet->retired[i].name, name))
			return &fleet->retired[i];
	return NULL;
}

static void lower(char *text)
{
	for (; *text; text++)
		*text = (char)tolower((unsigned char)*text);
}

struct fleet_host fleet_host(const struct fleet *fleet, const struct fleet_node *node)
{
	struct fleet_host host;

	snprintf(host.text, sizeof(host.text), "%s%s%s", node ? node->name : "", node ? "." : "",
		 fleet->name);
	lower(host.text);
	return host;
}

/* A last dot is allowed. */
static bool is_dns_name(const char *text)
{
	do {
		size_t len = strspn(text, LABEL_CHARACTERS);

		if (len == 0 || len > LABEL_MAX || text[0] == '-' || text[len - 1] == '-' ||
		    (text[len] && text[len] != '.'))
			return false;
		text += len + (text[len] == '.');
	} while (*text);
	return true;
}

static int read_name(const struct config_value *value, struct fleet *fleet, struct error *err)
{
	const char *text = "";
	struct ip ip;

	if (config_text(value, &text, err) < 0)
		return -EINVAL;

	size_t len = strlen(text);

	len -= len > 0 && text[len - 1] == '.';
	snprintf(fleet->name, sizeof(fleet->name), "%.*s", (int)len, text);
	if (!is_dns_name(text) || len >= sizeof(fleet->name) || ip_parse(fleet->name, &ip) == 0)
		return config_fail(value, err,
				   "\"%.80s\" is not a DNS name of at most %zu bytes, such as "
				   "kiln.example.com",
				   text, sizeof(fleet->name) - 1);
	lower(fleet->name);
	return 0;
}

/* The host goes into HAProxy's configuration as it is. */
static int read_address(const struct config_value *value, struct fleet_address *address,
			struct error *err)
{
	struct endpoint parsed;
	const char *text = "";
	struct ip ip;

	if (config_text(value, &text, err) < 0)
		return -EINVAL;
	if (endpoint_parse_address(&parsed, text) < 0 ||
	    (ip_parse(parsed.host, &ip) < 0 &&
	     (!is_dns_name(parsed.host) || !parsed.host[strspn(parsed.host, "0123456789.")])))
		return config_fail(value, err, "\"%.80s\" is not HOST, HOST:PORT or [IPV6]:PORT",
				   text);
	snprintf(address->host, sizeof(address->host), "%s", parsed.host);
	snprintf(address->port, sizeof(address->port), "%lu", strtoul(parsed.port, NULL, 10));
	return 0;
}

static bool is_same_address(const struct fleet_address *a, const struct fleet_address *b)
{
	return strcasecmp(a->host, b->host) == 0 && strcmp(a->port, b->port) == 0;
}

static int check_new_name(const struct config_value *where, const char *name, bool is_taken,
			  struct error *err)
{
	if (config_check_name(where, name, "", NODE_NAME_SIZE, err) < 0)
		return -EINVAL;
	return is_taken ? config_fail(
				  where, err,
				  "that name is there twice; letter case does not tell two apart") :
			  0;
}

static int read_node(const struct config_value *value, const char *name, struct fleet *fleet,
		     struct error *err)
{
	struct fleet_node *node = &fleet->nodes[fleet->node_count];

	if (check_new_name(value, name, fleet_node_named(fleet, span_text(name)), err) < 0 ||
	    read_address(value, &node->address, err) < 0)
		return -EINVAL;
	if (is_same_address(&node->address, &fleet->haproxy))
		return config_fail(value, err, "that is HAProxy's address, and not a node's");
	for (size_t i = 0; i < fleet->node_count; i++)
		if (is_same_address(&node->address, &fleet->nodes[i].address))
			return config_fail(value, err, "the node %s has that address too",
					   fleet->nodes[i].name);
	snprintf(node->name, sizeof(node->name), "%s", name);
	fleet->node_count++;
	return 0;
}

static int read_nodes(const struct config_value *nodes, struct fleet *fleet, struct error *err)
{
	int r = config_map(nodes, NULL, err);
	const char *name;

	if (r == 0 && (config_count(nodes) == 0 || config_count(nodes) > FLEET_NODES_MAX))
		return config_fail(nodes, err, "give 1 to %d nodes, each as NAME: ADDRESS",
				   FLEET_NODES_MAX);
	for (size_t i = 0; r == 0 && i < config_count(nodes); i++) {
		struct config_value node = config_member_at(nodes, i, &name);

		r = read_node(&node, name, fleet, err);
	}
	return r;
}

/* Adds the heirs of the retiree at that place, and theirs. seen ends a circle. */
static int read_heirs(const struct config_value *retired, size_t place, const struct fleet *fleet,
		      bool *seen, struct node_set *heirs, struct error *err)
{
	size_t waiting[FLEET_RETIRED_MAX] = { place }, count = 1;
	const char *name;

	seen[place] = true;
	while (count > 0) {
		struct config_value list = config_member_at(retired, waiting[--count], &name);

		if (config_list(&list, "[a, b]", err) < 0)
			return -EINVAL;
		if (config_count(&list) > FLEET_NODES_MAX)
			return config_fail(&list, err, "there are over %d heirs", FLEET_NODES_MAX);
		for (size_t i = 0; i < config_count(&list); i++) {
			struct config_value item = config_item(&list, i);

			if (config_text(&item, &name, err) < 0)
				return -EINVAL;

			const struct fleet_node *node = fleet_node_named(fleet, span_text(name));
			const struct fleet_retiree *next = fleet_retiree_named(fleet,
									       span_text(name));

			if (!node && !next)
				return config_fail(&item, err, "there is no node \"%.80s\"", name);
			if (node && strcasecmp(name, fleet->retired[place].name) != 0)
				node_set_add(heirs, node - fleet->nodes);
			if (next && !seen[next - fleet->retired]) {
				seen[next - fleet->retired] = true;
				waiting[count++] = next - fleet->retired;
			}
		}
	}
	return 0;
}

static int read_retired(const struct config_value *retired, struct fleet *fleet, struct error *err)
{
	int r = config_map(retired, NULL, err);
	size_t staying = 0;
	const char *name;

	_Static_assert(FLEET_RETIRED_MAX >= CONFIG_MEMBERS_MAX, "config_map() bounds them");
	for (size_t i = 0; r == 0 && i < config_count(retired); i++) {
		struct config_value value = config_member_at(retired, i, &name);

		r = check_new_name(&value, name, fleet_retiree_named(fleet, span_text(name)), err);
		if (r == 0)
			snprintf(fleet->retired[fleet->retired_count++].name, NODE_NAME_SIZE, "%s",
				 name);
	}
	for (size_t i = 0; r == 0 && i < fleet->retired_count; i++) {
		bool seen[FLEET_RETIRED_MAX] = {};

		r = read_heirs(retired, i, fleet, seen, &fleet->retired[i].heirs, err);
	}
	for (struct fleet_node *n = fleet->nodes; n < fleet->nodes + fleet->node_count; n++) {
		n->retiring = fleet_retiree_named(fleet, span_text(n->name));
		staying += !n->retiring;
	}
	if (r == 0 && staying == 0)
		return config_fail(retired, err, "that is every node; at least one must stay");
	return r;
}

int fleet_file_parse(struct span text, struct fleet *fleet, struct error *err)
{
	static const char *const keys[] = { "name", "haproxy", "nodes", "retired", NULL };
	cleanup_document yaml_document_t document = {};
	int r = config_document_load(text, &document, err);

	if (r < 0)
		return r;

	struct config_value root = config_root(&document);

	memset(fleet, 0, sizeof(*fleet));
	if (config_map(&root, keys, err) < 0)
		return -EINVAL;

	struct config_value name = config_member(&root, "name");
	struct config_value haproxy = config_member(&root, "haproxy");
	struct config_value nodes = config_member(&root, "nodes");
	struct config_value retired = config_member(&root, "retired");

	if (!name.node || !haproxy.node || !nodes.node)
		return fail(err, -EINVAL,
			    "line 1: `%s` is missing; a fleet has `name`, `haproxy` and `nodes`",
			    !name.node	  ? "name" :
			    !haproxy.node ? "haproxy" :
					    "nodes");
	r = read_name(&name, fleet, err);
	r = r ?: read_address(&haproxy, &fleet->haproxy, err);
	r = r ?: read_nodes(&nodes, fleet, err);
	return r ?: read_retired(&retired, fleet, err);
}
