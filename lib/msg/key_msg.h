/* Minted keys: their text, and the bodies of a BROKER_ASK_KEY and of its BROKER_REPLY. */
#pragma once

#include "lib/msg/broker_msg.h"

#define KEY_HEADER "X-API-Key"
#define TASK_HEADER "Kiln-Task"

#define KEY_PREFIX "e2b_"
#define KEY_DIGITS 64
#define KEY_TEXT_SIZE (sizeof(KEY_PREFIX) + KEY_DIGITS)
/* An id is this, and in hexadecimal the first bytes of its key's digest. */
#define KEY_ID_PREFIX "key_"
#define KEY_NUMBER_BYTES 8
#define KEY_NAME_SIZE 129
#define KEY_LIFE_DEFAULT_MS (3600 * 1000ULL)
#define KEY_LIFE_MAX_MS (30 * 24 * 3600 * 1000ULL)

/* Whether it has a minted key's form, in any letter case. */
bool looks_like_key(const char *text);
bool looks_like_key_id(const char *text);
/* Returns 0 or a negative errno. */
int key_text_random(char text[KEY_TEXT_SIZE]);
/* Of one that looks like a key. This is all that the broker learns of it. */
void key_digest(const char *text, char digest[DIGEST_SIZE]);

/* A task's id is 1 to TASK_SIZE - 1 printable ASCII characters, with no space at either end. */
bool task_is_sound(const char *text);
#define TASK_FORM "1 to 128 printable ASCII characters, with no space at either end"

/* Each says what of the request counts. The reply is a key_page. */
enum key_action {
	KEY_MINT,   /* order, policy; that key */
	KEY_LIST,   /* tenant, id (the last page's last, or none); without their policies */
	KEY_SHOW,   /* tenant, id */
	KEY_REVOKE, /* tenant, id, remembers; none */
	/* For keys that several nodes have. */
	KEY_RECORD,   /* tenant, id; in place of a page, what KEY_ADOPT takes */
	KEY_ADOPT,    /* id, record, order.digest (which an operator may leave out); that key */
	KEY_LIST_ALL, /* as KEY_LIST, of every tenant */
	KEY_REVOKED,  /* tenant; in place of a page, KEY_NUMBER_BYTES for each that is remembered */
	KEY_ACTIONS
};

struct key_order {
	char digest[DIGEST_SIZE];
	char name[KEY_NAME_SIZE]; /* for people; may be empty */
	uint64_t life_ms; /* 0 for the default, or what its minter has left if that is less */
};

struct key_request {
	uint32_t action;		  /* enum key_action */
	char tenant[TENANT_NAME_MAX + 1]; /* an operator's choice; empty for the peer's own */
	char id[KEY_ID_SIZE];
	struct key_order order;
	struct span policy;
	struct span record;
	bool remembers; /* a revocation holds even if the node has no such key yet */
};

struct key_facts {
	char id[KEY_ID_SIZE];
	char parent[KEY_ID_SIZE]; /* empty if a certificate minted it */
	char tenant[TENANT_NAME_MAX + 1];
	char minter[sizeof(((struct peer *)0)->name)]; /* the CN of the certificate above it */
	char name[KEY_NAME_SIZE];
	char task[TASK_SIZE];
	uint64_t created_ms, expires_ms; /* Unix time */
	bool of_plan;
	struct span policy;
};

#define KEY_RECORD_MAX (59 * KIB)
#define KEY_PAGE_BYTES (48 * KIB)

struct key_page {
	struct span facts; /* one after another, by id */
	bool more;
};

void key_order_fields(struct wire *w, struct key_order *order);
wire_fn key_request_fields, key_facts_fields, key_page_fields;
