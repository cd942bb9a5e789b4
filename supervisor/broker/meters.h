/* What the broker has counted since it started, for the node's metrics. Nothing here can fail. */
#pragma once

#include "lib/msg/figures_msg.h"
#include "supervisor/broker/policy/standing.h"

struct meters {
	struct node_counts counts;
	uint64_t started_ms;
	/* By name. Their holdings mean something only after meters_survey(). */
	size_t tenant_count;
	struct tenant_figures tenants[FIGURES_TENANTS_MAX];
	struct tenant_figures others;
};

/* Or NULL, which the others take too. Most of its memory is never touched. */
struct meters *meters_new(void);

void meters_start(struct meters *m, const struct standing *s, enum sandbox_start start,
		  uint64_t waited_ms);
/* Adds the time for which it has had its slot, since that was last done. */
void meters_settle(struct meters *m, struct standing *s);
void meters_outcome(struct meters *m, const struct outcome *o);
void meters_refusal(struct meters *m, const struct operation *op, enum refusal_reason reason);
void meters_loss(struct meters *m);
/* For BROKER_TALLY. */
void meters_hear(struct broker *b, const struct broker_msg *m);

/* Brings every tenant's row up to date. */
void meters_survey(struct broker *b);
