/* Checks copies of an audit log: a node's own files, `kiln audit --json`, or a syslog collector's. */
#pragma once

#include "lib/audit/chain.h"

/*
 * Adds their lines to the chain, taking the files in the order of their first records. "-" is standard
 * input, and comes last. Whatever stands before a record on its line is passed over.
 */
int audit_files_check(struct audit_chain *chain, const char *const *paths, size_t count,
		      struct error *err);
