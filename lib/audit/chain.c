#include "lib/audit/chain.h"

#include <ctype.h>
#include <inttypes.h>

#include "lib/msg/store.h"
#include "lib/text/json_bytes.h"

/* Where the next fault is to be worded. */
static struct error *fault(struct audit_chain *c)
{
	static struct error unlisted;

	return c->fault_count++ < CHAIN_FAULTS_LISTED ? &c->faults[c->fault_count - 1] : &unlisted;
}

bool audit_anchor_parse(const char *text, struct audit_anchor *anchor)
{
	char *end;
	uint64_t seq = strtoull(text, &end, 10);

	if (!isdigit((uint8_t)text[0]) || seq == 0 || seq >= AUDIT_SEQ_MAX || *end != ':' ||
	    strlen(end + 1) != DIGEST_SIZE - 1)
		return false;
	for (size_t i = 0; i < DIGEST_SIZE; i++)
		anchor->hash[i] = (char)tolower((uint8_t)end[1 + i]);
	anchor->seq = seq;
	return is_digest(anchor->hash);
}

static void check_link(struct audit_chain *c, const struct audit_line *line)
{
	uint64_t last = c->last.seq;
	char hash[DIGEST_SIZE];

	audit_hash(c->last.hash, line->hashed, hash);
	if (line->seq <= last)
		fail(fault(c), -EBADMSG, "record %" PRIu64 " comes after record %" PRIu64,
		     line->seq, last);
	else if (line->seq == last + 2)
		fail(fault(c), -EBADMSG, "record %" PRIu64 " is missing", last + 1);
	else if (line->seq > last + 2)
		fail(fault(c), -EBADMSG, "records %" PRIu64 " to %" PRIu64 " are missing", last + 1,
		     line->seq - 1);
	else if (strcmp(hash, line->hash) != 0)
		fail(fault(c), -EBADMSG,
		     "the hash of record %" PRIu64 " is wrong: it, or the one before, was changed",
		     line->seq);
}

void audit_chain_add(struct audit_chain *c, struct span text)
{
	struct audit_line line;

	if (!audit_line_parse(text, &line)) {
		c->torn_lines++;
		return;
	}
	if (c->records > 0 || line.seq == 1)
		check_link(c, &line);
	c->in_damage = false;
	if (c->records++ == 0)
		c->first_seq = line.seq;
	c->anchored |= line.seq == c->anchor.seq && strcmp(line.hash, c->anchor.hash) == 0;
	c->last.seq = line.seq;
	memcpy(c->last.hash, line.hash, sizeof(line.hash));
}

void audit_chain_add_unreadable(struct audit_chain *c)
{
	if (!c->in_damage)
		fail(fault(c), -EIO, "the disk cannot read what follows record %" PRIu64,
		     c->last.seq);
	c->in_damage = true;
}

void audit_chain_end(struct audit_chain *c, const struct audit_anchor *newest)
{
	uint64_t noted = c->anchor.seq;

	if (newest->seq && (newest->seq != c->last.seq || strcmp(newest->hash, c->last.hash) != 0))
		fail(fault(c), -EBADMSG,
		     "the log does not end with record %" PRIu64 " as the node wrote it",
		     newest->seq);
	if (!noted || c->anchored)
		return;
	if (noted < c->first_seq)
		fail(fault(c), -EBADMSG,
		     "record %" PRIu64 " cannot be compared: the log now starts at %" PRIu64, noted,
		     c->first_seq);
	else if (noted > c->last.seq)
		fail(fault(c), -EBADMSG, "the log ends before record %" PRIu64, noted);
	else
		fail(fault(c), -EBADMSG, "record %" PRIu64 " is not the one that was expected",
		     noted);
}

json_t *audit_chain_json(const struct audit_chain *c)
{
	cleanup_json json_t *faults = json_array();

	for (size_t i = 0; i < MIN(c->fault_count, CHAIN_FAULTS_LISTED); i++)
		if (json_array_append_new(faults, json_string(c->faults[i].text)) < 0)
			return NULL;
	return json_pack("{s:b,s:I,s:I,s:I,s:s,s:I,s:I,s:O}", "intact", c->fault_count == 0,
			 "records", c->records, "first", c->first_seq, "last", c->last.seq, "hash",
			 c->last.hash, "torn_lines", c->torn_lines, "fault_count", c->fault_count,
			 "faults", faults);
}
