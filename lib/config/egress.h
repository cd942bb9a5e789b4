/* The `egress` section: the most that any sandbox may reach, and what one gets without asking. */
#pragma once

#include "lib/config/value.h"
#include "lib/egress/grant.h"

/* As lib/egress/rule.h has a list. */
struct rule_list {
	size_t len;
	uint8_t bytes[RULES_BYTES_MAX];
};

struct egress_config {
	struct rule_list allow, default_grant, build;
	struct egress_limits limits;
	char ca[EGRESS_CA_MAX]; /* as written; lib/config/check.h reads the certificates */
	uint32_t ca_line;
	char sts[EGRESS_URL_SIZE], region[AWS_REGION_SIZE], metadata[EGRESS_URL_SIZE];
};

/* One item of a list of rules, as rules_add() takes it. A mistake is noted in the item. */
int egress_rule_read(const struct config_value *item, struct buf *rules, struct error *err);

/* Fills egress, which starts as all zeros. Mistakes are noted in the value. */
void egress_config_read(const struct config_value *map, struct egress_config *egress);

/* Appends it as a struct egress_ceiling. Returns 0 or an error of wire_encode(). */
int egress_config_encode(const struct egress_config *egress, struct buf *out);

static inline struct span rule_list_span(const struct rule_list *list)
{
	return span_of(list->bytes, list->len);
}
