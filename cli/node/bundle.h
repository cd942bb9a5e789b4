/* The text of a support bundle. What goes in is a node's, and is not trusted. */
#pragma once

#include <stdio.h>

#include "lib/cursor.h"

/*
 * Writes a heading, and the text's lines indented, so that none can pass for a heading. They are made
 * harmless, and any private key in PEM form is left out.
 */
void bundle_section(FILE *out, const char *title, struct span text);
/* The same for the node's configuration, without its webhook's secret or path. */
void bundle_config(FILE *out, struct span text);
