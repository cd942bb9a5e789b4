/*
 * The layout of a compiled policy: clauses in order of their keys, each key at most once. A clause is
 * a key (8 bits), a line (16), a length (16) and a value. A list's value is clauses of its own key.
 */
#pragma once

#include "lib/config/units.h"
#include "lib/policy/policy.h"

/* These numbers are stored. A new key goes last. */
enum clause_key {
	CLAUSE_ROOT, /* only a parent */
	CLAUSE_DAMAGED,
	CLAUSE_PRESET,
	CLAUSE_TEMPLATES,
	CLAUSE_CPUS,
	CLAUSE_MEMORY,
	CLAUSE_DISK,
	CLAUSE_LIFETIME,
	CLAUSE_QUOTA,
	CLAUSE_QUOTA_SANDBOXES,
	CLAUSE_QUOTA_MEMORY,
	CLAUSE_QUOTA_QUEUED,
	CLAUSE_QUOTA_CREATES,
	CLAUSE_QUOTA_REQUESTS,
	CLAUSE_NETWORK,
	CLAUSE_NETWORK_ALLOW,
	CLAUSE_NETWORK_ASK,
	CLAUSE_NETWORK_DENY,
	CLAUSE_NETWORK_OTHERWISE,
	CLAUSE_SECRETS,
	CLAUSE_VOLUMES,
	CLAUSE_VOLUMES_READ,
	CLAUSE_VOLUMES_WRITE,
	CLAUSE_FILES,
	CLAUSE_FILES_READ,
	CLAUSE_FILES_WRITE,
	CLAUSE_FILES_EXECUTE,
	CLAUSE_COMMANDS,
	CLAUSE_COMMANDS_ALLOW,
	CLAUSE_COMMANDS_ASK,
	CLAUSE_COMMANDS_DENY,
	CLAUSE_COMMANDS_OTHERWISE,
	CLAUSE_SCRIPTS,
	CLAUSE_CODE,
	CLAUSE_TERMINALS,
	CLAUSE_STDIN,
	CLAUSE_PORTS,
	CLAUSE_ENV,
	CLAUSE_CHILDREN,
	CLAUSE_CHILDREN_MAX,
	CLAUSE_CHILDREN_DEPTH,
	CLAUSE_LABELS,
	CLAUSE_PRIVATE,
	CLAUSE_PRIVATE_VOLUMES,
	CLAUSE_PRIVATE_SECRETS,
	CLAUSE_PRIVATE_UPLOADS,
	CLAUSE_PRIVATE_HOSTS,
	CLAUSE_UNTRUSTED,
	CLAUSE_UNTRUSTED_VOLUMES,
	CLAUSE_UNTRUSTED_SECRETS,
	CLAUSE_UNTRUSTED_UPLOADS,
	CLAUSE_UNTRUSTED_HOSTS,
	CLAUSE_APPROVALS,
	CLAUSE_APPROVALS_TIMEOUT,
	CLAUSE_AUDIT,
	CLAUSE_KEYS
};

enum clause_shape {
	SHAPE_MAP,    /* no value: its members are the clauses that follow */
	SHAPE_MARK,   /* no value, and no document has it */
	SHAPE_PRESET, /* a string, then that preset as it was compiled then */
	SHAPE_NUMBER, /* 64 bits, like the next */
	SHAPE_CHOICE,
	/* Lists. Each item is one string, except in the first two. */
	SHAPE_PORTS,   /* 64 bits */
	SHAPE_VECTORS, /* as in lib/policy/pattern.h, like the next */
	SHAPE_NAMES,
	SHAPE_VARIABLES,
	SHAPE_PATHS, /* as place_parse() leaves them */
	SHAPE_RULES, /* as rules_add() spells them */
};

enum audit_choice {
	AUDIT_CHOICE_FULL,
	AUDIT_CHOICE_LIGHT
};

struct clause_kind {
	const char *path; /* such as "network.allow" */
	enum clause_key parent;
	enum clause_shape shape;
	enum units units;
	uint64_t min, max;	    /* of a number or a choice */
	const char *const *choices; /* by number; one that is NULL cannot be chosen */
};

extern const struct clause_kind clause_kinds[CLAUSE_KEYS];

struct clause {
	enum clause_key key; /* CLAUSE_ROOT for one that is absent */
	uint32_t line;	     /* 0 if the policy had no text */
	struct span value;
};

/* For a list. Each variable is looked for at every level, so there are fewer of those. */
static inline size_t clause_items_max(enum clause_key key)
{
	return key == CLAUSE_ENV ? 128 : 1024;
}

const char *level_kind_name(enum level_kind kind);
/* The last part of its path. */
const char *clause_name(enum clause_key key);

/* Returns 0 or an error of buf_put(). */
int clause_put(struct buf *out, const struct clause *clause);
/* False at the end, or with nothing taken if what comes next is no clause. */
bool clause_next(struct cursor *c, struct clause *clause);
struct clause clause_find(struct span policy, enum clause_key key);

/* These are for a clause of a sound policy, of the right shape. */
uint64_t clause_number(const struct clause *clause);
struct span clause_preset(const struct clause *clause);

static inline const char *clause_text(const struct clause *clause)
{
	return (const char *)clause->value.data;
}

/* Its value, or that of one item of a list, as a person could write it. Cut to fit. */
void clause_describe(const struct clause *clause, char *text, size_t size);

/* Stands for a stored policy that cannot be read, and allows nothing. */
struct span policy_damaged(void);
