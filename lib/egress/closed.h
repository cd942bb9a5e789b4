/* The addresses that are not the public internet. Only a ceiling that names their range opens them. */
#pragma once

#include "lib/ip.h"

struct closed_range {
	struct ip range;  /* a rule opens the address only if it is within this */
	const char *what; /* such as "a private address" */
};

/* The IPv4 address that a NAT64 gateway would lead to, for one in 64:ff9b::/96. Any other is kept. */
struct ip ip_untranslated(const struct ip *ip);

/* Finds the narrowest that holds all of ip, which is unmapped. Returns false if there is none. */
bool closed_range_of(const struct ip *ip, struct closed_range *closed);
