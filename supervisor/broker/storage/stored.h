/* Telling clients of stored items. */
#pragma once

#include "supervisor/broker/broker.h"

/* To be recorded. It borrows the message, and the entry, which may be NULL. */
struct operation storage_operation(const struct broker_msg *m, const struct entry *e);
/* Records the refusal, within the ration of callers who are not holders, and sends it. */
void storage_refuse(struct broker *b, const struct broker_msg *m, const struct entry *e,
		    const struct refusal *obstacle);

/* Without its token. */
struct stored stored_of(const struct broker *b, const struct entry *e);
/* A BROKER_STORED that holds this one, or none for NULL. It lasts until the next call. */
const struct broker_msg *stored_message(uint64_t id, const struct stored *stored);
void stored_tell(struct broker *b, uint64_t id, const struct entry *e, bool with_token);

/* For STORAGE_LIST. */
void stored_list(struct broker *b, const struct broker_msg *m);
/* Their order as text is the catalog's. */
void stored_place(const struct entry *e, char place[TENANT_NAME_MAX + 1]);
