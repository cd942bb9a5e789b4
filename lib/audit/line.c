#include "lib/audit/line.h"

#include "lib/sha256.h"
#include "lib/text/scan.h"

#define HASH_START ",\"hash\":\""
#define HASH_END "\"}"
#define HASH_LEN (DIGEST_SIZE - 1)
#define ENDING_LEN (sizeof(HASH_START HASH_END) - 1 + HASH_LEN)

/* With the comma after it. */
static bool take_seq(struct cursor *c, uint64_t *seq)
{
	uint64_t byte = 0;

	for (*seq = 0; cursor_uint(c, 1, &byte) == 0 && byte >= '0' && byte <= '9';) {
		if (*seq > AUDIT_SEQ_MAX / 10)
			return false;
		*seq = *seq * 10 + (byte - '0');
	}
	return byte == ',' && *seq > 0 && *seq < AUDIT_SEQ_MAX;
}

bool audit_line_parse(struct span text, struct audit_line *line)
{
	struct cursor ending = cursor_of(text), start;
	struct span hash;

	if (text.len < ENDING_LEN || text.len >= AUDIT_RECORD_MAX)
		return false;
	cursor_take(&ending, text.len - ENDING_LEN, &line->hashed);
	start = cursor_of(line->hashed);
	if (!cursor_skip(&start, AUDIT_LINE_START) || !take_seq(&start, &line->seq) ||
	    !cursor_skip(&ending, HASH_START) || cursor_take(&ending, HASH_LEN, &hash) < 0 ||
	    !cursor_skip(&ending, HASH_END))
		return false;
	memcpy(line->hash, hash.data, HASH_LEN);
	line->hash[HASH_LEN] = '\0';
	return strspn(line->hash, "0123456789abcdef") == HASH_LEN;
}

void audit_hash(const char *previous, struct span hashed, char hash[DIGEST_SIZE])
{
	struct sha256 sha;

	sha256_init(&sha);
	sha256_add(&sha, previous, strlen(previous));
	sha256_add(&sha, hashed.data, hashed.len);
	sha256_finish(&sha, hash);
}
