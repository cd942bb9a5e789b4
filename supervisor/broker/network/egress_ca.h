/* The CA that the node's guests trust: one file, made once. These block. */
#pragma once

#include "lib/tls/pki.h"

#define EGRESS_CA_FILE "egress-ca"

/* -ENOENT if there is none, and -EBADMSG if it is damaged or of another format. */
int egress_ca_load(const char *dir, struct pki_pair *ca, struct error *err);
/* As that, but makes it if there is none. A damaged one is left as it is. */
int egress_ca_ensure(const char *dir, struct pki_pair *ca, struct error *err);

/* Returns 0 or -EBADMSG. */
int egress_ca_decode(struct span file, struct pki_pair *ca);
