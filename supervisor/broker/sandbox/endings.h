/* Telling clients why their sandbox ended: those that have a stream to it, and those that ask later. */
#pragma once

#include "supervisor/broker/broker.h"

/* So many of the long-lived sandboxes that were lost are remembered, until the broker ends. */
#define LOSSES_KNOWN_MAX 1024

/* To every gateway. why is empty for an end that needs no reason. */
void endings_tell(struct broker *b, const struct standing *s, const char *why);
void endings_remember(const struct standing *s, const char *why);
/* Adds the reason to a refusal that says the sandbox was not found, if the peer could see it. */
void endings_explain(const struct broker *b, const struct peer *peer, const char *sandbox,
		     struct refusal *obstacle);
void endings_done(void);
