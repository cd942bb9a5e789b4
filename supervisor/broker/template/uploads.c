#include "supervisor/broker/template/uploads.h"

#include <mbedtls/md.h>

#include "lib/clock.h"
#include "lib/text/ascii.h"
#include "lib/text/hex.h"
#include "supervisor/broker/access/pass.h"
#include "supervisor/broker/storage/quota.h"
#include "supervisor/broker/storage/transfer.h"
#include "supervisor/broker/tell.h"
#include "supervisor/broker/template/cache.h"
#include "supervisor/broker/template/templates.h"

#define KEY_CHARACTERS ALPHANUMERIC "-_"
#define UPLOAD_TOKEN_SIZE sizeof(((struct upload_status *)0)->token)

struct upload {
	struct transfer transfer;
	struct item item;
};

/* The time when it expires, a dash, and an HMAC of that and of all that it is good for. */
static bool sign(const struct broker *b, const struct broker_msg *m, unsigned long long expiry_s,
		 char token[UPLOAD_TOKEN_SIZE])
{
	char text[sizeof(m->peer.tenant) + UPLOAD_KEY_SIZE + 32];
	int len = snprintf(text, sizeof(text), "%llx\n%d\n%s\n%s", expiry_s,
			   peer_is_operator(&m->peer), m->peer.tenant, m->library.upload);
	const char *key = b->library.token_key;
	uint8_t sum[32];

	if (!key[0] ||
	    mbedtls_md_hmac(mbedtls_md_info_from_type(MBEDTLS_MD_SHA256), (const uint8_t *)key,
			    strlen(key), (const uint8_t *)text, len, sum) != 0)
		return false;
	hex_encode(token + snprintf(token, UPLOAD_TOKEN_SIZE, "%llx-", expiry_s), sum, sizeof(sum));
	return true;
}

bool uploads_token_is_right(const struct broker *b, const struct broker_msg *m,
			    struct refusal *obstacle)
{
	unsigned long long expiry_s = strtoull(m->library.token, NULL, 16);
	char right[UPLOAD_TOKEN_SIZE];

	if (!sign(b, m, expiry_s, right) || !same_secret(m->library.token, right))
		return refuse(
			obstacle, REFUSED_BAD_TOKEN,
			"this upload needs an API key, or the token that the node gave for it");
	return realtime_ms() / 1000 <= expiry_s ||
	       refuse(obstacle, REFUSED_BAD_TOKEN, "the upload's token has expired");
}

static bool key_is_sound(const char *key, struct refusal *obstacle)
{
	return (key[0] && !key[strspn(key, KEY_CHARACTERS)]) ||
	       refuse(obstacle, REFUSED_INVALID,
		      "an upload's key is 1 to %d letters, digits, dashes and underscores",
		      UPLOAD_KEY_SIZE - 1);
}

static struct broker_msg *status_message(uint64_t id, bool present)
{
	static struct broker_msg m = { .type = BROKER_UPLOAD };

	m.id = id;
	m.upload = (struct upload_status){ .present = present };
	return &m;
}

/* An operator may build a shared template of it, so a client's word for its contents will not do. */
void uploads_find(struct broker *b, const struct broker_msg *m)
{
	const struct operation op = template_operation(&m->peer, &m->library);
	struct broker_msg *answer = status_message(m->id, false);
	char *key = b->library.token_key;
	struct refusal obstacle = no_memory;

	if (!key_is_sound(m->library.upload, &obstacle) ||
	    (!key[0] && !token_make(key, &obstacle)) ||
	    !sign(b, m, realtime_ms() / 1000 + UPLOAD_TOKEN_LIFE_S, answer->upload.token)) {
		template_refuse(b, m, &obstacle);
		return;
	}
	if (!permit(b, m->id, &op))
		return;

	struct stock *s = cache_find(b, m->peer.tenant, ITEM_UPLOAD, m->library.upload,
				     peer_is_operator(&m->peer));

	if (s)
		s->awaited_until_ms = monotonic_ms() + UPLOAD_AWAITED_MS;
	answer->upload.present = s != NULL;
	tell_gateway(b, answer, NULL);
}

static void stored(struct broker *b, struct change *c)
{
	struct upload *u = (struct upload *)c;
	const struct entry *e = catalog_get(b, u->item.id);

	if (change_stops(b, c))
		return;
	if (c->failed || !e) {
		change_fail(b, c, &c->failure);
		return;
	}
	e->stock->awaited_until_ms = monotonic_ms() + UPLOAD_AWAITED_MS;
	cache_welcome(b, e->stock);
	transfer_succeed(b, &u->transfer, status_message(c->asker.id, true));
}

/* Each that waits asks this at every turn, so it walks the depot's requests, which are few. */
static bool has_turn(const struct broker *b, const char *tenant)
{
	uint32_t all = 0, own = 0;

	list_for_each(struct depot_ask, ask, &b->depot.asks) {
		if (ask->type == DEPOT_APPEND && ask->kind == ITEM_UPLOAD) {
			all++;
			own += strcmp(ask->tenant, tenant) == 0;
		}
	}
	return all < UPLOADS_STORING_MAX && own < TENANT_UPLOADS_STORING_MAX;
}

static void store(struct broker *b, struct change *c)
{
	struct upload *u = (struct upload *)c;
	struct stock s = { ITEM_UPLOAD, .by_operator = peer_is_operator(&c->peer) };
	struct depot_msg m = { DEPOT_APPEND, .item = u->item, .bytes_max = NO_QUOTA };

	if (change_stops(b, c) || !change_may_ask(b) || !has_turn(b, c->peer.tenant) ||
	    !cache_makes_room(b, c, c->peer.tenant, c->library.bytes))
		return;
	m.item.size_bytes = c->library.bytes;
	memcpy(s.name, c->library.upload, sizeof(s.name));
	stock_name_root(&s, &m.item);
	if (stock_encode(&s, &m.item.record, &c->failure))
		change_ask(b, c, &m, &(struct channel_fds){ { u->transfer.stream }, 1 }, stored);
	else
		change_fail(b, c, &c->failure);
}

static bool has_room(const struct broker *b, const char *tenant)
{
	uint32_t all = 0, own = 0;

	list_for_each(struct change, c, &b->changes.list) {
		if (c->step == store || c->step == stored) {
			all++;
			own += strcmp(c->peer.tenant, tenant) == 0;
		}
	}
	return all < UPLOADS_MAX && own < TENANT_UPLOADS_MAX;
}

static bool is_acceptable(const struct broker *b, const struct broker_msg *m,
			  struct refusal *obstacle)
{
	uint64_t most = cache_bound_bytes(b, m->peer.tenant);

	if (m->library.bytes > most)
		return refuse(
			obstacle, REFUSED_OVER_QUOTA,
			"the upload has %llu MiB, which is more than the tenant's quota of %llu",
			ALIGN_UP(m->library.bytes, MIB) / MIB, most / MIB);
	if (!has_room(b, m->peer.tenant))
		return refuse(obstacle, REFUSED_BUSY,
			      "a tenant has at most %d uploads in progress, and a node %d",
			      TENANT_UPLOADS_MAX, UPLOADS_MAX);
	return key_is_sound(m->library.upload, obstacle);
}

void uploads_take(struct broker *b, const struct broker_msg *m)
{
	cleanup_fds struct channel_fds theirs = { .count = 0 };
	struct refusal obstacle;
	struct change *c;
	struct item item;

	if (!is_acceptable(b, m, &obstacle) ||
	    !item_begin(&item, ITEM_UPLOAD, m->peer.tenant, &obstacle) ||
	    !(c = change_new(b, sizeof(struct upload), m->peer.tenant, m, store, &obstacle))) {
		template_refuse(b, m, &obstacle);
		return;
	}

	struct upload *u = (struct upload *)c;

	u->item = item;
	c->op.item = u->item.id;
	if (transfer_open(b, &u->transfer, "upload", &theirs))
		transfer_hand_over(b, &u->transfer, status_message(m->id, false), &theirs);
}
