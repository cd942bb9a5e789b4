#include "cli/tunnel/judge.h"

#include <stdio.h>
#include <strings.h>

#include "lib/ip.h"
#include "lib/msg/template_msg.h"
#include "lib/text/ascii.h"
#include "lib/text/url.h"

#define DIGITS "0123456789"
#define ID_CHARACTERS ALPHANUMERIC
#define PORT_DIGITS_MAX 5

/* What the key opens: these, and what lies under them. A new route of the node stays closed. */
static const char *const open_paths[] = {
	"/v1/run",    "/v1/sandboxes", "/sandboxes",	  "/v2/sandboxes", "/snapshots",
	"/templates", "/v2/templates", "/v3/templates",	  "/volumes",	   "/volumecontent",
	"/secrets",   "/v1/volumes",   "/v1/checkpoints",
};

static const char *const key_paths[] = { "/v1/keys", "/v1/plans" };
static const char *const minted_paths[] = { "/v1/policy/explain", "/v1/templates" };

static const char *const console_reads[] = { "/v1/node", "/metrics", "/v1/audit", "/v1/templates",
					     "/v1/volumes" };
static const char *const console_paths[] = { "/v1/sandboxes", "/v1/approvals" };

static bool starts_with(const char *text, const char *start)
{
	return strncmp(text, start, strlen(start)) == 0;
}

static bool path_is(const char *target, const char *path)
{
	return starts_with(target, path) && strcspn(target, "?") == strlen(path);
}

/* The node takes a path as it stands. Should that ever change, none of these leads elsewhere. */
static bool climbs(const char *target)
{
	const char *end = strchrnul(target, '?');
	char segment[sizeof("..")];

	for (const char *at = target; at < end;) {
		size_t len = strcspn(++at, "/\\;?");

		if (url_decode(span_of(at, len), segment, sizeof(segment)) == 0 &&
		    strcmp(segment, "..") == 0)
			return true;
		at += len;
	}
	return false;
}

static bool is_among(const char *target, const char *const *paths, size_t count)
{
	for (size_t i = 0; i < count; i++) {
		if (path_is(target, paths[i]) ||
		    (starts_with(target, paths[i]) && target[strlen(paths[i])] == '/'))
			return !climbs(target);
	}
	return false;
}

/* In a query, an operator's certificate could name another tenant. No minted key is an operator. */
static bool is_open(const char *target, const struct verdict *v)
{
	return is_among(target, open_paths, ARRAY_LEN(open_paths)) ||
	       (is_among(target, key_paths, ARRAY_LEN(key_paths)) &&
		(v->minted[0] || !strchr(target, '?'))) ||
	       (v->minted[0] && is_among(target, minted_paths, ARRAY_LEN(minted_paths)));
}

/* /v1/sandboxes/{id}/ports/... and /forward/... reach a server that may act on any request. */
static bool leads_to_port(const char *target)
{
	if (!starts_with(target, "/v1/sandboxes/"))
		return false;
	target += strlen("/v1/sandboxes/");
	target += strcspn(target, "/?");
	return starts_with(target, "/ports/") || starts_with(target, "/forward/");
}

static bool take_port(const char *text, size_t len, uint16_t *port)
{
	unsigned long number = strtoul(text, NULL, 10);

	*port = (uint16_t)number;
	return len <= PORT_DIGITS_MAX && strspn(text, DIGITS) == len && number > 0 &&
	       number <= UINT16_MAX;
}

/* The name in a Host header, without its port, brackets or last dot. */
static bool take_host(const char *value, char host[DOMAIN_SIZE])
{
	bool brackets = value[0] == '[';
	const char *name = value + brackets;
	size_t len = strspn(name, brackets ? "abcdefABCDEF:." DIGITS : ID_CHARACTERS ".-_");
	const char *rest = name + len;

	if (len == 0 || len >= DOMAIN_SIZE || (brackets && *rest++ != ']'))
		return false;
	if (*rest == ':')
		rest += 1 + strspn(rest + 1, DIGITS);
	snprintf(host, DOMAIN_SIZE, "%.*s", (int)(len - (name[len - 1] == '.')), name);
	return !*rest;
}

/* The length of what stands before ".<domain>", or 0. */
static size_t under(const char *host, const char *domain)
{
	size_t len = strlen(host), tail = strlen(domain) + 1;

	return len > tail && host[len - tail] == '.' &&
			       strcasecmp(host + len - tail + 1, domain) == 0 ?
		       len - tail :
		       0;
}

/* A web page can make its own name lead here, but cannot choose the Host that it sends. */
static bool is_ours(const char *host, const struct rules *rules)
{
	struct ip ip;

	return rules->secure || ip_parse(host, &ip) == 0 || strcasecmp(host, "localhost") == 0 ||
	       strcasecmp(host, rules->domain) == 0 || under(host, rules->domain);
}

/* Any name under the domain that starts with digits and a dash is a sandbox's, or nobody's. */
static int sandbox_in_host(const char *host, const struct rules *rules, struct verdict *v,
			   struct refusal *refusal)
{
	size_t label = under(host, rules->domain), digits = strspn(host, DIGITS);

	if (label == 0 || digits == 0 || host[digits] != '-')
		return 0;

	size_t len = label - digits - 1;

	if (!take_port(host, digits, &v->port) || len == 0 || len >= sizeof(v->sandbox) ||
	    strspn(host + digits + 1, ID_CHARACTERS) != len)
		return refuse(refusal, 400, "invalid_request",
			      "a sandbox's host is <port>-<id>.%s, with a port from 1 to 65535",
			      rules->domain);
	for (size_t i = 0; i < len; i++)
		v->sandbox[i] = (char)(host[digits + 1 + i] | ('a' - 'A'));
	if (rules->previews && v->caller != CALLER_HOLDER && !v->minted[0])
		v->caller = CALLER_PREVIEW;
	return 0;
}

static int sandbox_in_headers(const struct message *request, struct verdict *v,
			      struct refusal *refusal)
{
	const char *id = message_header(request, "E2b-Sandbox-Id");
	const char *port = message_header(request, "E2b-Sandbox-Port");

	if (!id)
		return 0;
	if (!id[0] || strlen(id) >= sizeof(v->sandbox) ||
	    message_count(request, "E2b-Sandbox-Id") > 1)
		return refuse(refusal, 400, "invalid_request",
			      "E2b-Sandbox-Id must be one id, of at most %zu bytes",
			      sizeof(v->sandbox) - 1);
	if (port && (!take_port(port, strlen(port), &v->port) ||
		     message_count(request, "E2b-Sandbox-Port") > 1))
		return refuse(refusal, 400, "invalid_request",
			      "E2b-Sandbox-Port must be one number from 1 to 65535");
	snprintf(v->sandbox, sizeof(v->sandbox), "%s", id);
	return 0;
}

static bool is_stream(const struct message *m)
{
	return starts_with(message_header(m, "Content-Type") ?: "", "application/connect+");
}

static enum wording envd_wording(const struct message *request)
{
	const char *target = message_line(request);

	if (!starts_with(target, "/process.Process/") &&
	    !starts_with(target, "/filesystem.Filesystem/"))
		return WORDING_E2B;
	return is_stream(request) ? WORDING_STREAM : WORDING_UNARY;
}

/* The SDKs send a volume's token alone. The node judges it. */
static bool shows_volume_token(const struct message *request)
{
	const char *target = message_line(request);

	return starts_with(target, VOLUME_CONTENT_PATH) && !climbs(target) &&
	       message_header(request, "Authorization");
}

/* The SDKs put a build's files to a URL that the node gave them, and it judges that too. */
static bool shows_upload_token(const struct message *request)
{
	const char *target = message_line(request);

	return strcmp(request->method, "PUT") == 0 && starts_with(target, UPLOAD_URL_PATH) &&
	       !climbs(target) && starts_with(strchrnul(target, '?'), "?token=");
}

static int judge_control(const struct message *request, const struct verdict *v,
			 struct refusal *refusal)
{
	bool has_key = v->caller == CALLER_HOLDER || v->minted[0];

	if (shows_volume_token(request) || shows_upload_token(request))
		return 0;
	if (!has_key && message_header(request, API_KEY_HEADER))
		return refuse(refusal, 401, "bad_token",
			      "the API key is not this tunnel's; set E2B_API_KEY to the key that "
			      "`kiln tunnel` printed or was given, or to one from `kiln key mint`");
	if (!has_key)
		return refuse(refusal, 401, "bad_token",
			      "this request needs the tunnel's API key, in " API_KEY_HEADER);
	if (!is_open(message_line(request), v))
		return refuse(refusal, 403, "forbidden",
			      "this path is not supported through the tunnel, which carries E2B's "
			      "API, /v1/run, /v1/sandboxes, /v1/checkpoints, /v1/volumes, /v1/keys "
			      "and /v1/plans; "
			      "the node's own routes need a certificate");
	return 0;
}

static bool console_needs(const char *target, bool reads)
{
	for (size_t i = 0; reads && i < ARRAY_LEN(console_reads); i++)
		if (path_is(target, console_reads[i]))
			return true;
	return is_among(target, console_paths, ARRAY_LEN(console_paths)) && !leads_to_port(target);
}

/*
 * All that a guest wrote needs the key, which no link or form can send. So nothing of a guest's is ever
 * a document of the console's origin.
 */
static int judge_console(const struct message *request, bool reads, struct verdict *v,
			 struct refusal *refusal)
{
	const char *target = message_line(request), *origin = message_header(request, "Origin");

	v->wording = WORDING_V1;
	v->upgrade = false;
	v->harmless = reads;
	if (origin &&
	    !(starts_with(origin, "http://") &&
	      strcmp(origin + strlen("http://"), message_header(request, "Host") ?: "") == 0))
		return refuse(refusal, 403, "forbidden", "no other site may use the console");
	v->page = reads ? asset_at(span_of(target, strcspn(target, "?"))) : NULL;
	if (v->page) {
		v->to = TO_PAGE;
		return 0;
	}
	if (v->caller != CALLER_HOLDER)
		return refuse(
			refusal, 401, "bad_token",
			"This page has no key. Open the address that `kiln console` printed.");
	if (!console_needs(target, reads) || message_header(request, "E2b-Sandbox-Id"))
		return refuse(refusal, 403, "forbidden", "the console does not carry this request");
	return 0;
}

int judge(const struct message *request, const struct rules *rules, struct verdict *v,
	  struct refusal *refusal)
{
	const char *target = message_line(request), *key = message_header(request, API_KEY_HEADER);
	bool reads = strcmp(request->method, "GET") == 0 || strcmp(request->method, "HEAD") == 0;
	char host[DOMAIN_SIZE] = "";

	*v = (struct verdict){
		.caller = key && api_key_matches(&rules->key, key) ? CALLER_HOLDER :
								     CALLER_ANONYMOUS,
		.wording = starts_with(target, "/v1/") ? WORDING_V1 : WORDING_E2B,
		.port = ENVD_PORT,
		.upgrade = request->framing == FRAMING_NONE && !request->legacy &&
			   message_header(request, "Upgrade") &&
			   message_lists(request, "Connection", "upgrade"),
	};
	if (key && looks_like_key(key))
		memcpy(v->minted, key, sizeof(v->minted));
	if (target[0] != '/' || strchr(target, '#') || strcmp(request->method, "CONNECT") == 0)
		return refuse(refusal, 400, "bad_http",
			      "the target must be a path: the tunnel is a server, not a proxy");

	size_t hosts = message_count(request, "Host");

	if (hosts > 1 ||
	    (hosts ? !take_host(message_header(request, "Host"), host) : !request->legacy))
		return refuse(refusal, 400, "bad_http", "the request needs one valid Host header");
	if (hosts && !is_ours(host, rules))
		return refuse(refusal, 403, "forbidden",
			      "this tunnel does not answer to the name %s; use its address, or "
			      "name the domain with --domain",
			      host);
	if (sandbox_in_host(host, rules, v, refusal) < 0)
		return -EINVAL;
	if (rules->console && !v->sandbox[0])
		return judge_console(request, reads, v, refusal);
	if (!v->sandbox[0] && sandbox_in_headers(request, v, refusal) < 0)
		return -EINVAL;
	/* A signed URL names no sandbox, and older SDKs may name it only by its token. */
	if (v->sandbox[0] || path_is(target, "/files") ||
	    ((path_is(target, "/health") || envd_wording(request) != WORDING_E2B) &&
	     message_header(request, "X-Access-Token"))) {
		v->to = v->port == ENVD_PORT ? TO_ENVD : TO_PORT;
		v->wording = v->to == TO_ENVD ? envd_wording(request) : WORDING_E2B;
	} else if (reads && path_is(target, "/health")) {
		v->to = TO_HEALTH;
		v->upgrade = false;
	}
	v->needs_token = v->caller == CALLER_ANONYMOUS && !path_is(target, "/health");
	v->harmless = reads && v->to != TO_PORT && !leads_to_port(target);
	return v->to == TO_CONTROL ? judge_control(request, v, refusal) : 0;
}

/* A stream's refusal has the status 200 too. */
bool judge_token_worked(const struct verdict *v, const struct message *reply)
{
	return v->needs_token && reply->status < HTTP_STATUS_BAD_REQUEST && !is_stream(reply);
}

bool judge_may_hear_causes(const struct rules *rules, const struct verdict *v)
{
	return v->caller == CALLER_HOLDER || (rules->local && v->caller != CALLER_PREVIEW);
}
