#include "cli/tunnel/environment.h"

#include "cli/terminal/text.h"
#include "lib/util.h"

/* A NULL value unsets. */
typedef int put_fn(const char *name, const char *value);

static const char *inherited(const char *name, const char *other)
{
	const char *value = getenv(name);

	if (!value || !value[0])
		value = getenv(other);
	return value && value[0] ? value : NULL;
}

/* A new list of hosts, from one that may be NULL; or NULL. */
static char *with_tunnel(const char *old, const struct environment *env)
{
	/* "*" means all hosts only where it stands alone. */
	if (old && strcmp(old, "*") == 0)
		return strdup(old);

	size_t size = strlen(old ?: "") + strlen(env->host) + strlen(env->domain) + sizeof(",,.");
	char *hosts = malloc(size);

	if (hosts)
		snprintf(hosts, size, "%s%s%s,.%s", old ?: "", old ? "," : "", env->host,
			 env->domain);
	return hosts;
}

/* A proxy would be sent the key and the tokens, and would look for the tunnel on its own machine. */
static int bypass_proxy(const struct environment *env, put_fn *put)
{
	static const char *const names[] = { "NO_PROXY", "no_proxy" };
	char *values[ARRAY_LEN(names)] = {};
	int r = 0;

	if (!inherited("HTTP_PROXY", "http_proxy") && !inherited("HTTPS_PROXY", "https_proxy") &&
	    !inherited("ALL_PROXY", "all_proxy"))
		return 0;
	for (size_t i = 0; i < ARRAY_LEN(names); i++)
		values[i] = with_tunnel(inherited(names[i], names[!i]), env);
	for (size_t i = 0; i < ARRAY_LEN(names); i++) {
		r = r ?: (values[i] ? put(names[i], values[i]) : -ENOMEM);
		free(values[i]);
	}
	return r;
}

static int put_all(const struct environment *env, put_fn *put, struct error *err)
{
	char domain[NAME_MAX + sizeof(":65535")];

	snprintf(domain, sizeof(domain), "%s%s", env->domain, env->domain_port);

	const char *const variables[][2] = {
		{ "E2B_API_URL", env->url },
		{ "E2B_SANDBOX_URL", env->url },
		{ "E2B_VOLUME_API_URL", env->url },
		{ "E2B_DOMAIN", domain },
		/* It sends everything to fixed ports of localhost. */
		{ "E2B_DEBUG", NULL },
		/* A secret of an account with E2B, which older SDKs send along. */
		{ "E2B_ACCESS_TOKEN", NULL },
	};
	int r = env->key ? put("E2B_API_KEY", env->key) : 0;

	for (size_t i = 0; i < ARRAY_LEN(variables); i++)
		r = r ?: put(variables[i][0], variables[i][1]);
	r = r ?: bypass_proxy(env, put);
	return r < 0 ? fail(err, r, "cannot set the E2B_* variables: %s", strerror(-r)) : 0;
}

static int set_one(const char *name, const char *value)
{
	return (value ? setenv(name, value, 1) : unsetenv(name)) < 0 ? -errno : 0;
}

static int print_one(const char *name, const char *value)
{
	cleanup_free char *word = value ? text_shell_word(value) : NULL;

	if (value && !word)
		return -ENOMEM;
	if (value)
		printf("export %s=%s\n", name, word);
	else
		printf("unset %s\n", name);
	return fflush(stdout) == 0 ? 0 : -errno;
}

int environment_set(const struct environment *env, struct error *err)
{
	return put_all(env, set_one, err);
}

int environment_print(const struct environment *env, struct error *err)
{
	return put_all(env, print_one, err);
}
