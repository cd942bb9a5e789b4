/*
 * A rule says where a sandbox may go. It is the same text in the configuration, the API and the CLI:
 *
 *   [METHOD,METHOD ][http[s]://]HOST[:PORT[-PORT]][/PATH]
 *
 * HOST is a name, *.domain, an address, a range, or * for the public internet. What a rule leaves
 * out, it does not restrict. A list of rules is strings, among which "preset:NAME" stands for several.
 */
#pragma once

#include "lib/error.h"
#include "lib/ip.h"
#include "lib/util.h"

#define RULE_PATH_SIZE 512
#define RULE_TEXT_SIZE 896
/* For one list, before its presets are counted out. */
#define RULES_MAX 1024
#define RULES_BYTES_MAX (32 * KIB)

enum rule_kind {
	RULE_NAME,
	RULE_DOMAIN, /* any name below name, and not name itself */
	RULE_RANGE,
	RULE_PUBLIC,
};

struct rule {
	enum rule_kind kind;
	char name[HOST_NAME_SIZE];
	struct ip range;
	uint16_t first_port, last_port; /* both 0 for any */
	uint32_t methods;		/* of method_bit(); 0 for any */
	char path[RULE_PATH_SIZE];	/* a prefix; empty for any */
};

struct rule_text {
	char text[RULE_TEXT_SIZE];
};

/*
 * Puts the name in lower case, without a last dot. Returns 0, or -EINVAL if it is no host name or
 * could be read as an address. name may be where the text is.
 */
int host_name_parse(struct span text, char name[HOST_NAME_SIZE], struct error *err);

/* 0 for a method that no rule can name. */
uint32_t method_bit(const char *method);

/* One rule, and no preset. The message gives the cause and the cure, and does not quote the text. */
int rule_parse(const char *text, struct rule *out, struct error *err);
/* The one spelling of it, which is printable ASCII. */
struct rule_text rule_text(const struct rule *rule);

/*
 * Checks a rule or a preset as a person wrote it, and appends its one spelling to a list that starts
 * as BUF_INIT(RULES_BYTES_MAX). Returns 0, -EINVAL, or -E2BIG past a limit, which the message names.
 */
int rules_add(struct buf *list, const char *text, struct error *err);

struct rules_walk {
	struct cursor list, preset;
};

static inline struct rules_walk rules_walk(struct span list)
{
	return (struct rules_walk){ .list = cursor_of(list) };
}

/* Takes the next rule, with presets counted out. A string that is neither is passed over. */
bool rules_next(struct rules_walk *walk, struct rule *rule);
