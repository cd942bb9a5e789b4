/* Changing a paused sandbox's record, and any sandbox's retention. */
#pragma once

#include "supervisor/broker/broker.h"

/* For USE_NETWORK_SET of a paused one that no change holds. The caller has been admitted. */
void amend_network(struct broker *b, const struct broker_msg *m, const struct operation *op,
		   const struct sandbox *s);
/* For nobody, and likewise. */
void amend_sent(struct broker *b, const struct sandbox *s, uint64_t sent_bytes);
/* For STORAGE_RETAIN. */
void amend_retention(struct broker *b, const struct broker_msg *m);
/* For USE_NARROW. */
void amend_policy(struct broker *b, const struct broker_msg *m, const struct operation *op,
		  const struct sandbox *s);
