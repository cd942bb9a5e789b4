/* Tenants' stored secrets, as an order for egress needs them. Nothing here blocks. */
#pragma once

#include "lib/secret.h"
#include "supervisor/broker/broker.h"

/* In the broker's jail, and missing without a state disk. Names that end in ".secret" are taken. */
#define SECRETS_DIR "/secrets"

bool secrets_are_kept(const struct broker *b, struct error *why);

/*
 * Fills in the kind, hosts, header, value, role and expiry of the secret c->name. The spans last
 * until the broker hears its next message. One that has expired is filled in, with its problem.
 * Returns false, with c unchanged, if there is none, or it is damaged, or it is bound to no hosts.
 */
bool secrets_fill(struct broker *b, const char *tenant, struct credential *c, struct error *why);

/* What an expanded credential borrows. All zero is empty. */
struct expansion {
	struct buf value, hosts;
};

/*
 * For a CREDENTIAL_SET: replaces each ${e2b.secrets...} in c->value, narrows c->hosts to what the
 * bindings of those secrets allow, and takes their first expiry. Returns false, with c unchanged, if
 * one of them is missing or has expired, or may not go in that header or to any of those hosts.
 */
bool secrets_expand(struct broker *b, const char *tenant, struct credential *c,
		    struct expansion *kept, struct error *why);
/* Calls fn with each secret that the wish names or refers to, until that returns false. Returns whether it never did. */
bool secrets_each_name(const struct broker *b, const struct wish *wish,
		       bool (*fn)(void *arg, const char *name), void *arg);
/* Wipes and frees it, after a failure too. */
void expansion_done(struct expansion *kept);
