/* Stored secrets: what the broker knows of one, and what a client can ask for. */
#pragma once

#include "lib/sandbox.h"
#include "lib/secret.h"
#include "lib/text/hex.h"

#define SECRET_ID_PREFIX "sec_"
#define SECRET_RANDOM_BYTES 16
#define SECRET_ID_SIZE (sizeof(SECRET_ID_PREFIX) - 1 + HEX_SIZE(SECRET_RANDOM_BYTES))

/* E2B's placeholders: the start, then a name or the mark and a token, then a brace. */
#define REFERENCE_START "${e2b.secrets."
#define REFERENCE_RANDOM "v2."

/* With its presets counted out. */
#define SECRET_HOSTS_MAX 64
#define SECRET_HOSTS_BYTES_MAX (16 * KIB)
#define SECRET_METADATA_ENTRIES 32
#define SECRET_METADATA_TEXT_MAX (8 * KIB)
#define SECRET_METADATA_MAX (SECRET_METADATA_TEXT_MAX + 2ULL * SECRET_METADATA_ENTRIES)
#define SECRET_TTL_MAX_MS (3650ULL * 24 * 3600 * 1000)
#define SECRET_PAGE_BYTES (60 * KIB)
#define SECRET_ROLE_HOSTS "*.amazonaws.com"

struct secret {
	char tenant[TENANT_NAME_MAX + 1];
	char name[SECRET_NAME_SIZE]; /* as it was first spelled */
	char id[SECRET_ID_SIZE];
	char token[HEX_SIZE(SECRET_RANDOM_BYTES)]; /* unless empty, E2B's references need this */
	uint64_t version;
	uint64_t created_ms, updated_ms, expires_ms; /* Unix time; the last may be 0 */
	bool managed;				     /* only an operator may change it */
	bool damaged;	   /* its file cannot be read, so only its tenant and name are known */
	struct span hosts; /* rules; none if it goes wherever a sandbox's own rules put it */
	char header[HEADER_NAME_SIZE]; /* empty if it has no hosts, or has a role */
	char role[AWS_ROLE_SIZE];
	struct span metadata; /* as a sandbox's */
	struct span value;    /* empty only for a role that the machine's own assumes */
};

/* All but the value, which so can never be part of an answer. */
wire_fn secret_fields;

enum secret_action {
	SECRET_LIST,
	SECRET_GET,
	SECRET_PUT,    /* makes it or changes it */
	SECRET_CREATE, /* makes it, with no hosts */
	SECRET_UPDATE, /* changes one that exists */
	SECRET_DELETE,
	SECRET_ACTIONS
};

/* What a change leaves empty stays as it is, except for the value. */
struct secret_request {
	uint32_t action;		  /* enum secret_action */
	char tenant[TENANT_NAME_MAX + 1]; /* an operator's choice; empty for the caller's own */
	char name[SECRET_NAME_SIZE];	  /* or an id; a list starts after this name */
	uint32_t limit;			  /* of a list */
	bool randomized, has_expiry, has_metadata;
	uint64_t expires_ms;
	struct span hosts;
	char header[HEADER_NAME_SIZE];
	char role[AWS_ROLE_SIZE];
	struct span metadata;
	struct span value;
};

void secret_request_fields(struct wire *w, struct secret_request *request);

static inline bool secret_action_changes(enum secret_action action)
{
	return action >= SECRET_PUT;
}

bool tenant_name_is_sound(const char *name);
