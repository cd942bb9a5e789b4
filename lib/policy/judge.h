/* What an authority says to each thing that is asked: the strictest of its levels' answers. No I/O. */
#pragma once

#include "lib/egress/judge.h"
#include "lib/policy/deed.h"
#include "lib/policy/labels.h"
#include "lib/policy/policy.h"

#define RULING_RULE_SIZE 200
#define APPROVAL_TIMEOUT_DEFAULT_MS (5 * 60 * 1000ULL)
#define APPROVAL_TIMEOUT_MAX_MS (24 * 3600 * 1000ULL)
#define NO_BOUND UINT64_MAX

/* In order of strictness. */
enum verdict {
	VERDICT_ALLOW,
	VERDICT_ASK,
	VERDICT_DENY,
	VERDICTS
};

struct ruling {
	uint32_t verdict; /* enum verdict */
	/* Such as: tenant acme, line 14: commands.deny "rm **". Empty if no level speaks of it. */
	char rule[RULING_RULE_SIZE];
};

const char *verdict_name(enum verdict verdict);
void ruling_fields(struct wire *w, struct ruling *ruling);

enum named {
	NAMED_TEMPLATE,
	NAMED_SECRET,
	NAMED_VOLUME_READ,
	NAMED_VOLUME_WRITE,
};

/* Never asks. */
struct ruling policy_judge_name(const struct authority *a, enum named what, const char *name);

/*
 * With all that it brings: its input and files. A path that only the guest can resolve passes, as the
 * guest's confinement then decides. For DEED_CONNECT it is policy_judge_target() of the bare name or address.
 */
struct ruling policy_judge_deed(const struct authority *a, const struct deed *deed);
/* As judge_target(). While the address, port or request is unknown, it gives the best that it may come to. */
struct ruling policy_judge_target(const struct authority *a, const struct target *target,
				  const char *method, const char *path);
/* As judge_needs_requests() and judge_needs_methods(). */
bool policy_needs_requests(const struct authority *a, const struct target *target);
bool policy_needs_methods(const struct authority *a, const struct target *target);
/* Whether policy_needs_requests() holds for any target. */
bool policy_has_request_rules(const struct authority *a);

enum bound {
	BOUND_CPUS,
	BOUND_MEMORY_BYTES,
	BOUND_DISK_BYTES,
	BOUND_LIFETIME_MS,
	BOUND_APPROVAL_MS,
	/* These count what is under one level, so they are read from each in turn. */
	BOUND_CHILDREN,
	BOUND_DEPTH,
	QUOTA_SANDBOXES,
	QUOTA_MEMORY_BYTES,
	QUOTA_QUEUED,
	QUOTA_CREATES_PER_MINUTE,
	QUOTA_REQUESTS_PER_S,
	BOUNDS
};

/* Each returns NO_BOUND where none is given. Else denial, unless NULL, is that of whatever passes it. */
uint64_t level_bound(const struct level *level, enum bound bound, struct ruling *denial);
uint64_t policy_bound(const struct authority *a, enum bound bound, struct ruling *denial);

/* Those of all levels together. An upload that may lie under a labelled path has that label. */
uint32_t policy_labels(const struct authority *a, enum label_source source, const char *name);
uint32_t policy_host_labels(const struct authority *a, const struct target *target);
bool policy_audits_lightly(const struct authority *a);

/* Whether any level has `commands`; and then, whether all that do name the variable. */
bool policy_has_commands(const struct authority *a);
bool policy_passes_variable(const struct authority *a, const char *name);
/* Appends all of those, as strings. Returns 0 or an error of buf_put(). */
int policy_passed_variables(const struct authority *a, struct buf *names);

enum file_access {
	MAY_READ,
	MAY_WRITE,
	MAY_EXECUTE,
	ACCESSES
};

/* Of a level, or of its preset, that has `files`. The paths are strings, which start with / or ~. */
typedef int files_fn(void *arg, const struct span paths[ACCESSES]);
/* Stops at the first that does not return 0, and returns that. */
int policy_each_files(const struct authority *a, files_fn *fn, void *arg);
