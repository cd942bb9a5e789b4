#include "supervisor/broker/network/issuer.h"

#include "supervisor/broker/network/egress_ca.h"
#include "supervisor/broker/network/secrets.h"

#define DAY_S (24L * 60 * 60)
#define LIFE_S (7 * DAY_S)

static struct pki_pair issuer;
static time_t made;

static bool is_fresh(time_t now)
{
	/* A clock that is set back a little leaves enough of the day's slack. */
	return issuer.cert[0] && now >= made - DAY_S / 24 && now < made + DAY_S;
}

static int renew(const char *dir, time_t now, struct error *err)
{
	const struct pki_request request = {
		PKI_LAST_AUTHORITY, "O=kiln,CN=kiln egress issuer", {}, now - DAY_S, now + LIFE_S
	};
	struct pki_pair ca;

	explicit_bzero(&issuer, sizeof(issuer));

	int r = egress_ca_load(dir, &ca, err) ?: pki_issue(&request, &ca, &issuer, err);

	explicit_bzero(&ca, sizeof(ca));
	made = now;
	return r;
}

int issuer_get_at(const char *dir, time_t now, struct span *cert, struct span *key,
		  struct error *err)
{
	int r = is_fresh(now) ? 0 : renew(dir, now, err);

	if (r < 0)
		return r;
	*cert = span_text(issuer.cert);
	*key = span_text(issuer.key);
	return 0;
}

int issuer_get(struct span *cert, struct span *key, struct error *err)
{
	return issuer_get_at(SECRETS_DIR, time(NULL), cert, key, err);
}
