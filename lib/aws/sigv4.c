#include "lib/aws/sigv4.h"

#include <mbedtls/md.h>
#include <stdio.h>
#include <strings.h>

#include "lib/aws/canonical.h"
#include "lib/sha256.h"
#include "lib/text/hex.h"
#include "lib/text/http_text.h"
#include "lib/text/scan.h"

#define TERMINATOR "aws4_request"
#define MAC_BYTES 32
#define DAY_LEN 8
#define STAMP_SIZE sizeof("20000101T000000Z")
#define SCOPE_SIZE (DAY_LEN + AWS_REGION_SIZE + SIGV4_SERVICE_SIZE + sizeof("//" TERMINATOR))

#define put_texts(out, ...) put_all(out, (const char *const[]){ __VA_ARGS__, NULL })

static int put_all(struct buf *out, const char *const *texts)
{
	int r = 0;

	for (; r == 0 && *texts; texts++)
		r = buf_put(out, *texts, strlen(*texts));
	return r;
}

static bool take_scope_part(struct cursor *c, char *to, size_t size)
{
	struct span part = cursor_until(c, '/');

	if (part.len == 0 || part.len >= size)
		return false;
	for (size_t i = 0; i < part.len; i++) {
		to[i] = (char)part.data[i];
		if (!isalnum(part.data[i]) && to[i] != '-' && to[i] != '_' && to[i] != '.')
			return false;
	}
	to[part.len] = '\0';
	return true;
}

static bool parse_credential(struct cursor c, struct sigv4_claim *claim)
{
	char day[DAY_LEN + 1];

	claim->key_id = cursor_until(&c, '/');
	return claim->key_id.len > 0 && take_scope_part(&c, day, sizeof(day)) &&
	       take_scope_part(&c, claim->scope.region, sizeof(claim->scope.region)) &&
	       take_scope_part(&c, claim->scope.service, sizeof(claim->scope.service)) &&
	       cursor_skip(&c, TERMINATOR) && c.left == 0;
}

int sigv4_parse(const char *authorization, struct sigv4_claim *claim, struct error *err)
{
	struct cursor rest = cursor_of(span_text(authorization));
	struct sigv4_claim found = { .key_id.len = 0 };

	if (!cursor_skip(&rest, SIGV4_ALGORITHM " "))
		return fail(err, -EBADMSG, "its signature is not " SIGV4_ALGORITHM);
	while (rest.left > 0) {
		struct cursor part = cursor_of(span_trim(cursor_until(&rest, ',')));

		if (cursor_skip(&part, "SignedHeaders="))
			found.signed_headers = span_of(part.at, part.left);
		else if (cursor_skip(&part, "Credential=") && !parse_credential(part, &found))
			return fail(err, -EBADMSG,
				    "its Credential is not KEY/DATE/REGION/SERVICE/" TERMINATOR);
	}
	if (found.key_id.len == 0 || found.signed_headers.len == 0)
		return fail(err, -EBADMSG, "its signature lacks Credential or SignedHeaders");
	*claim = found;
	return 0;
}

bool sigv4_is_s3(const char *service)
{
	static const char *const kin[] = { "s3", "s3express", "s3-outposts", "s3-object-lambda",
					   NULL };

	return header_is_among(service, kin);
}

/* The request's own headers, but for those that signing makes, and then the date and the token. */
static int put_headers(struct buf *out, struct span headers, const char *stamp, const char *token)
{
	static const char *const made[] = { "Authorization", "X-Amz-Date", "X-Amz-Security-Token",
					    NULL };
	struct cursor rest = cursor_of(headers);
	const char *name, *value;
	int r = 0;

	while (r == 0 && cursor_string(&rest, &name) == 0 && cursor_string(&rest, &value) == 0)
		if (!header_is_among(name, made))
			r = buf_put_string(out, name) ?: buf_put_string(out, value);
	r = r ?: buf_put_string(out, made[1]) ?: buf_put_string(out, stamp);
	return r == 0 && token[0] ? buf_put_string(out, made[2]) ?: buf_put_string(out, token) : r;
}

static bool is_signed(const char *name, struct span listed)
{
	static const char *const always[] = { "Host", "X-Amz-Date", "X-Amz-Security-Token", NULL };
	size_t len = strlen(name);

	for (struct cursor rest = cursor_of(listed); rest.left > 0;) {
		struct span item = cursor_until(&rest, ';');

		if (item.len == len && strncasecmp((const char *)item.data, name, len) == 0)
			return true;
	}
	return header_is_among(name, always);
}

/* The values of a repeated header stay in their order, which is that of their places in memory. */
static int compare_names(const void *left, const void *right)
{
	const char *a = *(const char *const *)left, *b = *(const char *const *)right;

	return strcasecmp(a, b) ?: (a > b) - (a < b);
}

static int put_lower(struct buf *out, const char *text)
{
	int r = 0;

	for (; r == 0 && *text; text++)
		r = buf_put(out, &(uint8_t){ tolower((unsigned char)*text) }, 1);
	return r;
}

/* Appends a line for each signed header to out, and makes the list of their names, as a string. */
static int canonical_headers(struct buf *out, struct buf *names, struct span headers,
			     struct span listed)
{
	const char *chosen[SIGV4_HEADERS_MAX + 2], *name, *value;
	struct cursor rest = cursor_of(headers);
	size_t count = 0;
	int r = 0;

	for (size_t seen = 0; cursor_string(&rest, &name) == 0; seen++) {
		if (seen == ARRAY_LEN(chosen))
			return -EMSGSIZE;
		cursor_string(&rest, &value);
		if (is_signed(name, listed))
			chosen[count++] = name;
	}
	qsort(chosen, count, sizeof(*chosen), compare_names);
	for (size_t i = 0; r == 0 && i < count; i++) {
		name = chosen[i];
		if (i > 0 && strcasecmp(name, chosen[i - 1]) == 0) {
			r = put_texts(out, ",");
		} else {
			r = buf_put(names, ";", i > 0) ?: put_lower(names, name);
			r = r ?: buf_put(out, "\n", i > 0) ?: put_lower(out, name);
			r = r ?: put_texts(out, ":");
		}
		r = r ?: canonical_value(out, name + strlen(name) + 1);
	}
	return r ?: put_texts(out, "\n") ?: buf_put(names, "", 1);
}

static int hash_request(const struct sigv4_request *request, struct span headers, struct buf *names,
			char digest[DIGEST_SIZE])
{
	cleanup_buf struct buf text = BUF_INIT(SIGV4_CANONICAL_MAX);
	struct cursor query = cursor_of(span_text(request->target));
	struct span path = cursor_until(&query, '?');
	int r = put_texts(&text, request->method, "\n");

	r = r ?: canonical_path(&text, path, sigv4_is_s3(request->scope.service));
	r = r ?: put_texts(&text, "\n") ?: canonical_query(&text, span_of(query.at, query.left));
	r = r ?: put_texts(&text, "\n");
	r = r ?: canonical_headers(&text, names, headers, request->signed_headers);
	r = r ?: put_texts(&text, "\n", (const char *)names->data, "\n", request->payload_hash);
	if (r < 0)
		return r;
	sha256_of(buf_span(&text), digest);
	return 0;
}

/* A chain of MACs, each the key of the next: over each part of the scope, and then over the text. */
static int make_signature(const char *secret, const char *scope, const char *text,
			  char signature[DIGEST_SIZE])
{
	const mbedtls_md_info_t *sha256 = mbedtls_md_info_from_type(MBEDTLS_MD_SHA256);
	struct cursor parts = cursor_of(span_text(scope));
	uint8_t key[sizeof("AWS4") + sizeof(((struct aws_keys *)0)->secret)], mac[MAC_BYTES];
	size_t len = snprintf((char *)key, sizeof(key), "AWS4%s", secret);

	for (bool last = false; !last; len = sizeof(mac)) {
		last = parts.left == 0;

		struct span part = last ? span_text(text) : cursor_until(&parts, '/');

		if (mbedtls_md_hmac(sha256, key, len, part.data, part.len, mac) != 0)
			return -ENOMEM;
		memcpy(key, mac, sizeof(mac));
	}
	hex_encode(signature, mac, sizeof(mac));
	return 0;
}

static int put_signed(const struct sigv4_request *request, const struct aws_keys *keys, time_t now,
		      struct buf *out)
{
	cleanup_buf struct buf names = BUF_INIT(SIGV4_CANONICAL_MAX);
	char stamp[STAMP_SIZE], scope[SCOPE_SIZE], digest[DIGEST_SIZE], signature[DIGEST_SIZE];
	char text[sizeof(SIGV4_ALGORITHM) + STAMP_SIZE + SCOPE_SIZE + DIGEST_SIZE];
	size_t start = out->len;
	struct tm utc;

	strftime(stamp, sizeof(stamp), "%Y%m%dT%H%M%SZ", gmtime_r(&now, &utc));
	snprintf(scope, sizeof(scope), "%.*s/%s/%s/" TERMINATOR, DAY_LEN, stamp,
		 request->scope.region, request->scope.service);

	int r = put_headers(out, request->headers, stamp, keys->token);

	if (r == 0)
		r = hash_request(request, span_of(out->data + start, out->len - start), &names,
				 digest);
	if (r < 0)
		return r;
	snprintf(text, sizeof(text), SIGV4_ALGORITHM "\n%s\n%s\n%s", stamp, scope, digest);
	r = make_signature(keys->secret, scope, text, signature);
	r = r ?: buf_put_string(out, "Authorization");
	r = r ?: put_texts(out, SIGV4_ALGORITHM, " Credential=", keys->id, "/", scope);
	r = r ?: put_texts(out, ", SignedHeaders=", (const char *)names.data, ", Signature=");
	return r ?: buf_put_string(out, signature);
}

int sigv4_sign(const struct sigv4_request *request, const struct aws_keys *keys, time_t now,
	       struct buf *out)
{
	size_t start = out->len;
	int r = put_signed(request, keys, now, out);

	if (r < 0)
		out->len = start;
	return r;
}
