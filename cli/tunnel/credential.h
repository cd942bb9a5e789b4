/* Secrets that come from files, and follow them. A bad new file leaves the old secret in force. */
#pragma once

#include "cli/tunnel/api_key.h"
#include "lib/tls/tls.h"

#define CREDENTIAL_FILES 3

/* Either an API key, or what one side of TLS needs. */
struct tunnel_credential {
	const char *name; /* for messages */
	const char
		*paths[CREDENTIAL_FILES]; /* the certificate or API key, its key, the CA; or NULL */
	struct api_key *key;
	enum tls_role role;
	struct tls_config *config;
	uint32_t generation; /* counts the loads */
	uint64_t stamp;	     /* of the files as they were last read */
	bool once;	     /* one of them is a pipe */
};

int credential_load(struct tunnel_credential *c, struct error *err);
/* Loads it again if its files have changed, or if forced, and says on standard error how it went. */
void credential_refresh(struct tunnel_credential *c, bool forced);
