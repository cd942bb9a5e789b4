/* A sandbox's wish as the broker keeps it. It never changes, and NULL asks for nothing. */
#pragma once

#include <jansson.h>

#include "lib/egress/grant.h"
#include "lib/sandbox.h"

struct wish {
	unsigned int holders;
	char tenant[TENANT_NAME_MAX + 1]; /* whose stored secrets it names */
	bool has_credentials;
	bool for_build; /* nothing that a client sends, or that is saved, can set this */
	size_t len;
	uint8_t bytes[]; /* a struct egress_wish */
};

/* Returns 0, -EMSGSIZE past WISH_BYTES_MAX, or -ENOMEM. */
int wish_new(const char *tenant, const struct egress_wish *fields, struct wish **out);
struct wish *wish_hold(struct wish *wish);
/* The last holder's wipes it. Leaves NULL. */
void wish_drop(struct wish **wish);
#define cleanup_wish __attribute__((cleanup(wish_drop)))

/* The fields borrow the wish. wish_close() wipes what they do not. */
void wish_open(const struct wish *wish, struct egress_wish *fields);
void wish_close(struct egress_wish *fields);

/* A sealed file for CORE_WISH that the caller owns, or a negative errno. */
int wish_seal(const struct wish *wish);
/* The same for a builder's sandbox, which has `egress.build` and nothing else. */
int wish_seal_for_build(const char *tenant);
/* From such a file, or NULL. */
struct wish *wish_unseal(int fd);

/* Whether it is a CREDENTIAL_SET whose value has the text in it. */
bool header_holds(const struct credential *c, const char *text);
/* Whether its value refers to secrets by name. A randomised reference is as good as a placeholder. */
bool header_is_shown(const struct credential *c);

/* Adds what it asks for to an audit record, with no value. Returns false for lack of memory. */
bool wish_describe(const struct wish *wish, json_t *record);
/* Likewise, its credentials of those names (strings) that a request to the target carries. */
bool wish_describe_use(const struct wish *wish, struct span names, const struct target *target,
		       json_t *record);
