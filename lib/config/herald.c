#include "lib/config/herald.h"

#include <mbedtls/base64.h>
#include <stdio.h>
#include <strings.h>

#include "lib/text/ascii.h"

#define SYSLOG_PORT "6514"
#define SYSLOG_SCHEME "tls://"
#define BASE64_DIGITS ALPHANUMERIC "+/"
#define ORIGIN_SIZE (HOST_NAME_SIZE + 32)

/* Returns whether the section has that member, and it is a map with some of those keys. */
static bool read_section(const struct config_value *section, const char *name,
			 const char *const *keys, struct config_value *member)
{
	const char *const only[] = { name, NULL };
	struct error err;

	if (config_map(section, only, &err) < 0)
		return false;
	*member = config_member(section, name);
	return config_map(member, keys, &err) == 0 && config_count(member) > 0;
}

/* NULL after a mistake. */
static const char *read_required(const struct config_value *map, const char *key,
				 const char *example, struct config_value *value)
{
	const char *text = NULL;
	struct error err;

	*value = config_member(map, key);
	if (!value->node)
		config_fail(map, &err, "it needs `%s`, such as %s", key, example);
	else
		config_text(value, &text, &err);
	return text;
}

static void read_ca(const struct config_value *map, struct herald_config *config)
{
	struct config_value ca = config_member(map, "ca");

	config->ca_line = config_ca(&ca, config->ca, sizeof(config->ca),
				    "keep only the CA of this server");
}

static bool parse_collector(const char *text, struct aws_endpoint *server)
{
	char origin[ORIGIN_SIZE];
	struct error why;

	if (strncasecmp(text, SYSLOG_SCHEME, strlen(SYSLOG_SCHEME)) == 0)
		text += strlen(SYSLOG_SCHEME);

	bool has_port = strchr(strrchr(text, ']') ?: text, ':');
	size_t len = snprintf(origin, sizeof(origin), "https://%s%s", text,
			      has_port ? "" : ":" SYSLOG_PORT);

	return len < sizeof(origin) && !strchr(text, '/') &&
	       aws_endpoint_parse(origin, server, &why) == 0;
}

void syslog_config_read(const struct config_value *audit, struct herald_config *config)
{
	static const char *const keys[] = { "server", "ca", NULL };
	struct config_value map, server;
	struct error err;

	if (!read_section(audit, "syslog", keys, &map))
		return;

	const char *text = read_required(&map, "server", "logs.example.com:" SYSLOG_PORT, &server);

	config->wanted = true;
	if (text && !parse_collector(text, &config->server))
		config_fail(
			&server, &err,
			"write one host and perhaps a port, such as logs.example.com:" SYSLOG_PORT
			" or \"[2001:db8::1]\"; it is always reached by TLS");
	read_ca(&map, config);
}

static void read_url(const struct config_value *value, const char *text,
		     struct herald_config *config)
{
	const char *host = strstr(text, "://");
	const char *path = host ? host + 3 + strcspn(host + 3, "/?#") : text;
	char origin[ORIGIN_SIZE];
	struct error err;
	size_t len = snprintf(origin, sizeof(origin), "%.*s", (int)(path - text), text);

	if (len >= sizeof(origin) || aws_endpoint_parse(origin, &config->server, &err) < 0) {
		config_fail(value, &err,
			    "write https://HOST[:PORT]/PATH, or http://, with no user or password");
		return;
	}
	for (const char *c = path; *c; c++) {
		if (*c <= ' ' || *c > '~' || *c == '#') {
			config_fail(value, &err,
				    "write a space, a # or what is not ASCII as %%XX in its path");
			return;
		}
	}
	len = snprintf(config->path, sizeof(config->path), "%s%s", path[0] == '/' ? "" : "/", path);
	if (len >= sizeof(config->path))
		config_fail(value, &err, "its path is over %d bytes", HERALD_PATH_SIZE - 1);
}

/* With no library, as kiln-disks reads the configuration too. */
static bool is_key(const char *text)
{
	size_t digits = strspn(text, BASE64_DIGITS), padding = strspn(text + digits, "=");
	size_t bytes = digits * 3 / 4;

	return !text[digits + padding] && padding <= 2 && (digits + padding) % 4 == 0 &&
	       bytes >= HERALD_KEY_MIN && bytes <= HERALD_KEY_MAX;
}

static void read_secret(const struct config_value *value, const char *text,
			struct herald_config *config)
{
	struct error err;

	if (strncmp(text, WEBHOOK_SECRET_PREFIX, strlen(WEBHOOK_SECRET_PREFIX)) == 0)
		text += strlen(WEBHOOK_SECRET_PREFIX);
	if (!is_key(text))
		config_fail(value, &err,
			    "it is %d to %d random bytes in base64, on one line; "
			    "`openssl rand -base64 32` makes one",
			    HERALD_KEY_MIN, HERALD_KEY_MAX);
	else
		memcpy(config->secret, text, strlen(text) + 1);
}

void webhook_config_read(const struct config_value *approvals, struct herald_config *config)
{
	static const char *const keys[] = { "url", "secret", "ca", NULL };
	struct config_value map, value;
	const char *text;

	if (!read_section(approvals, "webhook", keys, &map))
		return;
	config->wanted = true;
	if ((text = read_required(&map, "url", "https://hooks.example.com/kiln", &value)))
		read_url(&value, text, config);
	if ((text = read_required(&map, "secret", "what `openssl rand -base64 32` prints", &value)))
		read_secret(&value, text, config);
	read_ca(&map, config);
}

int herald_config_encode(const struct herald_config *config, const char *node, struct buf *out)
{
	uint8_t key[HERALD_KEY_MAX];
	struct herald_order order = { .server = config->server,
				      .ca = span_text(config->ca),
				      .key = span_of(key, 0) };

	if (mbedtls_base64_decode(key, sizeof(key), &order.key.len, (const uint8_t *)config->secret,
				  strlen(config->secret)) != 0)
		return -EINVAL;
	snprintf(order.node, sizeof(order.node), "%s", node);
	memcpy(order.path, config->path, sizeof(order.path));
	return config->wanted ? wire_encode(herald_order_fields, &order, out) : 0;
}
