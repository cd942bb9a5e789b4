/* Holding a sandbox to its policies: what it may be made of, and for how long it may run. */
#pragma once

#include "supervisor/broker/broker.h"

/*
 * Whether it could be created now: its template, size, secrets and volumes, its key and its parent.
 * It changes nothing, and is asked again of all that waits whenever a policy changes.
 */
bool admission_judge(const struct broker *b, const struct standing *s, struct refusal *obstacle);
/* The same for one that runs. A policy whose file cannot be read ends none, as that cannot be undone. */
bool admission_lets_stay(const struct broker *b, const struct standing *s,
			 struct refusal *obstacle);
/* Once, for one that has been judged and is now to get a slot: draws on its rates, and expects it. */
bool admission_enter(struct broker *b, struct standing *s, struct refusal *obstacle);

/* For a change of its network. */
bool admission_judge_wish(const struct broker *b, const struct standing *s, const struct wish *wish,
			  struct refusal *obstacle);
/* For an operation on a volume itself. */
bool admission_judge_volume(const struct broker *b, const struct peer *peer, const char *name,
			    bool writes, struct refusal *obstacle);

/*
 * When its lifetime or its key runs out, by the monotonic clock; or NEVER. Unless why is NULL, it
 * then says which.
 */
uint64_t admission_limit_ms(const struct broker *b, const struct standing *s, struct refusal *why);
/* Whether it may be given so long from now. What passes only its key's expiry is cut short instead. */
bool admission_judge_life(const struct broker *b, const struct standing *s, uint64_t life_ms,
			  struct refusal *obstacle);
/* The same for a new one. A client that names no timeout asks for the default, which is cut short too. */
bool admission_judge_first_life(const struct broker *b, const struct standing *s, uint64_t life_ms,
				struct refusal *obstacle);
