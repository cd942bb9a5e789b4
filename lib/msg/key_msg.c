#include "lib/msg/key_msg.h"

#include <ctype.h>
#include <strings.h>

#include "lib/policy/policy.h"
#include "lib/sha256.h"
#include "lib/text/hex.h"

#define PREFIX_LEN (sizeof(KEY_PREFIX) - 1)

bool looks_like_key(const char *text)
{
	return strncasecmp(text, KEY_PREFIX, PREFIX_LEN) == 0 &&
	       strspn(text + PREFIX_LEN, "0123456789abcdefABCDEF") == KEY_DIGITS &&
	       !text[PREFIX_LEN + KEY_DIGITS];
}

bool looks_like_key_id(const char *text)
{
	size_t len = strlen(KEY_ID_PREFIX), digits = 2 * (size_t)KEY_NUMBER_BYTES;

	return strncmp(text, KEY_ID_PREFIX, len) == 0 &&
	       strspn(text + len, "0123456789abcdef") == digits && !text[len + digits];
}

int key_text_random(char text[KEY_TEXT_SIZE])
{
	uint8_t bytes[KEY_DIGITS / 2];

	if (getentropy(bytes, sizeof(bytes)) < 0)
		return -errno;
	hex_encode(stpcpy(text, KEY_PREFIX), bytes, sizeof(bytes));
	return 0;
}

void key_digest(const char *text, char digest[DIGEST_SIZE])
{
	char folded[KEY_TEXT_SIZE - 1];

	for (size_t i = 0; i < sizeof(folded); i++)
		folded[i] = (char)tolower((unsigned char)text[i]);
	sha256_of(span_of(folded, sizeof(folded)), digest);
}

bool task_is_sound(const char *text)
{
	size_t len = 0;

	while (text[len] >= ' ' && text[len] <= '~')
		len++;
	return !text[len] && len > 0 && len < TASK_SIZE && text[0] != ' ' && text[len - 1] != ' ';
}

void key_order_fields(struct wire *w, struct key_order *order)
{
	WIRE_TEXT(w, order->digest);
	WIRE_TEXT(w, order->name);
	wire_bounded(w, &order->life_ms, KEY_LIFE_MAX_MS);
}

void key_request_fields(struct wire *w, void *message)
{
	struct key_request *q = message;

	wire_count(w, &q->action, KEY_ACTIONS - 1);
	WIRE_TEXT(w, q->tenant);
	WIRE_TEXT(w, q->id);
	key_order_fields(w, &q->order);
	policy_field(w, &q->policy);
	wire_span(w, &q->record, KEY_RECORD_MAX);
	wire_bool(w, &q->remembers);
}

void key_facts_fields(struct wire *w, void *message)
{
	struct key_facts *facts = message;

	WIRE_TEXT(w, facts->id);
	WIRE_TEXT(w, facts->parent);
	WIRE_TEXT(w, facts->tenant);
	WIRE_TEXT(w, facts->minter);
	WIRE_TEXT(w, facts->name);
	WIRE_TEXT(w, facts->task);
	wire_u64(w, &facts->created_ms);
	wire_u64(w, &facts->expires_ms);
	wire_bool(w, &facts->of_plan);
	policy_field(w, &facts->policy);
}

void key_page_fields(struct wire *w, void *message)
{
	struct key_page *page = message;

	wire_span(w, &page->facts, KEY_PAGE_BYTES);
	wire_bool(w, &page->more);
}
