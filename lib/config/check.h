/* All that can be said of a configuration away from its machine: node_config.h, and the CAs. */
#pragma once

#include <time.h>

#include "lib/config/node_config.h"

struct ca_summary {
	size_t count;
	time_t first_end; /* when the first of them expires; 0 if there are none */
	time_t last_end;
	time_t first_start;
};

/* As node_config_read(), and each `ca` that is given must hold CA certificates and no private key. */
void node_config_check(struct span text, struct node_config *config,
		       struct config_mistakes *mistakes);

/* Checks PEM text as `ca` is checked, and adds its certificates to summary. */
int ca_check(struct span pem, struct ca_summary *summary, struct error *err);

/*
 * Whether a configuration without mistakes has a `ca` that is missing, or holds a certificate that
 * is not valid at that time, and the words for it. That is no mistake, because a clock can be wrong
 * and a file must not turn bad by waiting.
 */
bool node_config_ca_warning(const struct node_config *config, time_t now, struct error *warning);
