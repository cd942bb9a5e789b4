/*
 * The `quota` of each level, which holds for all that is under it together. A standing counts from
 * when it is let in until it loses its slot.
 */
#pragma once

#include "supervisor/broker/broker.h"

enum share {
	SHARE_FITS,    /* it has been let in */
	SHARE_AWAITED, /* it would fit but for runs, which end soon */
	SHARE_REFUSED,
};

/* For one that is expected. Unless it fits, the obstacle says why not. */
enum share fairness_let_in(const struct broker *b, struct standing *s, struct refusal *obstacle);
/* Whether it may wait, for its share or for the pool. It then counts as one that does. */
bool fairness_lets_wait(const struct broker *b, struct standing *s, struct refusal *obstacle);

/* Whether the same quotas bind both, and they need the same of them. */
bool fairness_are_alike(const struct standing *a, const struct standing *b);

/* Each draws on the rates of all levels, or on none. */
bool fairness_takes_create(struct broker *b, const struct standing *s, struct refusal *obstacle);
/* For an operation on that sandbox, or for NULL on none. If not, it has been refused. */
bool fairness_takes_request(struct broker *b, const struct broker_msg *m, const struct standing *s);
/* The same for a gateway's new question, if that is of a kind that counts on arrival. */
bool fairness_hears(struct broker *b, const struct broker_msg *m);

void fairness_done(struct broker *b);
