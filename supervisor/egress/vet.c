#include "supervisor/egress/vet.h"

#include <strings.h>

#include "lib/text/ascii.h"

#define DIGITS "0123456789"
#define AUTHORITY_CHARACTERS ALPHANUMERIC "-._:[]"

static const char *const method_overrides[] = {
	"X-HTTP-Method-Override",
	"X-HTTP-Method",
	"X-Method-Override",
	NULL,
};
static const char *const path_overrides[] = { "X-Original-URL", "X-Rewrite-URL", NULL };
static const char *const vital_headers[] = { "Host", "Content-Length", "Transfer-Encoding", NULL };

static bool names_target(const struct target *target, struct span authority)
{
	const uint8_t *colon = memchr(authority.data, ':', authority.len);
	size_t len = colon ? (size_t)(colon - authority.data) : authority.len;
	char name[HOST_NAME_SIZE];
	struct error ignored;

	/* What follows an authority in its string is neither a digit nor one of its characters. */
	if (strspn((const char *)authority.data, AUTHORITY_CHARACTERS) != authority.len)
		return false;
	if (!target->name[0])
		return authority.len > 0;
	if (colon && len + 1 + strspn((const char *)colon + 1, DIGITS) != authority.len)
		return false;
	return host_name_parse(span_of(authority.data, len), name, &ignored) == 0 &&
	       strcmp(name, target->name) == 0;
}

static bool vet_names(const struct target *target, const struct head *h, struct error *why)
{
	const char *text = head_target(h), *host = head_get(h, "Host");

	if (head_count(h, "Host") > 1 || (!host && target->name[0]))
		return fail(why, false, "a request must have one Host header");
	if (target->name[0] && !names_target(target, span_text(host)))
		return fail(why, false, "a request's Host is not the name that was connected to");
	if (text[0] == '/' || strcmp(text, "*") == 0)
		return true;
	if (strncasecmp(text, "http://", strlen("http://")) != 0 &&
	    strncasecmp(text, "https://", strlen("https://")) != 0)
		return fail(why, false, "a request's target is neither a path nor a URL of HTTP");

	const char *authority = strchr(text, '/') + 2;

	return names_target(target, span_of(authority, head_path(h) - authority)) ||
	       fail(why, false, "a request's URL does not have the name that was connected to");
}

static bool vet_framing(const struct head *h, struct error *why)
{
	for (const char *const *name = vital_headers; *name; name++) {
		if (headers_list(buf_span(&h->headers), "Connection", *name))
			return fail(why, false, "a request's Connection header may not name %s",
				    *name);
		if (head_count_alike(h, *name) != head_count(h, *name))
			return fail(why, false, "a request has a header that could pass for %s",
				    *name);
	}
	return true;
}

static const char *first_present(const struct head *h, const char *const *names)
{
	while (*names && head_count_alike(h, *names) == 0)
		names++;
	return *names;
}

bool vet_overrides(const struct head *request, bool rules_have_methods, bool rules_have_requests,
		   struct error *why)
{
	const char *name = first_present(request, method_overrides);

	if (name && rules_have_methods)
		return fail(why, false, "%s is refused where a rule names methods", name);
	name = first_present(request, path_overrides);
	if (name && rules_have_requests)
		return fail(why, false, "%s is refused where a rule names methods or paths", name);
	return true;
}

bool vet_may_trace(const struct head *request)
{
	struct cursor rest = cursor_of(buf_span(&request->headers));
	const char *name, *value;

	while (head_next(&rest, &name, &value))
		for (const char *const *known = method_overrides; *known; known++)
			if (header_is_alike(name, *known) && strcasestr(value, "TRAC"))
				return true;
	return strcmp(request->method, "TRACE") == 0;
}

static bool may_upgrade(const struct passage *p, const struct head *h)
{
	const char *offer = head_get(h, "Upgrade");

	if (!offer || head_count(h, "Upgrade") > 1 || h->chunked || h->length > 0)
		return false;
	if (order_needs_requests(p->order, &p->target))
		return strcasecmp(offer, "websocket") == 0;
	return !strcasestr(offer, "h2") && !strcasestr(offer, "HTTP") && !strcasestr(offer, "TLS");
}

bool vet_request(const struct passage *passage, struct head *request, struct error *why)
{
	const struct egress_order *order = passage->order;
	const struct target *target = &passage->target;

	if (strcmp(request->method, "CONNECT") == 0)
		return fail(why, false, "CONNECT is refused, as it would lead to another host");
	if (!vet_names(target, request, why) || !vet_framing(request, why))
		return false;
	if (!order_allows(order, target, request->method, head_path(request), why))
		return fail(why, false, "%s: %s", request->method, why->text);
	if (!may_upgrade(passage, request)) {
		head_remove(request, "Upgrade");
		head_remove(request, "HTTP2-Settings");
	}

	bool needs_requests = order_needs_requests(order, target);

	return vet_overrides(request, needs_requests && order_needs_methods(order, target),
			     needs_requests, why);
}

static void remove_all(struct head *h, const char *const *names)
{
	while (*names)
		head_remove(h, *names++);
}

void vet_trailers(const struct passage *passage, struct head *trailers)
{
	const struct egress_order *order = passage->order;

	remove_all(trailers, vital_headers);
	remove_all(trailers, method_overrides);
	remove_all(trailers, path_overrides);
	for (uint32_t i = 0; i < order->credential_count; i++)
		if (rules_match(order->credentials[i].hosts, &passage->target, NULL, NULL))
			head_remove(trailers, order->credentials[i].header);
}
