#include "supervisor/broker/access/pass.h"

#include <mbedtls/base64.h>
#include <mbedtls/constant_time.h>
#include <mbedtls/sha256.h>
#include <stdio.h>

#define SIGNATURE_PREFIX "v1_"

bool refuse_missing(struct refusal *obstacle, const char *id)
{
	return refuse(obstacle, REFUSED_NO_SANDBOX, "the sandbox %s was not found", id);
}

bool same_secret(const char *shown, const char *secret)
{
	return strlen(shown) == strlen(secret) &&
	       mbedtls_ct_memcmp(shown, secret, strlen(secret)) == 0;
}

/* The signed text is hashed once, however many sandboxes are tried. None of these calls can fail. */
static void begin_signature(const struct sandbox_pass *pass, mbedtls_sha256_context *begun)
{
	mbedtls_sha256_init(begun);
	mbedtls_sha256_starts(begun, 0);
	mbedtls_sha256_update(begun, pass->signed_text.data, pass->signed_text.len);
}

static bool signature_fits(const struct sandbox_pass *pass, const mbedtls_sha256_context *begun,
			   const struct sandbox *s)
{
	char rest[2 * TOKEN_SIZE], right[TOKEN_SIZE] = SIGNATURE_PREFIX;
	size_t len = strlen(SIGNATURE_PREFIX);
	mbedtls_sha256_context sha;
	uint8_t sum[32];

	if (pass->signature_expires)
		snprintf(rest, sizeof(rest), "%s:%llu", s->record.access_token,
			 (unsigned long long)pass->signature_expiry_s);
	else
		snprintf(rest, sizeof(rest), "%s", s->record.access_token);
	mbedtls_sha256_clone(&sha, begun);
	mbedtls_sha256_update(&sha, (const uint8_t *)rest, strlen(rest));
	mbedtls_sha256_finish(&sha, sum);
	mbedtls_base64_encode((uint8_t *)right + len, sizeof(right) - len, &len, sum, sizeof(sum));
	/* 32 bytes end in one mark of padding. */
	right[strlen(right) - 1] = '\0';
	return same_secret(pass->signature, right);
}

/* Only the one that is named, unless that is NULL. */
static struct sandbox *find_signer(struct list *table, const char *tenant,
				   const struct sandbox *named, const struct sandbox_pass *pass)
{
	mbedtls_sha256_context begun;

	begin_signature(pass, &begun);
	list_for_each(struct sandbox, s, table)
		if (sandbox_belongs(s, tenant) && (!named || s == named) &&
		    signature_fits(pass, &begun, s))
			return s;
	return NULL;
}

static struct sandbox *find_by_token(struct list *table, const char *tenant, const char *token)
{
	list_for_each(struct sandbox, s, table)
		if (sandbox_belongs(s, tenant) && same_secret(token, s->record.access_token))
			return s;
	return NULL;
}

/* Older SDKs ask envd with the access token, and no id. */
static bool token_may_name(enum sandbox_action action)
{
	return (action >= USE_EXEC && action < USE_PORT) || action == USE_HEALTH;
}

/* A path may hold colons and a user's name may not, so the text is read from its end. */
static bool signed_for(struct span text, enum sandbox_action action)
{
	struct span verb = span_text(action == USE_FILE_READ ? ":read:" : ":write:");

	/* Whoever may write a file may hear that its sandbox is here. */
	if ((action != USE_FILE_READ && action != USE_FILE_WRITE && action != USE_HEALTH) ||
	    text.len == 0 || text.data[text.len - 1] != ':')
		return false;

	const uint8_t *colon = memrchr(text.data, ':', text.len - 1);
	size_t end = colon ? (size_t)(colon + 1 - text.data) : 0;

	return end >= verb.len && span_equal(span_of(text.data + end - verb.len, verb.len), verb);
}

static bool find(struct list *table, const char *tenant, const struct sandbox_use *use,
		 uint64_t now_s, struct sandbox **found, struct refusal *obstacle)
{
	const struct sandbox_pass *pass = &use->pass;

	*found = NULL;
	if (pass->sandbox[0] && !(*found = sandboxes_find(table, tenant, pass->sandbox)))
		return refuse_missing(obstacle, pass->sandbox);
	if (!*found && !pass->signature[0] && pass->access_token[0] && token_may_name(use->action))
		return (*found = find_by_token(table, tenant, pass->access_token)) ||
		       refuse_missing(obstacle, "with this access token");
	if (!pass->signature[0])
		return *found || refuse(obstacle, REFUSED_BAD_TOKEN,
					"the request names no sandbox, and has no signature");

	struct sandbox *signer = find_signer(table, tenant, *found, pass);

	*found = signer ?: *found;
	if (!signer || !signed_for(pass->signed_text, use->action))
		return refuse(
			obstacle, REFUSED_BAD_TOKEN,
			"invalid signature: it is not for this request, or its sandbox has gone");
	return !pass->signature_expires || now_s <= pass->signature_expiry_s ||
	       refuse(obstacle, REFUSED_BAD_TOKEN, "signature is already expired");
}

static bool tokens_are_right(const struct sandbox_pass *pass, const struct sandbox_record *record,
			     struct refusal *obstacle)
{
	if (pass->access_token[0] && !same_secret(pass->access_token, record->access_token))
		return refuse(obstacle, REFUSED_BAD_TOKEN,
			      "the access token is not this sandbox's");
	if (pass->traffic_token[0] && !same_secret(pass->traffic_token, record->traffic_token))
		return refuse(obstacle, REFUSED_FORBIDDEN,
			      "the traffic access token is not this sandbox's");
	return true;
}

static bool is_public(const struct sandbox_use *use, const struct sandbox_record *record)
{
	return use->action == USE_HEALTH ||
	       (use->action == USE_PORT && use->pass.caller == CALLER_PREVIEW &&
		!record->private_ports && use->port != ENVD_PORT && use->port != INTERPRETER_PORT);
}

/* Whatever the pass shows is right by now. */
static bool shows_enough(const struct sandbox_use *use, struct refusal *obstacle)
{
	const struct sandbox_pass *pass = &use->pass;

	if (pass->caller == CALLER_HOLDER)
		return true;
	if (use->action == USE_PORT)
		return pass->access_token[0] || pass->traffic_token[0] ||
		       refuse(obstacle, REFUSED_FORBIDDEN,
			      "port %u needs the header E2B-Traffic-Access-Token", use->port);
	if (use->action < USE_EXEC)
		return refuse(obstacle, REFUSED_BAD_TOKEN, "this request needs an API key");
	return pass->access_token[0] || pass->signature[0] ||
	       refuse(obstacle, REFUSED_BAD_TOKEN,
		      "this request needs the sandbox's access token, or for a file a signature");
}

enum admission pass_judge(struct list *table, const char *tenant, const struct sandbox_use *use,
			  uint64_t now_s, struct sandbox **found, struct refusal *obstacle)
{
	if (!find(table, tenant, use, now_s, found, obstacle) || !*found ||
	    !tokens_are_right(&use->pass, &(*found)->record, obstacle))
		return NOT_ADMITTED;
	if (shows_enough(use, obstacle))
		return ADMITTED;
	return is_public(use, &(*found)->record) ? ADMITTED_UNPROVEN : NOT_ADMITTED;
}
