#include "supervisor/broker/access/struck_keys.h"

#include <endian.h>

#include "lib/clock.h"
#include "lib/log.h"
#include "supervisor/broker/state_file.h"

struct struck {
	uint64_t horizon_ms; /* a key that was minted by then may be one that has been forgotten */
	uint32_t count;
	struct strike {
		uint64_t number, revoked_ms, until_ms;
	} at[STRUCK_KEYS_MAX]; /* oldest first */
};

static const struct state_format format = { "list of revoked keys", ".revoked", "kilnrvkd", 1,
					    sizeof(struct struck) };

static struct struck struck;

static void struck_fields(struct wire *w, void *message)
{
	struct struck *s = message;

	wire_u64(w, &s->horizon_ms);
	wire_count(w, &s->count, STRUCK_KEYS_MAX);
	for (struct strike *k = s->at; k < s->at + s->count; k++) {
		wire_u64(w, &k->number);
		wire_u64(w, &k->revoked_ms);
		wire_u64(w, &k->until_ms);
	}
}

static int store(int dir, const char *tenant, struct error *err)
{
	return state_file_write(dir, &format, tenant, struck_fields, &struck, err);
}

/* Leaves out those that have expired. A damaged file could have had any key so far. */
static int load(int dir, const char *tenant, struct error *err)
{
	cleanup_buf struct buf bytes = {};
	uint64_t now_ms = realtime_ms();
	struct span record;
	uint32_t kept = 0;
	int r = state_file_read(dir, &format, tenant, &bytes, &record, err) ?:
			wire_decode(struck_fields, &struck, record);

	if (r == -ENOENT || r == -EBADMSG || r == -EMSGSIZE) {
		struck.count = 0;
		struck.horizon_ms = r == -ENOENT ? 0 : now_ms;
		if (r == -ENOENT)
			return 0;
		log_line("secrets/%s%s is damaged, so no key of that tenant's that has been minted "
			 "so far can be copied here",
			 tenant, format.suffix);
		return store(dir, tenant, err);
	}
	if (r < 0)
		return fail(err, r, "read the %s: %s", format.noun, strerror(-r));
	for (uint32_t i = 0; i < struck.count; i++)
		if (struck.at[i].until_ms + KEY_CLOCK_SLACK_MS > now_ms)
			struck.at[kept++] = struck.at[i];
	struck.count = kept;
	return 0;
}

static bool has(uint64_t number)
{
	for (uint32_t i = 0; i < struck.count; i++)
		if (struck.at[i].number == number)
			return true;
	return false;
}

static uint64_t number_of(const char *id)
{
	return strtoull(id + strlen(KEY_ID_PREFIX), NULL, 16);
}

int struck_keys_add(int dir, const char *tenant, const char *id, uint64_t until_ms,
		    struct error *err)
{
	int r = looks_like_key_id(id) ? load(dir, tenant, err) :
					fail(err, -EINVAL, "that is not a key's id");

	if (r < 0 || has(number_of(id)))
		return r;
	if (struck.count == STRUCK_KEYS_MAX) {
		struck.horizon_ms = MAX(struck.horizon_ms, struck.at[0].revoked_ms);
		memmove(struck.at, struck.at + 1, --struck.count * sizeof(*struck.at));
	}
	struck.at[struck.count++] = (struct strike){ number_of(id), realtime_ms(), until_ms };
	return store(dir, tenant, err);
}

int struck_keys_add_all(int dir, const char *tenant, struct error *err)
{
	int r = load(dir, tenant, err);

	struck.horizon_ms = MAX(struck.horizon_ms, realtime_ms());
	return r ?: store(dir, tenant, err);
}

int struck_keys_check(int dir, const char *tenant, const char *id, uint64_t created_ms,
		      struct error *err)
{
	int r = load(dir, tenant, err);

	if (r == 0 && has(number_of(id)))
		return fail(err, -EKEYREVOKED, "the key %s has been revoked", id);
	if (r == 0 && created_ms <= struck.horizon_ms)
		return fail(err, -EKEYREVOKED,
			    "the key %s may have been revoked: since it was minted its tenant has "
			    "been erased here, or has revoked over %d keys",
			    id, STRUCK_KEYS_MAX);
	return r;
}

int struck_keys_list(int dir, const char *tenant, struct buf *numbers, struct error *err)
{
	int r = load(dir, tenant, err);

	for (uint32_t i = 0; r == 0 && i < struck.count; i++) {
		uint64_t bytes = htobe64(struck.at[i].number);

		if ((r = buf_put(numbers, &bytes, KEY_NUMBER_BYTES)) < 0)
			fail(err, r, "list the revoked keys: %s", strerror(-r));
	}
	return r;
}
