#include "init/fetch/provider.h"

#include <poll.h>
#include <stdio.h>
#include <strings.h>

#include "lib/clock.h"
#include "lib/node.h"
#include "lib/text/scan.h"

#define ATTEMPT_MS 10000
#define PAUSE_MS 250
#define TOKEN_MAX 1024

static int request(const struct server *server, const char *line, const char *header,
		   uint64_t deadline_ms, struct answer *answer, struct error *err)
{
	bool v6 = strchr(server->address, ':');
	char text[TOKEN_MAX + 512];

	snprintf(text, sizeof(text),
		 "%s HTTP/1.1\r\nHost: %s%s%s\r\n%s\r\nConnection: close\r\n\r\n", line,
		 v6 ? "[" : "", server->address, v6 ? "]" : "", header);
	return http_exchange(server, text, deadline_ms, answer, err);
}

/* -EAGAIN if another try may fare better. */
static int refused(int status, const char *what, struct error *err)
{
	bool passing = status == 401 || status == 408 || status == 429 || status >= 500;

	return fail(err, passing ? -EAGAIN : -EACCES, "the request for %s got the status %d%s",
		    what, status,
		    status == 403     ? "; turn on the instance's metadata service" :
		    status / 100 == 3 ? ", and kiln follows no redirect" :
					"");
}

/* It goes into a header, so it must be one word. */
static bool is_token(const struct buf *token)
{
	return token->len > 0 && token->len <= TOKEN_MAX && span_is_word(buf_span(token));
}

static int ask_aws(const struct server *server, uint64_t deadline_ms, struct answer *answer,
		   struct error *err)
{
	cleanup_answer struct answer token;
	char header[TOKEN_MAX + 64];

	answer_init(&token, CONFIG_BYTES_MAX);

	int r = request(server, "PUT /latest/api/token",
			"X-aws-ec2-metadata-token-ttl-seconds: 60\r\nContent-Length: 0",
			deadline_ms, &token, err);

	if (r < 0)
		return r;
	if (token.status != 200)
		return refused(token.status, "a token", err);
	if (!is_token(&token.body))
		return fail(err, -EBADMSG, "the token is not one word of up to %d characters",
			    TOKEN_MAX);
	snprintf(header, sizeof(header), "X-aws-ec2-metadata-token: %.*s", (int)token.body.len,
		 (const char *)token.body.data);
	return request(server, "GET /latest/user-data", header, deadline_ms, answer, err);
}

static int ask_gcp(const struct server *server, uint64_t deadline_ms, struct answer *answer,
		   struct error *err)
{
	return request(server, "GET /computeMetadata/v1/instance/attributes/user-data",
		       "Metadata-Flavor: Google", deadline_ms, answer, err);
}

const struct provider *provider_find(const char *name)
{
	static const struct provider providers[] = {
		{ "aws", { { "169.254.169.254", 80 }, { "fd00:ec2::254", 80 } }, ask_aws },
		{ "gcp", { { "169.254.169.254", 80 }, { "fd20:ce::254", 80 } }, ask_gcp },
	};

	for (size_t i = 0; i < ARRAY_LEN(providers); i++)
		if (strcmp(name, providers[i].name) == 0)
			return &providers[i];
	return NULL;
}

static bool starts_with(const struct buf *text, const char *start)
{
	return text->len >= strlen(start) &&
	       strncasecmp((const char *)text->data, start, strlen(start)) == 0;
}

/* The forms that tools make for cloud-init. */
static int check_form(const struct buf *text, struct error *err)
{
	const char *form = NULL;

	if (starts_with(text, "\x1f\x8b"))
		form = "compressed with gzip";
	else if (starts_with(text, "Content-Type:") || starts_with(text, "MIME-Version:"))
		form = "a MIME message";
	else if (starts_with(text, "#!"))
		form = "a script";
	if (form)
		return fail(err, -EBADMSG,
			    "the user-data is %s; give kiln's configuration as plain YAML", form);
	return 0;
}

static int attempt(const struct provider *provider, const struct server *server, struct buf *text,
		   struct error *err)
{
	cleanup_answer struct answer answer;

	answer_init(&answer, CONFIG_BYTES_MAX);

	int r = provider->ask(server, monotonic_ms() + ATTEMPT_MS, &answer, err);

	if (r < 0 || answer.status == 404)
		return r;
	if (answer.status != 200)
		return refused(answer.status, "the user-data", err);
	if ((r = check_form(&answer.body, err)) < 0)
		return r;
	*text = answer.body;
	answer.body = BUF_INIT(0);
	return 0;
}

int provider_fetch(const struct provider *provider, uint64_t patience_ms, struct buf *text,
		   struct error *err)
{
	uint64_t end_ms = monotonic_ms() + patience_ms;
	const struct server *servers = provider->servers;
	struct error why[PROVIDER_SERVERS];

	do {
		for (size_t i = 0; i < PROVIDER_SERVERS; i++) {
			int r = attempt(provider, &servers[i], text, &why[i]);

			if (r == 0)
				return 0;
			if (r == -EACCES || r == -EBADMSG || r == -EMSGSIZE)
				return fail(err, r, "%s: %s", servers[i].address, why[i].text);
		}
	} while (monotonic_ms() < end_ms && poll(NULL, 0, PAUSE_MS) == 0);
	return fail(
		err, -ETIMEDOUT,
		"gave up after %llu s (%s: %s; %s: %s); check the instance's network, and that its "
		"metadata service is on",
		(unsigned long long)patience_ms / 1000, servers[0].address, why[0].text,
		servers[1].address, why[1].text);
}
