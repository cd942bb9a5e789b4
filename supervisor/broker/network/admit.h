/* Holding what a client asks for to the operator's ceiling, and giving its secrets placeholders. */
#pragma once

#include "supervisor/broker/broker.h"

/* For the wish of a welcome peer's run or create. *out stays NULL if the message has none. */
bool admit_first(struct broker *b, const struct broker_msg *m, struct wish **out,
		 struct refusal *obstacle);
/* For USE_NETWORK_SET: the old wish, with the parts that the message replaces. */
bool admit_change(struct broker *b, const struct broker_msg *m, const struct wish *old,
		  struct wish **out, struct refusal *obstacle);
/* For one from an archive, whose record has been vetted. It keeps its placeholders. */
bool admit_import(struct broker *b, struct sandbox *s, struct refusal *obstacle);

/* Whatever reads a list passes over a string that is no rule, but the audit log would not. */
bool is_printable(struct span strings);
/* Whether this node could have chosen it. */
bool placeholder_is_sound(const struct credential *c);

/*
 * Strings, NAME=value: what the guest holds in place of secrets, and where it makes children. They
 * last until the next call.
 */
struct span admit_variables(const struct broker *b, const struct standing *s);
