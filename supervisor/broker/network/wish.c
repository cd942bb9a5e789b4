#include "supervisor/broker/network/wish.h"

#include <stdio.h>

#include "lib/linux/sealed.h"
#include "lib/msg/secret_msg.h"
#include "lib/text/json_strings.h"

#define SEALED_MAX (WISH_BYTES_MAX + KIB)

/* Each buffer here gets all of its room at once: one that grew would leave values behind. */

struct sealed_wish {
	char tenant[TENANT_NAME_MAX + 1];
	struct span bytes;
	bool for_build;
};

static void sealed_fields(struct wire *w, void *message)
{
	struct sealed_wish *sealed = message;

	WIRE_TEXT(w, sealed->tenant);
	wire_span(w, &sealed->bytes, WISH_BYTES_MAX);
	wire_bool(w, &sealed->for_build);
}

int wish_new(const char *tenant, const struct egress_wish *fields, struct wish **out)
{
	cleanup_wipe struct buf bytes = BUF_INIT(WISH_BYTES_MAX);
	int r = buf_reserve(&bytes, bytes.max) ?: wire_encode(egress_wish_fields, fields, &bytes);

	if (r < 0)
		return r;

	struct wish *wish = malloc(sizeof(*wish) + bytes.len);

	if (!wish)
		return -ENOMEM;
	*wish = (struct wish){ .holders = 1,
			       .has_credentials = fields->credential_count > 0,
			       .len = bytes.len };
	snprintf(wish->tenant, sizeof(wish->tenant), "%s", tenant);
	memcpy(wish->bytes, bytes.data, bytes.len);
	*out = wish;
	return 0;
}

struct wish *wish_hold(struct wish *wish)
{
	if (wish)
		wish->holders++;
	return wish;
}

void wish_drop(struct wish **wish)
{
	if (*wish && --(*wish)->holders == 0) {
		explicit_bzero((*wish)->bytes, (*wish)->len);
		free(*wish);
	}
	*wish = NULL;
}

void wish_open(const struct wish *wish, struct egress_wish *fields)
{
	if (wish) {
		wire_decode(egress_wish_fields, fields, span_of(wish->bytes, wish->len));
		return;
	}
	memset(fields, 0, offsetof(struct egress_wish, credentials));
	fields->with_default = true;
}

void wish_close(struct egress_wish *fields)
{
	explicit_bzero(fields->proxy.password, sizeof(fields->proxy.password));
}

int wish_seal(const struct wish *wish)
{
	cleanup_wipe struct buf bytes = BUF_INIT(SEALED_MAX);
	struct sealed_wish sealed = { .bytes = span_of(wish->bytes, wish->len),
				      .for_build = wish->for_build };
	int r = buf_reserve(&bytes, bytes.max);

	memcpy(sealed.tenant, wish->tenant, sizeof(sealed.tenant));
	if (r == 0)
		r = wire_encode(sealed_fields, &sealed, &bytes);
	return r ?: sealed_new(buf_span(&bytes));
}

int wish_seal_for_build(const char *tenant)
{
	static struct egress_wish nothing;
	cleanup_wish struct wish *wish = NULL;
	int r = wish_new(tenant, &nothing, &wish);

	if (r < 0)
		return r;
	wish->for_build = true;
	return wish_seal(wish);
}

struct wish *wish_unseal(int fd)
{
	cleanup_wipe struct buf bytes = BUF_INIT(SEALED_MAX);
	static struct egress_wish fields;
	struct sealed_wish sealed;
	struct wish *wish = NULL;

	if (buf_reserve(&bytes, bytes.max) == 0 && sealed_read(fd, &bytes) == 0 &&
	    wire_decode(sealed_fields, &sealed, buf_span(&bytes)) == 0 &&
	    wire_decode(egress_wish_fields, &fields, sealed.bytes) == 0)
		wish_new(sealed.tenant, &fields, &wish);
	if (wish)
		wish->for_build = sealed.for_build;
	wish_close(&fields);
	return wish;
}

bool header_holds(const struct credential *c, const char *text)
{
	return c->kind == CREDENTIAL_SET && c->value.len > 0 &&
	       memmem(c->value.data, c->value.len, text, strlen(text));
}

bool header_is_shown(const struct credential *c)
{
	return header_holds(c, REFERENCE_START) &&
	       !header_holds(c, REFERENCE_START REFERENCE_RANDOM);
}

static bool append(json_t *record, const char *list, struct span text)
{
	if (!json_object_get(record, list))
		json_object_set_new(record, list, json_array());
	return json_array_append_new(json_object_get(record, list), json_from_lossy(text)) == 0;
}

static bool append_all(json_t *record, const char *list, struct span strings)
{
	const char *text;

	for (struct cursor rest = cursor_of(strings); cursor_string(&rest, &text) == 0;)
		if (!append(record, list, span_text(text)))
			return false;
	return true;
}

/* Those that a header's value refers to by name. A randomised reference is a secret itself. */
static bool append_referred(json_t *record, struct span value)
{
	const uint8_t *at = value.data, *brace;
	size_t start = strlen(REFERENCE_START), left = value.len;

	while (left > 0 && (at = memmem(at, left, REFERENCE_START, start)) &&
	       (brace = memchr(at, '}', value.data + value.len - at))) {
		struct span name = span_of(at + start, brace - at - start);

		if (!memchr(name.data, '.', name.len) && !append(record, "secrets", name))
			return false;
		at = brace;
		left = value.data + value.len - at;
	}
	return true;
}

static bool describe_credential(const struct credential *c, json_t *record)
{
	const char *host = c->hosts.len > 0 ? (const char *)c->hosts.data : "";
	char text[HEADER_NAME_SIZE + sizeof(" for ") + RULE_TEXT_SIZE];

	if (c->kind != CREDENTIAL_SET)
		return append(record, "secrets", span_text(c->name));
	snprintf(text, sizeof(text), "%s for %s", c->header, host);
	return append(record, "headers", span_text(text)) && append_referred(record, c->value);
}

static bool describe_limits(const struct egress_limits *l, json_t *record)
{
	if (!l->connections && !l->opens_per_s && !l->bytes_per_s && !l->bytes_out)
		return true;
	return json_object_set_new(record, "limits",
				   json_pack("{s:I,s:I,s:I,s:I}", "connections",
					     (json_int_t)l->connections, "opens_per_second",
					     (json_int_t)l->opens_per_s, "bytes_per_second",
					     (json_int_t)l->bytes_per_s, "bytes_out",
					     (json_int_t)l->bytes_out)) == 0;
}

bool wish_describe(const struct wish *wish, json_t *record)
{
	static struct egress_wish w;

	wish_open(wish, &w);
	wish_close(&w);

	bool whole = json_object_set_new(record, "allow", json_array()) == 0 &&
		     (!w.with_default || append(record, "allow", span_text(PRESET_DEFAULT))) &&
		     append_all(record, "allow", w.allow) && append_all(record, "deny", w.deny) &&
		     describe_limits(&w.limits, record);

	if (whole && w.proxy.host[0])
		whole = json_object_set_new(record, "proxy",
					    text_json(egress_proxy_address(&w.proxy).text)) == 0;
	for (uint32_t i = 0; whole && i < w.credential_count; i++)
		whole = describe_credential(&w.credentials[i], record);
	return whole;
}

bool wish_describe_use(const struct wish *wish, struct span names, const struct target *target,
		       json_t *record)
{
	static struct egress_wish w;
	bool whole = true;

	wish_open(wish, &w);
	wish_close(&w);
	for (uint32_t i = 0; whole && i < w.credential_count; i++) {
		const struct credential *c = &w.credentials[i];

		/* A header is named for itself, so each host may have one of that name. */
		if (strings_have(names, span_text(c->name)) &&
		    (c->kind != CREDENTIAL_SET || rules_match(c->hosts, target, NULL, NULL)))
			whole = describe_credential(c, record);
	}
	return whole;
}
