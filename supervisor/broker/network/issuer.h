/* The short-lived CA, under the node's egress CA, with which an egress makes its certificates. */
#pragma once

#include <time.h>

#include "lib/cursor.h"
#include "lib/error.h"

/*
 * Both are PEM, and last until the next call. It is made when it is first asked for, and anew once it
 * is a day old, which reads a file. It stays valid for six days more.
 */
int issuer_get(struct span *cert, struct span *key, struct error *err);
/* The same, with the egress CA in that directory. */
int issuer_get_at(const char *dir, time_t now, struct span *cert, struct span *key,
		  struct error *err);
