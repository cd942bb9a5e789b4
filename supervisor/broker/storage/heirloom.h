/*
 * Records that keep all that they have on another node: ids, tokens, standing and a sandbox's own
 * secrets. Only an operator exports or imports one, for a move or a backup.
 */
#pragma once

#include "supervisor/broker/broker.h"
#include "supervisor/broker/storage/record.h"

/* Makes an entry's record the one that its archive is to have. */
bool heirloom_pack(const struct broker *b, const struct entry *e, struct record *record,
		   struct refusal *obstacle);

/* Begins the item that a STORAGE_COPY_IN is to make, if nothing has its id. */
bool heirloom_begin(const struct broker *b, const struct storage_request *q, struct item *item,
		    struct refusal *obstacle);
/*
 * Makes the record that has arrived with the entry the one that is to be stored. It never takes the
 * place, the id or the name of anything else. The policies judge it when it is next used.
 */
bool heirloom_adopt(const struct broker *b, const struct entry *e, const struct transit *transit,
		    struct record *record, struct refusal *obstacle);
