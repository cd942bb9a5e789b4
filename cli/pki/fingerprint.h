/* The fingerprint of a node's key, as people copy it and as a console shows it. No I/O. */
#pragma once

#include "lib/node.h"

#define CONSOLE_LOG_MAX (64 * MIB)

/* Takes any letter case, colons and spaces, with or without "SHA256:". Gives the node's spelling. */
int fingerprint_parse(const char *text, char fingerprint[FINGERPRINT_SIZE], struct error *err);

/*
 * From a saved console log: plain text, or JSON whose strings hold it. -ENODATA if it names no key,
 * and -EEXIST if it names several.
 */
int fingerprint_from_console(struct span log, char fingerprint[FINGERPRINT_SIZE],
			     struct error *err);
