#include "lib/policy/clause.h"

#include <stdio.h>

#include "lib/little_endian.h"
#include "lib/policy/judge.h"
#include "lib/policy/pattern.h"

#define COUNT_MAX 1000000000ULL
#define SIZE_BYTES_MAX (KIB * KIB * GIB)

static const char *const verdicts[VERDICTS] = { "allow", "ask", "deny" };
static const char *const without_ask[VERDICTS] = { "allow", NULL, "deny" };
static const char *const audits[] = { "full", "light" };

#define COUNT(least, most) \
	.shape = SHAPE_NUMBER, .units = UNITS_COUNT, .min = (least), .max = (most)
#define BYTES .shape = SHAPE_NUMBER, .units = UNITS_BYTES, .max = SIZE_BYTES_MAX
#define TIME(most) .shape = SHAPE_NUMBER, .units = UNITS_MS, .min = 1, .max = (most)
#define CHOICE(names) .shape = SHAPE_CHOICE, .max = ARRAY_LEN(names) - 1, .choices = (names)

const struct clause_kind clause_kinds[CLAUSE_KEYS] = {
	[CLAUSE_ROOT] = { "", .shape = SHAPE_MAP },
	[CLAUSE_DAMAGED] = { "damaged", .shape = SHAPE_MARK },
	[CLAUSE_PRESET] = { "preset", .shape = SHAPE_PRESET },
	[CLAUSE_TEMPLATES] = { "templates", .shape = SHAPE_NAMES },
	[CLAUSE_CPUS] = { "cpus", COUNT(1, 1024) },
	[CLAUSE_MEMORY] = { "memory", BYTES },
	[CLAUSE_DISK] = { "disk", BYTES },
	[CLAUSE_LIFETIME] = { "lifetime", TIME(3650 * DAY_MS) },
	[CLAUSE_QUOTA] = { "quota", .shape = SHAPE_MAP },
	[CLAUSE_QUOTA_SANDBOXES] = { "quota.sandboxes", CLAUSE_QUOTA, COUNT(0, COUNT_MAX) },
	[CLAUSE_QUOTA_MEMORY] = { "quota.memory", CLAUSE_QUOTA, BYTES },
	[CLAUSE_QUOTA_QUEUED] = { "quota.queued", CLAUSE_QUOTA, COUNT(0, COUNT_MAX) },
	[CLAUSE_QUOTA_CREATES] = { "quota.creates_per_minute", CLAUSE_QUOTA, COUNT(1, COUNT_MAX) },
	[CLAUSE_QUOTA_REQUESTS] = { "quota.requests_per_second", CLAUSE_QUOTA,
				    COUNT(1, COUNT_MAX) },
	[CLAUSE_NETWORK] = { "network", .shape = SHAPE_MAP },
	[CLAUSE_NETWORK_ALLOW] = { "network.allow", CLAUSE_NETWORK, .shape = SHAPE_RULES },
	[CLAUSE_NETWORK_ASK] = { "network.ask", CLAUSE_NETWORK, .shape = SHAPE_RULES },
	[CLAUSE_NETWORK_DENY] = { "network.deny", CLAUSE_NETWORK, .shape = SHAPE_RULES },
	[CLAUSE_NETWORK_OTHERWISE] = { "network.otherwise", CLAUSE_NETWORK, CHOICE(verdicts) },
	[CLAUSE_SECRETS] = { "secrets", .shape = SHAPE_NAMES },
	[CLAUSE_VOLUMES] = { "volumes", .shape = SHAPE_MAP },
	[CLAUSE_VOLUMES_READ] = { "volumes.read", CLAUSE_VOLUMES, .shape = SHAPE_NAMES },
	[CLAUSE_VOLUMES_WRITE] = { "volumes.write", CLAUSE_VOLUMES, .shape = SHAPE_NAMES },
	[CLAUSE_FILES] = { "files", .shape = SHAPE_MAP },
	[CLAUSE_FILES_READ] = { "files.read", CLAUSE_FILES, .shape = SHAPE_PATHS },
	[CLAUSE_FILES_WRITE] = { "files.write", CLAUSE_FILES, .shape = SHAPE_PATHS },
	[CLAUSE_FILES_EXECUTE] = { "files.execute", CLAUSE_FILES, .shape = SHAPE_PATHS },
	[CLAUSE_COMMANDS] = { "commands", .shape = SHAPE_MAP },
	[CLAUSE_COMMANDS_ALLOW] = { "commands.allow", CLAUSE_COMMANDS, .shape = SHAPE_VECTORS },
	[CLAUSE_COMMANDS_ASK] = { "commands.ask", CLAUSE_COMMANDS, .shape = SHAPE_VECTORS },
	[CLAUSE_COMMANDS_DENY] = { "commands.deny", CLAUSE_COMMANDS, .shape = SHAPE_VECTORS },
	[CLAUSE_COMMANDS_OTHERWISE] = { "commands.otherwise", CLAUSE_COMMANDS, CHOICE(verdicts) },
	[CLAUSE_SCRIPTS] = { "commands.scripts", CLAUSE_COMMANDS, CHOICE(verdicts) },
	[CLAUSE_CODE] = { "commands.code", CLAUSE_COMMANDS, CHOICE(verdicts) },
	[CLAUSE_TERMINALS] = { "commands.terminals", CLAUSE_COMMANDS, CHOICE(verdicts) },
	[CLAUSE_STDIN] = { "commands.stdin", CLAUSE_COMMANDS, CHOICE(without_ask) },
	[CLAUSE_PORTS] = { "commands.ports", CLAUSE_COMMANDS, .shape = SHAPE_PORTS, .min = 1,
			   .max = UINT16_MAX },
	[CLAUSE_ENV] = { "commands.env", CLAUSE_COMMANDS, .shape = SHAPE_VARIABLES },
	[CLAUSE_CHILDREN] = { "children", .shape = SHAPE_MAP },
	[CLAUSE_CHILDREN_MAX] = { "children.max", CLAUSE_CHILDREN, COUNT(0, COUNT_MAX) },
	[CLAUSE_CHILDREN_DEPTH] = { "children.depth", CLAUSE_CHILDREN, COUNT(0, CHILD_DEPTH_MAX) },
	[CLAUSE_LABELS] = { "labels", .shape = SHAPE_MAP },
	[CLAUSE_PRIVATE] = { "labels.private", CLAUSE_LABELS, .shape = SHAPE_MAP },
	[CLAUSE_PRIVATE_VOLUMES] = { "labels.private.volumes", CLAUSE_PRIVATE,
				     .shape = SHAPE_NAMES },
	[CLAUSE_PRIVATE_SECRETS] = { "labels.private.secrets", CLAUSE_PRIVATE,
				     .shape = SHAPE_NAMES },
	[CLAUSE_PRIVATE_UPLOADS] = { "labels.private.uploads", CLAUSE_PRIVATE,
				     .shape = SHAPE_PATHS },
	[CLAUSE_PRIVATE_HOSTS] = { "labels.private.hosts", CLAUSE_PRIVATE, .shape = SHAPE_RULES },
	[CLAUSE_UNTRUSTED] = { "labels.untrusted", CLAUSE_LABELS, .shape = SHAPE_MAP },
	[CLAUSE_UNTRUSTED_VOLUMES] = { "labels.untrusted.volumes", CLAUSE_UNTRUSTED,
				       .shape = SHAPE_NAMES },
	[CLAUSE_UNTRUSTED_SECRETS] = { "labels.untrusted.secrets", CLAUSE_UNTRUSTED,
				       .shape = SHAPE_NAMES },
	[CLAUSE_UNTRUSTED_UPLOADS] = { "labels.untrusted.uploads", CLAUSE_UNTRUSTED,
				       .shape = SHAPE_PATHS },
	[CLAUSE_UNTRUSTED_HOSTS] = { "labels.untrusted.hosts", CLAUSE_UNTRUSTED,
				     .shape = SHAPE_RULES },
	[CLAUSE_APPROVALS] = { "approvals", .shape = SHAPE_MAP },
	[CLAUSE_APPROVALS_TIMEOUT] = { "approvals.timeout", CLAUSE_APPROVALS,
				       TIME(APPROVAL_TIMEOUT_MAX_MS) },
	[CLAUSE_AUDIT] = { "audit", CHOICE(audits) },
};

const char *verdict_name(enum verdict verdict)
{
	return verdicts[verdict];
}

const char *level_kind_name(enum level_kind kind)
{
	static const char *const names[LEVEL_KINDS] = { "node", "tenant", "key", "sandbox" };

	return names[kind];
}

const char *clause_name(enum clause_key key)
{
	const char *dot = strrchr(clause_kinds[key].path, '.');

	return dot ? dot + 1 : clause_kinds[key].path;
}

int clause_put(struct buf *out, const struct clause *clause)
{
	const uint8_t key = clause->key;
	const uint16_t head[] = { LITTLE_ENDIAN_OF(16, MIN(clause->line, UINT16_MAX)),
				  LITTLE_ENDIAN_OF(16, clause->value.len) };

	if (clause->value.len > POLICY_BYTES_MAX)
		return -EMSGSIZE;
	return buf_put(out, &key, 1)			?:
		       buf_put(out, head, sizeof(head)) ?:
		       buf_put(out, clause->value.data, clause->value.len);
}

bool clause_next(struct cursor *c, struct clause *clause)
{
	struct cursor rest = *c;
	uint64_t key, line, len;
	struct span value;

	if (cursor_uint(&rest, 1, &key) < 0 || key == CLAUSE_ROOT || key >= CLAUSE_KEYS ||
	    cursor_uint(&rest, 2, &line) < 0 || cursor_uint(&rest, 2, &len) < 0 ||
	    cursor_take(&rest, len, &value) < 0)
		return false;
	*clause = (struct clause){ key, line, value };
	*c = rest;
	return true;
}

struct clause clause_find(struct span policy, enum clause_key key)
{
	struct cursor c = cursor_of(policy);
	struct clause clause;

	while (clause_next(&c, &clause) && clause.key <= key)
		if (clause.key == key)
			return clause;
	return (struct clause){};
}

uint64_t clause_number(const struct clause *clause)
{
	struct cursor c = cursor_of(clause->value);
	uint64_t number = 0;

	cursor_uint(&c, sizeof(number), &number);
	return number;
}

struct span clause_preset(const struct clause *clause)
{
	struct cursor c = cursor_of(clause->value);
	const char *name;

	cursor_string(&c, &name);
	return span_of(c.at, c.left);
}

void clause_describe(const struct clause *clause, char *text, size_t size)
{
	const struct clause_kind *kind = &clause_kinds[clause->key];

	if (kind->shape == SHAPE_NUMBER || kind->shape == SHAPE_PORTS)
		snprintf(text, size, "%s", units_text(kind->units, clause_number(clause)).text);
	else if (kind->shape == SHAPE_CHOICE)
		snprintf(text, size, "%s", kind->choices[clause_number(clause)]);
	else if (kind->shape == SHAPE_VECTORS || kind->shape == SHAPE_NAMES)
		pattern_text(clause->value, text, size);
	else
		snprintf(text, size, "%s", clause->value.len > 0 ? clause_text(clause) : "");
}

struct span policy_damaged(void)
{
	static const uint8_t mark[] = { CLAUSE_DAMAGED, 0, 0, 0, 0 };

	return span_of(mark, sizeof(mark));
}
