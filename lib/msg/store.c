#include "lib/msg/store.h"

#include "lib/storage/item.h"

/* Above STATE_LOW_BYTES: so much, or this part of the disk if that is more. */
#define MARGIN_MIN_BYTES (512 * MIB)
#define MARGIN_SHARE 10

const char *const bake_file_names[BAKE_FILES] = { "state", "memory", "disk" };

bool is_digest(const char *text)
{
	return strspn(text, "0123456789abcdef") == DIGEST_SIZE - 1 && !text[DIGEST_SIZE - 1];
}

void store_answer_fields(struct wire *w, void *message)
{
	struct store_answer *answer = message;

	WIRE_TEXT(w, answer->key);
	wire_check(w, is_digest(answer->key));
	wire_bool(w, &answer->found);
}

uint64_t store_shortfall_bytes(const struct state_status *state, uint64_t coming_bytes)
{
	uint64_t margin = MAX(MARGIN_MIN_BYTES, state->bytes / MARGIN_SHARE);
	uint64_t wanted = STATE_LOW_BYTES + margin + coming_bytes;

	if (state->bytes == 0 || state->free_bytes >= wanted)
		return 0;
	return wanted + margin / 4 - state->free_bytes;
}
