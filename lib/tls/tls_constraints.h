/* For this folder alone: name constraints (RFC 5280, section 4.2.1.10), which mbedtls ignores. */
#pragma once

#include "lib/ip.h"

/*
 * Whether a CA with these extensions (their DER sequence, or nothing) may vouch for the address, or
 * for the name if address has no family. False if its constraints cannot be read.
 */
bool tls_constraints_allow(struct span extensions, const char *name, const struct ip *address);
