/* For this folder alone: walks the DER that mbedtls leaves unread. */
#pragma once

#include <mbedtls/asn1.h>

#include "lib/cursor.h"

#define DER_SEQUENCE (MBEDTLS_ASN1_CONSTRUCTED | MBEDTLS_ASN1_SEQUENCE)
/* [0], and so on, around other elements. */
#define DER_NESTED(number) (MBEDTLS_ASN1_CONSTRUCTED | MBEDTLS_ASN1_CONTEXT_SPECIFIC | (number))

static inline struct span der_span(const mbedtls_asn1_buf *der)
{
	return span_of(der->p, der->len);
}

/* Moves rest past its first element, which must have that tag. whole may be NULL. */
static inline bool der_take(struct span *rest, int tag, struct span *whole, struct span *contents)
{
	unsigned char *at = (unsigned char *)rest->data;
	size_t len;

	if (rest->len == 0 || mbedtls_asn1_get_tag(&at, at + rest->len, &len, tag) != 0)
		return false;

	struct span taken = span_of(rest->data, at + len - rest->data);

	*rest = span_of(at + len, rest->len - taken.len);
	*contents = span_of(at, len);
	if (whole)
		*whole = taken;
	return true;
}
