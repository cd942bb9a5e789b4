#include "cli/api/endpoint.h"

#include <arpa/inet.h>
#include <stdio.h>
#include <strings.h>

#include "cli/fleet/fleet.h"
#include "cli/pki/pki_dir.h"
#include "lib/config/units.h"
#include "lib/egress/link_msg.h"
#include "lib/file.h"
#include "lib/text/ascii.h"
#include "lib/util.h"

#define SCHEME "https://"
#define HTTPS_PORT 443
#define NAME_CHARACTERS ALPHANUMERIC ".-_"
#define IPV6_CHARACTERS "0123456789abcdefABCDEF:."

static const struct dev_role *picked_role;

static int parse_authority(struct endpoint *endpoint, const char *authority, int default_port)
{
	char port[sizeof(endpoint->port)];
	uint64_t number;

	snprintf(port, sizeof(port), "%d", default_port);

	bool brackets = authority[0] == '[';
	const char *host = authority + brackets;
	size_t host_len = strspn(host, brackets ? IPV6_CHARACTERS : NAME_CHARACTERS);
	const char *rest = host + host_len;

	if (host_len == 0 || host_len >= sizeof(endpoint->host) || (brackets && *rest++ != ']'))
		return -EINVAL;

	int written_len = (int)(rest - authority);

	if (*rest == ':') {
		size_t digits = strspn(++rest, "0123456789");

		if (digits >= sizeof(port))
			return -EINVAL;
		snprintf(port, sizeof(port), "%.*s", (int)digits, rest);
		rest += digits;
	}
	if (rest[strspn(rest, "/")] || units_parse(UNITS_COUNT, port, &number) < 0 || number == 0 ||
	    number > UINT16_MAX)
		return -EINVAL;
	snprintf(endpoint->url, sizeof(endpoint->url), SCHEME "%.*s:%s", written_len, authority,
		 port);
	snprintf(endpoint->host, sizeof(endpoint->host), "%.*s", (int)host_len, host);
	memcpy(endpoint->port, port, sizeof(port));
	endpoint->via = NULL;
	return 0;
}

int endpoint_parse_url(struct endpoint *endpoint, const char *url)
{
	if (strncasecmp(url, SCHEME, strlen(SCHEME)) != 0)
		return -EINVAL;
	return parse_authority(endpoint, url + strlen(SCHEME), HTTPS_PORT);
}

int endpoint_parse_address(struct endpoint *endpoint, const char *address)
{
	char bracketed[INET6_ADDRSTRLEN + 2];
	struct in6_addr unused;

	if (inet_pton(AF_INET6, address, &unused) == 1) {
		snprintf(bracketed, sizeof(bracketed), "[%s]", address);
		address = bracketed;
	}
	return strstr(address, "://") ? endpoint_parse_url(endpoint, address) :
					parse_authority(endpoint, address, NODE_PORT);
}

static bool name_covers(const char *name, const char *host)
{
	struct in6_addr a, b;

	if (inet_pton(AF_INET6, host, &a) == 1)
		return inet_pton(AF_INET6, name, &b) == 1 && memcmp(&a, &b, sizeof(a)) == 0;
	if (strncmp(name, "*.", 2) == 0 && inet_pton(AF_INET, host, &a) != 1)
		return strcasecmp(name + 1, strchrnul(host, '.')) == 0;
	return strcasecmp(name, host) == 0;
}

bool endpoint_named_in(const struct endpoint *endpoint, const struct pki_info *cert)
{
	for (size_t i = 0; i < MIN(cert->host_count, PKI_HOSTS_MAX); i++) {
		if (name_covers(cert->hosts[i], endpoint->host))
			return true;
	}
	return cert->host_count == 0 && name_covers(cert->peer.name, endpoint->host);
}

int endpoint_of_dev(struct endpoint *endpoint, const struct dev_dir *dir, struct error *err)
{
	char port[sizeof(endpoint->port)] = "", url[sizeof(endpoint->url)];
	int r = file_read_line(dir->fd, DEV_PORT, port, sizeof(port));

	*endpoint = (struct endpoint){};
	snprintf(url, sizeof(url), SCHEME "127.0.0.1:%s", port);
	r = r ?: endpoint_parse_url(endpoint, url);
	if (r < 0)
		return fail(err, r,
			    "no dev node has been started in %s; `kiln dev up%s` starts one",
			    dir->path, dir->option);
	snprintf(endpoint->ca, sizeof(endpoint->ca), "%s/" DEV_CA, dir->path);
	snprintf(endpoint->cert, sizeof(endpoint->cert), "%s/" DEV_CLIENT_CERT, dir->path);
	snprintf(endpoint->key, sizeof(endpoint->key), "%s/" DEV_CLIENT_KEY, dir->path);
	return 0;
}

int endpoint_take_dev_role(struct endpoint *endpoint, const struct dev_dir *dir,
			   const struct dev_role *role, struct error *err)
{
	snprintf(endpoint->cert, sizeof(endpoint->cert), "%s/%s", dir->path, role->cert);
	snprintf(endpoint->key, sizeof(endpoint->key), "%s/%s", dir->path, role->key);
	if (!dev_dir_has(dir, role->cert))
		return fail(err, -ENOENT, "there is no %s; the next `kiln dev up%s` makes it",
			    endpoint->cert, dir->option);
	return 0;
}

void endpoint_pick_dev_role(const struct dev_role *role)
{
	picked_role = role;
}

static int find_default(struct endpoint *endpoint, struct error *err)
{
	cleanup_dev_dir struct dev_dir dir = DEV_DIR_INIT;
	int r = dev_dir_open(&dir, NULL, false, err);

	if (r < 0 && r != -ENOENT)
		return r;
	if (r < 0 || dev_dir_qemu(&dir) < 0)
		return fail(err, -ENOENT,
			    "no dev node is running; start one with `kiln dev up`, or name a "
			    "node with KILN_URL");
	r = endpoint_of_dev(endpoint, &dir, err);
	endpoint->is_dev = true;
	return r < 0 || !picked_role ? r : endpoint_take_dev_role(endpoint, &dir, picked_role, err);
}

static const char *variable(const char *name)
{
	const char *value = getenv(name);

	return value && value[0] ? value : NULL;
}

static int find_operator(struct endpoint *endpoint, const char *given, struct error *err)
{
	struct pki_dir dir;
	int r = pki_dir_find(&dir, given, err);

	if (r < 0)
		return r;
	snprintf(endpoint->ca, sizeof(endpoint->ca), "%s/" PKI_CA, dir.path);
	snprintf(endpoint->cert, sizeof(endpoint->cert), "%s/" PKI_OPERATOR ".pem", dir.path);
	snprintf(endpoint->key, sizeof(endpoint->key), "%s/" PKI_OPERATOR ".key", dir.path);
	endpoint->from_dir = true;
	if (!files_exist(endpoint->cert))
		return fail(
			err, -ENOENT,
			"there is no %s; run `kiln pki init%s`, name your directory with KILN_PKI, "
			"or set KILN_CA, KILN_CERT and KILN_KEY",
			endpoint->cert, dir.option);
	return 0;
}

int endpoint_find_files(struct endpoint *endpoint, const char *dir, struct error *err)
{
	static const char *const names[] = { "KILN_CA", "KILN_CERT", "KILN_KEY" };
	char *const values[] = { endpoint->ca, endpoint->cert, endpoint->key };
	char missing[64] = "";
	size_t found = 0;

	for (size_t i = 0; i < ARRAY_LEN(names); i++) {
		const char *value = variable(names[i]);
		size_t used = strlen(missing);

		if (!value) {
			snprintf(missing + used, sizeof(missing) - used, "%s%s", used ? ", " : "",
				 names[i]);
			continue;
		}
		if (strlen(value) >= PATH_MAX)
			return fail(err, -ENAMETOOLONG, "%s is over %d bytes", names[i],
				    PATH_MAX - 1);
		if (strstr(value, "-----BEGIN"))
			return fail(err, -EINVAL, "%s holds PEM text; give the path of a file",
				    names[i]);
		snprintf(values[i], ENDPOINT_PATH_SIZE, "%s", value);
		found++;
	}
	if (found == 0)
		return find_operator(endpoint, dir, err);
	if (missing[0])
		return fail(err, -EINVAL,
			    "only some of KILN_CA, KILN_CERT and KILN_KEY are set; set %s too, or "
			    "unset the others",
			    missing);
	return 0;
}

int endpoint_find(struct endpoint *endpoint, const char *dir, struct error *err)
{
	const char *url = variable("KILN_URL");
	const struct fleet *fleet = NULL;
	const struct fleet_node *picked = NULL;
	int r = fleet_path() ? fleet_find(&fleet, err) : 0;

	*endpoint = (struct endpoint){};
	r = r ?: fleet_picked(fleet, &picked, err);
	if (r < 0)
		return r;
	if (fleet) {
		r = fleet_endpoint(endpoint, fleet, picked, dir, err);
		endpoint->fleet = picked ? NULL : fleet;
		return r;
	}
	if (!url && (variable("KILN_CA") || variable("KILN_CERT") || variable("KILN_KEY")))
		return fail(err, -EINVAL,
			    "only some of the KILN_* variables are set; set KILN_URL too, or unset "
			    "the others to use the dev node");
	if (!url && dir)
		return fail(err, -EINVAL, "name the node, as in `export KILN_URL=https://HOST:%d`",
			    NODE_PORT);
	if (!url)
		return find_default(endpoint, err);
	if (strcasecmp(url, INWARD_URL) == 0 || strcasecmp(url, INWARD_URL "/") == 0) {
		*endpoint =
			(struct endpoint){ .url = INWARD_URL, .host = INWARD_HOST, .inward = true };
		snprintf(endpoint->port, sizeof(endpoint->port), "%d", INWARD_PORT);
		return 0;
	}
	if (endpoint_parse_url(endpoint, url) < 0)
		return fail(err, -EINVAL, "KILN_URL must look like https://HOST:PORT, not \"%.*s\"",
			    (int)strcspn(url, "\n"), url);
	return endpoint_find_files(endpoint, dir, err);
}
