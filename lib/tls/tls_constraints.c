#include "lib/tls/tls_constraints.h"

#include <mbedtls/oid.h>
#include <mbedtls/x509.h>
#include <strings.h>

#include "lib/tls/der.h"

#define DNS_NAME (MBEDTLS_ASN1_CONTEXT_SPECIFIC | MBEDTLS_X509_SAN_DNS_NAME)
#define IP_ADDRESS (MBEDTLS_ASN1_CONTEXT_SPECIFIC | MBEDTLS_X509_SAN_IP_ADDRESS)

enum finding {
	UNREADABLE,
	NONE_OF_ITS_KIND,
	OUTSIDE,
	INSIDE,
};

/* With a dot in front, the domain itself is left out. */
static bool in_domain(struct span domain, const char *name)
{
	size_t len = strlen(name);

	if (domain.len == 0 || domain.len > len)
		return domain.len == 0;

	const char *end = name + len - domain.len;

	return strncasecmp(end, (const char *)domain.data, domain.len) == 0 &&
	       (end == name || end[0] == '.' || end[-1] == '.');
}

/* A range is an address and then a mask. */
static bool in_range(struct span range, const struct ip *address)
{
	size_t size = ip_size(address);

	if (range.len != 2 * size)
		return false;
	for (size_t i = 0; i < size; i++)
		if ((range.data[i] ^ address->bytes[i]) & range.data[size + i])
			return false;
	return true;
}

static enum finding search(struct span subtrees, const char *name, const struct ip *address)
{
	enum finding found = NONE_OF_ITS_KIND;
	struct span subtree, base;

	while (der_take(&subtrees, DER_SEQUENCE, NULL, &subtree)) {
		if (!der_take(&subtree, address->family ? IP_ADDRESS : DNS_NAME, NULL, &base))
			continue;
		if (address->family ? in_range(base, address) : in_domain(base, name))
			return INSIDE;
		found = OUTSIDE;
	}
	return subtrees.len > 0 ? UNREADABLE : found;
}

/* rest is what follows the extension's identifier. */
static bool allows(struct span rest, const char *name, const struct ip *address)
{
	struct span critical, value, lists, permitted = {}, excluded = {};

	der_take(&rest, MBEDTLS_ASN1_BOOLEAN, NULL, &critical);
	if (!der_take(&rest, MBEDTLS_ASN1_OCTET_STRING, NULL, &value) ||
	    !der_take(&value, DER_SEQUENCE, NULL, &lists))
		return false;
	der_take(&lists, DER_NESTED(0), NULL, &permitted);
	der_take(&lists, DER_NESTED(1), NULL, &excluded);

	enum finding in = search(permitted, name, address), out = search(excluded, name, address);

	return lists.len == 0 && (in == INSIDE || in == NONE_OF_ITS_KIND) &&
	       (out == OUTSIDE || out == NONE_OF_ITS_KIND);
}

bool tls_constraints_allow(struct span extensions, const char *name, const struct ip *address)
{
	struct span list = {}, extension, id;

	der_take(&extensions, DER_SEQUENCE, NULL, &list);
	while (der_take(&list, DER_SEQUENCE, NULL, &extension))
		if (der_take(&extension, MBEDTLS_ASN1_OID, NULL, &id) &&
		    span_equal(id, span_text(MBEDTLS_OID_NAME_CONSTRAINTS)) &&
		    !allows(extension, name, address))
			return false;
	return true;
}
