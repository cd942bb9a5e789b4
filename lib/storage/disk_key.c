#include "lib/storage/disk_key.h"

#include <ctype.h>

#include "lib/sha256.h"
#include "lib/text/byte_order_mark.h"
#include "lib/text/hex.h"

#define PREFIX_LEN (sizeof(DISK_KEY_PREFIX) - 1)
#define BODY_LEN (PREFIX_LEN + 2UL * DISK_KEY_RANDOM_BYTES)

static void add_check(struct disk_key *key)
{
	char digest[DIGEST_SIZE];
	struct sha256 sha;

	sha256_init(&sha);
	sha256_add(&sha, key->text, BODY_LEN);
	sha256_finish(&sha, digest);
	snprintf(key->text + BODY_LEN, sizeof(key->text) - BODY_LEN, "-%.*s", DISK_KEY_CHECK_DIGITS,
		 digest);
	explicit_bzero(&sha, sizeof(sha));
}

int disk_key_make(struct disk_key *key, struct error *err)
{
	uint8_t random[DISK_KEY_RANDOM_BYTES];

	if (getentropy(random, sizeof(random)) < 0)
		return fail(err, -errno, "get random bytes for a key: %m");
	memcpy(key->text, DISK_KEY_PREFIX, PREFIX_LEN);
	hex_encode(key->text + PREFIX_LEN, random, sizeof(random));
	explicit_bzero(random, sizeof(random));
	add_check(key);
	return 0;
}

/* Returns what is wrong with it, or NULL. */
static const char *read_line(struct span line, struct disk_key *key)
{
	cleanup_disk_key struct disk_key sound = {};

	for (size_t i = 0; i < MIN(line.len, sizeof(key->text) - 1); i++)
		key->text[i] = (char)tolower(line.data[i]);
	if (memcmp(key->text, DISK_KEY_PREFIX, PREFIX_LEN) != 0)
		return "is no disk key, which starts with " DISK_KEY_PREFIX
		       " and comes from `kiln node make-key`";
	if (line.len != sizeof(key->text) - 1)
		return line.len < sizeof(key->text) ? "has too few characters for a disk key" :
						      "has too many characters for a disk key";
	sound = *key;
	add_check(&sound);
	if (strspn(key->text + PREFIX_LEN, "0123456789abcdef") != BODY_LEN - PREFIX_LEN ||
	    memcmp(&sound, key, sizeof(sound)) != 0)
		return "has a mistyped disk key: its last digits do not fit the others";
	return NULL;
}

int disk_key_parse(struct span text, struct disk_key *key, struct error *err)
{
	cleanup_disk_key struct disk_key found = {};
	struct cursor rest = cursor_of(text);

	cursor_skip(&rest, BYTE_ORDER_MARK);
	for (size_t number = 1; rest.left > 0; number++) {
		struct span line = span_trim(cursor_until(&rest, '\n'));

		if (line.len == 0 || line.data[0] == '#')
			continue;

		const char *fault = found.text[0] ? "follows the key, and is no comment" :
						    read_line(line, &found);

		if (memchr(line.data, '\0', line.len))
			fault = "is not UTF-8 text; save it as that";
		if (fault)
			return fail(err, -EINVAL, "line %zu %s", number, fault);
	}
	if (!found.text[0])
		return fail(err, -EINVAL, "there is no disk key in it");
	*key = found;
	return 0;
}

void disk_key_request_fields(struct wire *w, void *message)
{
	struct disk_key_request *request = message;

	WIRE_TEXT(w, request->key.text);
	WIRE_TEXT(w, request->new_key.text);
	wire_bool(w, &request->first);
}
