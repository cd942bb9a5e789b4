/* Makes the programs of any root file system trust the node's egress CA. */
#pragma once

#include "lib/cursor.h"
#include "lib/error.h"

#define TRUST_VARIABLES_MAX 512

/* root is the directory that stands for "/". The certificate is PEM. Earlier ones stay in bundles. */
int trust_install(const char *root, struct span certificate, struct error *err);

/* Strings, NAME=value, for the clients that carry a bundle of their own. Empty until then. */
struct span trust_variables(void);
/* Takes up what those were before a boot. */
void trust_recall(struct span saved);
