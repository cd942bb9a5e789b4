#include "supervisor/broker/network/admit.h"

#include <ctype.h>
#include <stdio.h>
#include <sys/random.h>

#include "lib/clock.h"
#include "lib/msg/secret_msg.h"
#include "lib/sha256.h"
#include "supervisor/broker/guests.h"
#include "supervisor/broker/network/secrets.h"
#include "supervisor/broker/policy/children.h"

#define BASE32 "ABCDEFGHIJKLMNOPQRSTUVWXYZ234567"
#define TOKEN_START "kiln_"
#define TOKEN_RANDOM 40
#define KEY_ID_START "AKIA"
#define KEY_ID_RANDOM 16
#define KEY_ID_VARIABLE "AWS_ACCESS_KEY_ID"
/* As long as a real one. Egress does not look at what it signs. */
#define DUMMY_KEY "kiln0signs0these0requests0on0the0host000"

bool is_printable(struct span strings)
{
	for (size_t i = 0; i < strings.len; i++)
		if (strings.data[i] && !isprint(strings.data[i]))
			return false;
	return true;
}

static bool read_wish(struct span bytes, struct egress_wish *w, struct refusal *obstacle)
{
	return (wire_decode(egress_wish_fields, w, bytes) == 0 && is_printable(w->allow) &&
		is_printable(w->deny)) ||
	       refuse(obstacle, REFUSED_INVALID, "the gateway garbled the request's network");
}

static bool limit_fits(const char *name, uint64_t wanted, uint64_t most, struct refusal *obstacle)
{
	return !most || wanted <= most ||
	       refuse(obstacle, REFUSED_FORBIDDEN,
		      "limits.%s: %llu is more than the %llu that this node allows; its operator "
		      "can raise egress.limits.%s in the node's configuration",
		      name, (unsigned long long)wanted, (unsigned long long)most, name);
}

static bool fits_ceiling(const struct egress_ceiling *ceiling, const struct egress_wish *w,
			 struct refusal *obstacle)
{
	const struct egress_limits *wanted = &w->limits, *most = &ceiling->limits;
	struct error why;

	if (!ceiling_admits(ceiling->allow, w->allow, &why))
		return refuse(obstacle, REFUSED_FORBIDDEN, "%s", why.text);
	if (!ceiling_admits_proxy(ceiling->allow, &w->proxy, &why))
		return refuse(obstacle, REFUSED_FORBIDDEN, "egressProxy: %s", why.text);
	return limit_fits("connections", wanted->connections, most->connections, obstacle) &&
	       limit_fits("opens_per_second", wanted->opens_per_s, most->opens_per_s, obstacle) &&
	       limit_fits("bytes_per_second", wanted->bytes_per_s, most->bytes_per_s, obstacle) &&
	       limit_fits("bytes_out", wanted->bytes_out, most->bytes_out, obstacle);
}

static bool choose_placeholder(struct credential *c, struct refusal *obstacle)
{
	bool is_role = c->kind == CREDENTIAL_AWS;
	char *at = stpcpy(c->placeholder, is_role ? KEY_ID_START : TOKEN_START);
	uint8_t random[TOKEN_RANDOM];

	if (getrandom(random, sizeof(random), 0) != sizeof(random))
		return refuse(obstacle, REFUSED_BUSY, "make a placeholder: %m");
	for (size_t i = 0; i < (is_role ? KEY_ID_RANDOM : TOKEN_RANDOM); i++)
		*at++ = BASE32[random[i] % strlen(BASE32)];
	*at = '\0';
	return true;
}

bool placeholder_is_sound(const struct credential *c)
{
	bool is_role = c->kind == CREDENTIAL_AWS;
	const char *start = is_role ? KEY_ID_START : TOKEN_START;
	size_t len = strlen(start), random = is_role ? KEY_ID_RANDOM : TOKEN_RANDOM;

	return strncmp(c->placeholder, start, len) == 0 && strlen(c->placeholder) == len + random &&
	       strspn(c->placeholder + len, BASE32) == random;
}

static bool choose_variable(const struct broker *b, struct credential *c, struct refusal *obstacle)
{
	if (c->kind == CREDENTIAL_AWS) {
		if (c->variable[0])
			return refuse(obstacle, REFUSED_INVALID,
				      "secrets: %s is an AWS role, which takes no variable: "
				      "it sets " KEY_ID_VARIABLE,
				      c->name);
		if (!b->ceiling.aws.sts[0])
			return refuse(obstacle, REFUSED_FORBIDDEN,
				      "secrets: %s is an AWS role, and this node assumes none; its "
				      "operator can set egress.aws.sts in the node's configuration",
				      c->name);
		snprintf(c->variable, sizeof(c->variable), KEY_ID_VARIABLE);
	} else if (!c->variable[0]) {
		/* A shell would drop a variable with a dash in its name. */
		memcpy(c->variable, c->name, sizeof(c->variable));
		for (char *dash = c->variable; (dash = strchr(dash, '-'));)
			*dash = '_';
	}
	return true;
}

static bool admit_secret(struct broker *b, const char *tenant, struct credential *c,
			 struct refusal *obstacle)
{
	struct credential whole = *c;
	struct error why;

	if (c->stored && !secrets_fill(b, tenant, &whole, &why))
		return refuse(obstacle, REFUSED_INVALID, "secrets: %s", why.text);
	/* The gateway must not be able to make a role up: the node would assume it. */
	if (!c->stored && c->kind != CREDENTIAL_SWAP)
		return refuse(obstacle, REFUSED_INVALID, "secrets: a role must be stored first");
	if (whole.expires_ms && whole.expires_ms <= realtime_ms())
		return refuse(obstacle, REFUSED_INVALID, "secrets: %s has expired", c->name);
	c->kind = whole.kind;
	/* Should the secret be deleted, egress knows by these which requests to refuse. */
	c->hosts = whole.hosts;
	memcpy(c->header, whole.header, sizeof(c->header));
	return choose_variable(b, c, obstacle) && choose_placeholder(c, obstacle);
}

_Static_assert(DIGEST_SIZE <= PLACEHOLDER_SIZE, "a digest can stand as a placeholder");

/* With a randomised reference, E2B sets a header only for a program that knows how it was written. */
static void choose_condition(struct credential *c)
{
	c->placeholder[0] = '\0';
	if (!header_holds(c, REFERENCE_START REFERENCE_RANDOM))
		return;
	sha256_of(c->value, c->placeholder);
}

static bool admit_header(struct broker *b, const char *tenant, struct credential *c,
			 struct refusal *obstacle)
{
	struct expansion expansion = { 0 };
	struct credential whole = *c;
	struct error why;
	bool sound = secrets_expand(b, tenant, &whole, &expansion, &why);

	expansion_done(&expansion);
	choose_condition(c);
	return sound ||
	       refuse(obstacle, REFUSED_INVALID, "rules: the header %s: %s", c->header, why.text);
}

static bool admit_credentials(struct broker *b, const char *tenant, struct egress_wish *w,
			      struct refusal *obstacle)
{
	for (struct credential *c = w->credentials; c < w->credentials + w->credential_count; c++) {
		bool is_header = c->kind == CREDENTIAL_SET && !c->stored;

		if (!(is_header ? admit_header(b, tenant, c, obstacle) :
				  admit_secret(b, tenant, c, obstacle)))
			return false;
		for (const struct credential *other = w->credentials; other < c; other++)
			if (!is_header && strcmp(other->variable, c->variable) == 0)
				return refuse(obstacle, REFUSED_INVALID,
					      "secrets: %s and %s would both set the variable %s",
					      other->name, c->name, c->variable);
	}
	return true;
}

static bool keep(const char *tenant, const struct egress_wish *w, struct wish **out,
		 struct refusal *obstacle)
{
	int r = wish_new(tenant, w, out);

	if (r == -EMSGSIZE)
		return refuse(obstacle, REFUSED_INVALID, WISH_TOO_LARGE, WISH_BYTES_MAX / KIB);
	return r == 0 || refuse_no_memory(obstacle);
}

bool admit_first(struct broker *b, const struct broker_msg *m, struct wish **out,
		 struct refusal *obstacle)
{
	static struct egress_wish w;

	if (m->wish.len == 0)
		return true;

	bool admitted = read_wish(m->wish, &w, obstacle) &&
			fits_ceiling(&b->ceiling, &w, obstacle) &&
			admit_credentials(b, m->peer.tenant, &w, obstacle) &&
			keep(m->peer.tenant, &w, out, obstacle);

	wish_close(&w);
	return admitted;
}

static bool replace_headers(struct egress_wish *w, const struct egress_wish *asked,
			    struct refusal *obstacle)
{
	uint32_t count = 0;

	for (uint32_t i = 0; i < w->credential_count; i++)
		if (w->credentials[i].kind != CREDENTIAL_SET)
			w->credentials[count++] = w->credentials[i];
	if (count + asked->credential_count > CREDENTIALS_MAX)
		return refuse(obstacle, REFUSED_INVALID,
			      "a sandbox has at most %d secrets and headers in rules together",
			      CREDENTIALS_MAX);
	memcpy(w->credentials + count, asked->credentials,
	       asked->credential_count * sizeof(*w->credentials));
	w->credential_count = count + asked->credential_count;
	return true;
}

static bool replace(struct egress_wish *w, const struct egress_wish *asked, uint32_t parts,
		    struct refusal *obstacle)
{
	w->with_default = asked->with_default;
	w->allow = asked->allow;
	if (parts & WISH_PART_LIMITS)
		w->limits = asked->limits;
	if (!(parts & WISH_PART_E2B))
		return true;
	w->deny = asked->deny;
	w->proxy = asked->proxy;
	w->names_dns_servers = asked->names_dns_servers;
	w->dns_servers = asked->dns_servers;
	return replace_headers(w, asked, obstacle);
}

/* What is kept is not judged again: a sandbox can be closed though its secret has been deleted. */
bool admit_change(struct broker *b, const struct broker_msg *m, const struct wish *old,
		  struct wish **out, struct refusal *obstacle)
{
	static struct egress_wish w, asked;

	wish_open(old, &w);

	bool admitted = read_wish(m->wish, &asked, obstacle) &&
			fits_ceiling(&b->ceiling, &asked, obstacle) &&
			admit_credentials(b, m->peer.tenant, &asked, obstacle) &&
			replace(&w, &asked, m->use.wish_parts, obstacle) &&
			keep(m->peer.tenant, &w, out, obstacle);

	wish_close(&asked);
	wish_close(&w);
	return admitted;
}

/* The guest has its placeholder already, so only what it stands for is looked up. */
static bool readmit_secret(struct broker *b, const char *tenant, struct credential *c,
			   struct refusal *obstacle)
{
	struct credential whole = *c;
	struct error why;

	if (!secrets_fill(b, tenant, &whole, &why))
		return refuse(obstacle, REFUSED_CONFLICT, "%s", why.text);
	if (whole.kind != c->kind)
		return refuse(obstacle, REFUSED_CONFLICT, "the secret %s must %sbe an AWS role",
			      c->name, c->kind == CREDENTIAL_AWS ? "" : "not ");
	c->hosts = whole.hosts;
	c->expires_ms = 0;
	memcpy(c->header, whole.header, sizeof(c->header));
	return true;
}

bool admit_import(struct broker *b, struct sandbox *s, struct refusal *obstacle)
{
	const char *tenant = s->record.tenant;
	static struct egress_wish w;
	struct wish *admitted;
	struct refusal why;

	if (!s->wish)
		return true;
	wish_open(s->wish, &w);
	if (!fits_ceiling(&b->ceiling, &w, &why))
		return refuse(
			obstacle, REFUSED_FORBIDDEN,
			"the sandbox's network is wider than this node allows; narrow it before the "
			"export (kiln network), or have this node allow it: %s",
			why.message);
	for (struct credential *c = w.credentials; c < w.credentials + w.credential_count; c++)
		if (!(c->kind == CREDENTIAL_SET ? admit_header : readmit_secret)(b, tenant, c,
										 &why))
			return refuse(
				obstacle, REFUSED_CONFLICT,
				"the sandbox uses secrets, whose values no archive holds; store them "
				"here (kiln secret set), and import it again: %s",
				why.message);
	if (!keep(tenant, &w, &admitted, obstacle))
		return false;
	wish_drop(&s->wish);
	s->wish = admitted;
	return true;
}

static char *put_variable(char *at, const char *name, const char *value)
{
	return stpcpy(stpcpy(stpcpy(at, name), "="), value) + 1;
}

_Static_assert(CREDENTIALS_MAX *(SECRET_NAME_SIZE + PLACEHOLDER_SIZE) + KIB +
			       sizeof(GUEST_VARIABLES) <=
		       VARIABLES_BYTES_MAX,
	       "each has room for one variable, and the one role for three more");

struct span admit_variables(const struct broker *b, const struct standing *s)
{
	static char strings[VARIABLES_BYTES_MAX];
	static struct egress_wish w;
	const char *region = b->ceiling.aws.region;
	char *at = strings;

	if (children_are_allowed(b, s, NULL))
		at = mempcpy(at, GUEST_VARIABLES, sizeof(GUEST_VARIABLES));
	wish_open(s->wish, &w);
	wish_close(&w);
	for (const struct credential *c = w.credentials; c < w.credentials + w.credential_count;
	     c++) {
		if (c->kind != CREDENTIAL_SET)
			at = put_variable(at, c->variable, c->placeholder);
		if (c->kind == CREDENTIAL_AWS)
			at = put_variable(at, "AWS_SECRET_ACCESS_KEY", DUMMY_KEY);
		if (c->kind == CREDENTIAL_AWS && region[0]) {
			at = put_variable(at, "AWS_REGION", region);
			at = put_variable(at, "AWS_DEFAULT_REGION", region);
		}
	}
	return span_of(strings, at - strings);
}
