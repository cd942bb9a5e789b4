/* Finding a long-lived sandbox, running or paused. One that runs wins over a save of it. */
#pragma once

#include "supervisor/broker/storage/change.h"

/* NULL for none, another tenant's, or one that is being killed. */
struct sandbox *find_sandbox(struct broker *b, const char *tenant, const char *id);
/* Its entry, even if that is doomed or the sandbox runs; or NULL. */
struct entry *find_paused(struct broker *b, const char *tenant, const char *id);
/* That of a paused sandbox whose record cannot be read, or NULL. */
struct entry *find_unreadable(const struct broker *b, const char *tenant, const char *id);
/* The tenant that has a sandbox or a run of this id, in any letter case; or NULL. */
const char *find_holder_of_id(const struct broker *b, const char *id);
/* Says why find_sandbox() has found none. Returns false. */
bool find_refuse(const struct broker *b, const char *tenant, const char *id,
		 struct refusal *obstacle);

/*
 * The sandbox of a storage request, if no change holds it. Otherwise NULL, and the question has been
 * refused or kept for later.
 */
struct sandbox *find_idle(struct broker *b, const struct broker_msg *m);
/* Fills in the refusal of a use that a change has held up for too long. Returns false. */
bool refuse_held(struct refusal *obstacle, const char *id);
bool refuse_paused(struct refusal *obstacle, const char *id);

/* Begins the item that is to hold the sandbox while it is paused. */
bool paused_item_begin(const struct broker *b, const struct sandbox *s, struct item *item,
		       struct refusal *obstacle);
/* Refuses a sandbox that has a writable volume, as what is done to it would need the volume's past too. */
bool lacks_writable_volume(const struct sandbox *s, const char *done, struct refusal *obstacle);
