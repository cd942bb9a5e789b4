#include "cli/fleet/fleet.h"

#include <stdio.h>
#include <strings.h>

#include "cli/local/files.h"
#include "lib/util.h"

static const char *given_path, *given_node;

void fleet_set_path(const char *path)
{
	given_path = path;
}

void fleet_set_node(const char *name)
{
	given_node = name;
}

static const char *given_or_variable(const char *given, const char *name)
{
	const char *value = given ?: getenv(name);

	return value && value[0] ? value : NULL;
}

const char *fleet_path(void)
{
	return given_or_variable(given_path, "KILN_FLEET");
}

int fleet_find(const struct fleet **fleet, struct error *err)
{
	static struct fleet known;
	static bool is_known;
	cleanup_buf struct buf text = BUF_INIT(CONFIG_BYTES_MAX + 1);
	const char *path = fleet_path();

	if (!path)
		return fail(err, -EINVAL, "name the fleet file, with --fleet FILE or KILN_FLEET");

	int r = is_known ? 0 : files_read(path, &text, err);

	if (r < 0)
		return r;
	if (!is_known && (r = fleet_file_parse(buf_span(&text), &known, err)) < 0)
		return fail(err, r, "%s: %s", path, err->text);
	is_known = true;
	*fleet = &known;
	return 0;
}

int fleet_picked(const struct fleet *fleet, const struct fleet_node **node, struct error *err)
{
	const char *name = given_or_variable(given_node, "KILN_NODE");
	const char *from = given_node ? "--node" : "KILN_NODE";

	*node = name && fleet ? fleet_node_named(fleet, span_text(name)) : NULL;
	if (!name || *node)
		return 0;
	if (!fleet)
		return fail(err, -EINVAL,
			    "%s picks a node of a fleet; name that with --fleet FILE or KILN_FLEET",
			    from);
	return fail(err, -ENOENT, "%s: %s has no node \"%s\"%s", from, fleet_path(), name,
		    fleet_retiree_named(fleet, span_text(name)) ? " any more" : "");
}

void fleet_aim(struct endpoint *endpoint, const struct fleet *fleet, const struct fleet_node *node)
{
	struct fleet_host host = fleet_host(fleet, node);

	memcpy(endpoint->host, host.text, sizeof(endpoint->host));
	memcpy(endpoint->port, fleet->haproxy.port, sizeof(endpoint->port));
	snprintf(endpoint->url, sizeof(endpoint->url), "https://%s:%s", host.text,
		 fleet->haproxy.port);
	endpoint->via = fleet->haproxy.host;
	endpoint->url_from = "the fleet file, HAProxy";
	endpoint->fleet = NULL;
}

int fleet_endpoint(struct endpoint *endpoint, const struct fleet *fleet,
		   const struct fleet_node *node, const char *dir, struct error *err)
{
	*endpoint = (struct endpoint){};
	fleet_aim(endpoint, fleet, node);
	return endpoint_find_files(endpoint, dir, err);
}

const struct fleet_node *fleet_node_of_peer(const struct fleet *fleet, const struct tls *tls)
{
	cleanup_buf struct buf pem = BUF_INIT(TLS_PEM_MAX);
	const struct fleet_node *found = NULL;
	struct error ignored;
	struct pki_info cert;

	if (tls_peer_certificate(tls, &pem) < 0 || pki_read(buf_span(&pem), 0, &cert, &ignored) < 0)
		return NULL;
	for (size_t i = 0; i < MIN(cert.host_count, PKI_HOSTS_MAX); i++) {
		const char *host = cert.hosts[i];
		const struct fleet_node *node = fleet_node_named(fleet,
								 span_of(host, strcspn(host, ".")));

		if (!node || strcasecmp(host, fleet_host(fleet, node).text) != 0)
			continue;
		if (found && found != node)
			return NULL;
		found = node;
	}
	return found;
}

void fleet_widen(struct endpoint *endpoint)
{
	const struct fleet *fleet;
	struct error unused;

	if (fleet_find(&fleet, &unused) == 0 &&
	    fleet_picked(fleet, &endpoint->picked, &unused) == 0)
		endpoint->fleet = fleet;
}
