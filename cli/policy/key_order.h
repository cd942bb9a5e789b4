/* What the commands that mint a key share. */
#pragma once

#include "lib/text/json_bytes.h"

#define KEY_ORDER_OPTIONS \
	{ "ttl", required_argument, NULL, 't' }, { "name", required_argument, NULL, 'n' }
#define KEY_ORDER_HELP                                                                       \
	"  --ttl TIME      how long the key lasts, such as 15m; at most 30d (default: 1h)\n" \
	"  --name TEXT     what it is called in lists and the audit log\n"

/* Sets the member that the option gives, if it is one of those. Returns 0, or -1 if memory runs out. */
int key_order_option(json_t *body, int option);
/* Prints a new key's text, and its id and life on standard error. */
int key_order_show(const json_t *key, struct error *err);
