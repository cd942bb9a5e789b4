#include "cli/template/registry.h"

#include <strings.h>

#include "cli/api/reply.h"
#include "cli/local/files.h"
#include "cli/policy/secret_value.h"
#include "cli/terminal/text.h"
#include "lib/text/scan.h"
#include "lib/util.h"

#define HUB "docker.io"
#define LOGINS_BYTES_MAX (4 * MIB)
#define PASSWORD_BYTES_MAX (16 * KIB)
#define CA_BYTES_MAX (512 * KIB)

static bool is_text(struct span text, const char *other)
{
	return span_equal(text, span_text(other));
}

/* A key of config.json may be a URL, and Docker Hub has several names. */
static struct span plain_host(const char *text)
{
	const char *scheme = strstr(text, "://");
	const char *start = scheme ? scheme + strlen("://") : text;
	struct span host = span_of(start, strcspn(start, "/"));

	return is_text(host, "index." HUB) || is_text(host, "registry-1." HUB) ? span_text(HUB) :
										 host;
}

struct span registry_host(const char *image)
{
	size_t len = strcspn(image, "/");

	if (image[len] && (strcspn(image, ".:") < len || is_text(span_of(image, len), "localhost")))
		return plain_host(image);
	return span_text(HUB);
}

static json_t *member_for(json_t *object, struct span host)
{
	for (void *at = json_object_iter(object); at; at = json_object_iter_next(object, at)) {
		struct span key = plain_host(json_object_iter_key(at));

		if (key.len == host.len &&
		    strncasecmp((const char *)key.data, (const char *)host.data, host.len) == 0)
			return json_object_iter_value(at);
	}
	return NULL;
}

static int set_text(json_t *from, const char *key, struct span text, struct error *err)
{
	if (text.len == 0 || memchr(text.data, '\0', text.len) ||
	    json_object_set_new(from, key, json_stringn((const char *)text.data, text.len)) < 0)
		return fail(err, -EINVAL, "the registry's %s is empty, or is not UTF-8 text", key);
	return 0;
}

static int take_auth(const json_t *auth, json_t *from, struct error *err)
{
	cleanup_wipe struct buf pair = BUF_INIT(2 * PASSWORD_BYTES_MAX);

	if (json_to_base64(auth, &pair) < 0)
		return fail(err, -EINVAL, "\"auth\" is not the base64 of USER:PASSWORD");

	struct cursor rest = cursor_of(buf_span(&pair));
	int r = set_text(from, "username", cursor_until(&rest, ':'), err);

	return r ?: set_text(from, "password", span_of(rest.at, rest.left), err);
}

int registry_find_login(struct span config, struct span host, json_t *from, struct error *err)
{
	struct span text = secret_value_trim(config);
	json_error_t where;

	if (text.len == 0)
		return 0;

	cleanup_json json_t *all = json_loadb((const char *)text.data, text.len, 0, &where);
	const json_t *entry = member_for(json_object_get(all, "auths"), host);
	int r;

	/* jansson's own words quote the text. */
	if (!all)
		return fail(err, -EINVAL, "line %d is not JSON", where.line);
	if (json_text(entry, "identitytoken")[0])
		return -ENOKEY;
	if (json_text(entry, "auth")[0])
		r = take_auth(json_object_get(entry, "auth"), from, err);
	else if (json_text(entry, "username")[0])
		r = set_text(from, "username", span_text(json_text(entry, "username")), err) ?:
			    set_text(from, "password", span_text(json_text(entry, "password")),
				     err);
	else
		return entry || member_for(json_object_get(all, "credHelpers"), host) ? -ENOKEY : 0;
	return r ?: 1;
}

static int take_saved_login(struct span host, json_t *from, struct error *err)
{
	cleanup_wipe struct buf text = BUF_INIT(LOGINS_BYTES_MAX);
	const char *dir = getenv("DOCKER_CONFIG"), *home = getenv("HOME");
	char path[PATH_MAX];

	if (dir && dir[0])
		snprintf(path, sizeof(path), "%s/config.json", dir);
	else
		snprintf(path, sizeof(path), "%s/.docker/config.json", home ?: "");
	if (access(path, F_OK) < 0)
		return 0;

	int r = files_read(path, &text, err);

	if (r < 0)
		return r;
	r = registry_find_login(buf_span(&text), host, from, err);
	if (r == -ENOKEY)
		say("Docker's login for %.*s is a token or is kept by a credential helper, which kiln "
		    "does not use; if the image needs a login, give --username",
		    (int)host.len, host.data);
	else if (r < 0)
		return fail(err, r, "%.200s: %s; mend it, or give --username", path, err->text);
	else if (r > 0)
		say("the node gets your login for %.*s, from %s", (int)host.len, host.data, path);
	return 0;
}

static int take_password(const struct registry_options *options, json_t *from, struct error *err)
{
	cleanup_wipe struct buf text = BUF_INIT(PASSWORD_BYTES_MAX);
	const char *variable = options->password_on_stdin ? NULL : getenv(PASSWORD_VARIABLE);
	struct span password = span_text(variable ?: "");
	int r = 0;

	if (!variable && isatty(STDIN_FILENO)) {
		r = secret_value_read(NULL, "The registry's password: ", &text, &password, err);
	} else if (!variable) {
		/* Some are a whole file of JSON. */
		r = files_read("-", &text, err);
		password = secret_value_trim(buf_span(&text));
	}
	if (r == 0 && password.len == 0)
		return fail(
			err, -EINVAL,
			"--username needs a password, on standard input or in " PASSWORD_VARIABLE);
	return r ?: set_text(from, "password", password, err);
}

static int take_ca(const char *path, json_t *from, struct error *err)
{
	cleanup_buf struct buf text = BUF_INIT(CA_BYTES_MAX);
	int r = files_read(path, &text, err);

	if (r < 0)
		return r;
	if (!strstr(buf_text(&text), "-----BEGIN CERTIFICATE-----"))
		return fail(err, -EINVAL, "%s holds no certificate in PEM", path);
	if (strstr(buf_text(&text), "PRIVATE KEY-----"))
		return fail(err, -EINVAL, "%s holds a private key; give the certificate alone",
			    path);
	return set_text(from, "ca", secret_value_trim(buf_span(&text)), err);
}

int registry_describe(const char *image, const struct registry_options *options, json_t *from,
		      struct error *err)
{
	int r = set_text(from, "image", span_text(image), err);

	if (r == 0 && options->ca_path)
		r = take_ca(options->ca_path, from, err);
	if (r == 0 && options->plain_http && json_object_set(from, "plain_http", json_true()) < 0)
		r = fail(err, -ENOMEM, "out of memory");
	if (!options->username)
		return r ?: take_saved_login(registry_host(image), from, err);
	r = r ?: set_text(from, "username", span_text(options->username), err);
	return r ?: take_password(options, from, err);
}
