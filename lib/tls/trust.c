#include "lib/tls/trust.h"

void trust_fields(struct wire *w, void *message)
{
	struct trust *trust = message;

	wire_span(w, &trust->ca, TRUST_PEM_MAX);
	wire_count(w, &trust->revoked_count, REVOCATIONS_MAX);
	for (uint32_t i = 0; i < trust->revoked_count; i++) {
		WIRE_TEXT(w, trust->revoked[i].issuer);
		WIRE_TEXT(w, trust->revoked[i].serial);
	}
}

void credentials_fields(struct wire *w, void *message)
{
	struct credentials *credentials = message;

	wire_span(w, &credentials->cert, TRUST_PEM_MAX);
	wire_span(w, &credentials->key, TRUST_PEM_MAX);
}

bool trust_revokes(const struct trust *trust, const struct peer *peer)
{
	for (uint32_t i = 0; i < trust->revoked_count; i++) {
		const struct revocation *r = &trust->revoked[i];

		if (strcmp(r->serial, peer->serial) == 0 &&
		    (!r->issuer[0] || strcmp(r->issuer, peer->issuer) == 0))
			return true;
	}
	return false;
}
