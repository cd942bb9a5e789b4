/* Finds the CAs for a server's chain, and adds the checks and the words that mbedtls lacks. */
#include "lib/tls/tls_vet.h"

#include <ctype.h>
#include <mbedtls/oid.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "lib/tls/der.h"
#include "lib/tls/pki.h"
#include "lib/tls/tls_constraints.h"

#define NAME_TEXT_SIZE 160

int tls_roots_map(int fd, struct span *roots, struct error *err)
{
	struct stat st;
	void *at = fstat(fd, &st) < 0 ? MAP_FAILED :
					mmap(NULL, st.st_size, PROT_READ, MAP_PRIVATE, fd, 0);

	if (at == MAP_FAILED)
		return fail(err, -errno, "map the public CAs' certificates: %m");
	*roots = span_of(at, st.st_size);
	return 0;
}

/* Reads no more of the next certificate than leads to its subject (RFC 5280, section 4.1). */
static bool take_root(struct span *rest, struct span *cert, struct span *subject)
{
	/* The serial, algorithm, issuer, dates and subject. */
	static const int tags[] = { MBEDTLS_ASN1_INTEGER, DER_SEQUENCE, DER_SEQUENCE, DER_SEQUENCE,
				    DER_SEQUENCE };
	struct span parts, fields, unused;

	if (!der_take(rest, DER_SEQUENCE, cert, &parts) ||
	    !der_take(&parts, DER_SEQUENCE, NULL, &fields))
		return false;
	der_take(&fields, DER_NESTED(0), subject, &unused);
	for (size_t i = 0; i < ARRAY_LEN(tags); i++)
		if (!der_take(&fields, tags[i], subject, &unused))
			return false;
	return true;
}

static int folded(uint8_t byte)
{
	return byte == MBEDTLS_ASN1_PRINTABLE_STRING ? MBEDTLS_ASN1_UTF8_STRING : tolower(byte);
}

/* Letter case and the type of a string do not count. mbedtls has the last word. */
static bool may_have_issued(struct span subject, const mbedtls_x509_crt *child)
{
	if (subject.len != child->issuer_raw.len)
		return false;
	for (size_t i = 0; i < subject.len; i++)
		if (folded(subject.data[i]) != folded(child->issuer_raw.p[i]))
			return false;
	return true;
}

/* Counts the trusted CAs that bear the name of child's issuer, and parses them if found is set. */
static size_t trusted_issuers(const struct tls_config *config, const mbedtls_x509_crt *child,
			      mbedtls_x509_crt *found)
{
	struct span rest = config->roots, cert, subject;
	size_t count = 0;

	/* One that cannot be parsed vouches for nobody. */
	for (const mbedtls_x509_crt *ca = &config->authorities.ca; ca && ca->version; ca = ca->next)
		if (may_have_issued(der_span(&ca->subject_raw), child))
			count += !found ||
				 !mbedtls_x509_crt_parse_der_nocopy(found, ca->raw.p, ca->raw.len);
	while (take_root(&rest, &cert, &subject))
		if (may_have_issued(subject, child))
			count += !found ||
				 !mbedtls_x509_crt_parse_der_nocopy(found, cert.data, cert.len);
	return count;
}

/*
 * mbedtls looks for an issuer only further down the server's list, and takes the first. So those that
 * may be child's move up behind it, led by any that a trusted CA has signed or cross-signed.
 */
static void bring_issuers_forward(const struct tls_config *config, mbedtls_x509_crt *child)
{
	mbedtls_x509_crt *lists[3] = {}, **ends[3] = { &lists[0], &lists[1], &lists[2] };

	for (mbedtls_x509_crt *cert = child->next; cert; cert = cert->next) {
		size_t rank = 2;

		if (may_have_issued(der_span(&cert->subject_raw), child))
			rank = trusted_issuers(config, cert, NULL) == 0;
		*ends[rank] = cert;
		ends[rank] = &cert->next;
	}
	*ends[2] = NULL;
	*ends[1] = lists[2];
	*ends[0] = lists[1];
	child->next = lists[0];
}

int tls_vet_find_cas(void *context, const mbedtls_x509_crt *child, mbedtls_x509_crt **found)
{
	bring_issuers_forward(context, (mbedtls_x509_crt *)child);
	*found = calloc(1, sizeof(**found));
	if (!*found)
		return MBEDTLS_ERR_X509_ALLOC_FAILED;
	if (trusted_issuers(context, child, *found) == 0) {
		free(*found);
		*found = NULL;
	}
	return 0;
}

static bool bears_address(const mbedtls_x509_crt *cert, const struct ip *address)
{
	for (const mbedtls_x509_sequence *s = &cert->subject_alt_names; s; s = s->next)
		if ((s->buf.tag & MBEDTLS_ASN1_TAG_VALUE_MASK) == MBEDTLS_X509_SAN_IP_ADDRESS &&
		    span_equal(der_span(&s->buf), span_of(address->bytes, ip_size(address))))
			return true;
	return false;
}

/* As a server's own certificate may be, if it signed that itself. */
static bool is_listed(const struct tls_config *config, const mbedtls_x509_crt *cert)
{
	for (const mbedtls_x509_crt *ca = &config->authorities.ca; ca; ca = ca->next)
		if (span_equal(der_span(&ca->raw), der_span(&cert->raw)))
			return true;
	return false;
}

/* mbedtls escapes all but printable ASCII. */
static const char *name_text(const mbedtls_x509_name *name, char text[NAME_TEXT_SIZE])
{
	memset(text, 0, NAME_TEXT_SIZE);
	mbedtls_x509_dn_gets(text, NAME_TEXT_SIZE - 1, name);
	return text;
}

static void explain(struct tls_vetting *v, const mbedtls_x509_crt *cert, int depth, uint32_t flags)
{
	const char *whose = depth == 0 ? "the server's certificate" :
					 "a certificate in the server's chain";
	char name[NAME_TEXT_SIZE], date[PKI_DATE_SIZE];
	struct error *err = &v->problem;

	if (flags & MBEDTLS_X509_BADCERT_NOT_TRUSTED)
		fail(err, 0,
		     "the server's certificate is not signed by a trusted CA, but by \"%s\"%s",
		     name_text(&cert->issuer, name),
		     v->config->roots.len > 0 ? "; an operator can add a CA to egress.ca" : "");
	else if (flags & MBEDTLS_X509_BADCERT_EXPIRED)
		fail(err, 0, "%s expired on %s", whose,
		     pki_date(pki_unix_time(&cert->valid_to), date));
	else if (flags & MBEDTLS_X509_BADCERT_FUTURE)
		fail(err, 0, "%s is not valid before %s", whose,
		     pki_date(pki_unix_time(&cert->valid_from), date));
	else if (flags & MBEDTLS_X509_BADCERT_CN_MISMATCH)
		fail(err, 0, "%s is for another name or address", whose);
	else if (flags & MBEDTLS_X509_BADCERT_OTHER)
		fail(err, 0, "%s may vouch only for other names or addresses", whose);
	else if (flags & MBEDTLS_X509_BADCERT_EXT_KEY_USAGE)
		fail(err, 0, "%s is not meant for servers", whose);
	else
		fail(err, 0, "%s uses a key or signature that is too weak", whose);
}

/* mbedtls calls this for each certificate of the path, from the top down to the server's own. */
int tls_vet(void *context, mbedtls_x509_crt *cert, int depth, uint32_t *flags)
{
	struct tls_vetting *v = context;

	if (depth == 0 && is_listed(v->config, cert))
		*flags &= ~(uint32_t)MBEDTLS_X509_BADCERT_NOT_TRUSTED;
	if (depth == 0 && v->address.family && !bears_address(cert, &v->address))
		*flags |= MBEDTLS_X509_BADCERT_CN_MISMATCH;
	if (depth > 0 && !tls_constraints_allow(der_span(&cert->v3_ext), v->name, &v->address))
		*flags |= MBEDTLS_X509_BADCERT_OTHER;
	/* A CA that is confined to mail, say, vouches for no server. */
	if (mbedtls_x509_crt_check_extended_key_usage(
		    cert, MBEDTLS_OID_SERVER_AUTH, MBEDTLS_OID_SIZE(MBEDTLS_OID_SERVER_AUTH)) != 0)
		*flags |= MBEDTLS_X509_BADCERT_EXT_KEY_USAGE;
	if (*flags && !v->problem.text[0])
		explain(v, cert, depth, *flags);
	return 0;
}
