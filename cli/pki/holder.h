/* The certificates of people and programs, as NAME.pem and NAME.key in the directory. */
#pragma once

#include "cli/pki/authority.h"

#define TENANT_HELP "1 to 64 letters, digits, spaces, dots, dashes or underscores"

struct holder_request {
	const char *name;
	const char *tenant;
	const char *role;
	uint32_t days;
	const char *csr; /* the path of the holder's own request; NULL to make a key here */
};

/*
 * Each says what it did. Where the directory has no key of the CA's, it writes NAME.csr for an
 * outside CA to sign. The caller holds the directory's lock.
 */
int holder_issue(const struct pki_dir *dir, const struct authority *ca,
		 const struct holder_request *wanted, struct error *err);
int holder_renew(const struct pki_dir *dir, const struct authority *ca, const char *name,
		 uint32_t days, bool new_key, struct error *err);
