/* The table of long-lived sandboxes: a list in the order of their places, oldest first. */
#pragma once

#include "lib/list.h"
#include "supervisor/broker/policy/standing.h"

/* So far from the end that no count wraps. */
#define SENT_BYTES_MAX ((uint64_t)INT64_MAX)

struct sandbox {
	struct list node;
	uint64_t serial; /* of its slot */
	int door;
	int lease; /* until it is kept */
	/* The gateway's last question of its create, or 0 once a client may know of it. */
	uint64_t ask_id;
	struct wish *wish;	   /* core holds it apart from the record */
	struct standing *standing; /* held */
	struct entry *entry;	   /* of a paused one */
	uint64_t retry_ms;	   /* after a pause at its timeout, or a resume, has failed */
	uint32_t pause_faults;
	struct ration visitors; /* for those who reach its public ports */

	/* What core holds for the next broker. */
	uint64_t deadline_ms;	 /* by the monotonic clock */
	uint64_t life_ms;	 /* that it was created with */
	uint64_t sent_bytes;	 /* against limits.bytes_out; its egress may have counted more */
	char save[ITEM_ID_SIZE]; /* unless empty, a paused item of it may exist: see settle.h */
	bool asleep;		 /* revived, and not yet woken */
	bool foreign;		 /* its guest trusts another node's egress CA */
	struct idempotency idempotency;
	struct sandbox_record record;
	uint8_t metadata[]; /* the record's */
};

/* For a BROKER_ASK_CREATE from a welcome peer. It has tokens, and no slot yet. Or NULL, and why. */
struct sandbox *sandbox_new(const struct broker_msg *create, const struct template_status *template,
			    struct refusal *obstacle);
/* With its own metadata and holds on the wish and the standing, and in no list. It has no slot or save. Or NULL. */
struct sandbox *sandbox_copy(const struct sandbox *model);
/* Brings its standing into line with its id, size, network and volumes. False for lack of memory. */
bool sandbox_equip(struct sandbox *s);
/* Its record, for a gateway. */
struct sandbox_record sandbox_shown(const struct sandbox *s);
/* Also takes it out of its list. */
void sandbox_free(struct sandbox *s);

/* Each makes new ones. */
bool token_make(char token[TOKEN_SIZE], struct refusal *obstacle);
bool sandbox_make_tokens(struct sandbox_record *record, struct refusal *obstacle);
/* For the audit log: a command or a URL may well hold one, or its start if the text was cut to fit. */
void sandbox_hide_tokens(const struct sandbox *s, char *text);
/* Whether any node could have a sandbox of that size. */
bool sandbox_size_is_sound(uint32_t cpus, uint64_t memory_bytes, uint64_t disk_bytes);
/* A client whose stream has just ended asks next whether the sandbox has, maybe before core knows. */
bool sandbox_is_alive(const struct sandbox *s);

/* A sealed file that the caller owns, or a negative errno. */
int sandbox_seal(const struct sandbox *s);
/* From such a file, or NULL. */
struct sandbox *sandbox_unseal(int fd);

int sandboxes_compare(const struct list *a, const struct list *b);
void sandboxes_add(struct list *table, struct sandbox *s);
/* In any letter case, as an id may come from a host's name. NULL for none, or another tenant's. */
struct sandbox *sandboxes_find(struct list *table, const char *tenant, const char *id);
/*
 * Appends the records that BROKER_PAGE carries, from both tables. Returns 1 if some were left out, 0,
 * or -ENOMEM.
 */
int sandboxes_page(const struct list *running, const struct list *paused,
		   const struct viewer *viewer, const struct sandbox_filter *filter,
		   struct buf *page);

static inline bool sandbox_belongs(const struct sandbox *s, const char *tenant)
{
	return strcmp(s->record.tenant, tenant) == 0;
}
