/* Words of the command line that become part of a request. Each function exits after a mistake. */
#pragma once

#include <stdint.h>

#include "lib/text/json_bytes.h"

#define JSON_OPTION { "json", no_argument, NULL, 'j' }
#define QUIET_OPTION { "quiet", no_argument, NULL, 'q' }
#define TENANT_OPTION { "tenant", required_argument, NULL, 'T' }
#define MISSING_ID "give a sandbox's id, which `kiln create` prints and `kiln ls` lists"

struct route;

/* A sandbox's id, as short_id_expand() gives it. For after the last option. */
const char *argument_id(const char *text);

/* Likewise, for the name or id of something stored. */
const char *argument_name(const char *text);

/* Adds the value of --tenant to the query, unless that is NULL. */
void argument_tenant(struct route *route, const char *tenant);

/* A new string, or NULL if memory runs out. */
json_t *argument_text(const char *text);

/* Sets the member that NAME=VALUE gives. Returns 0, or -1 if memory runs out. */
int argument_pair(const char *option, const char *text, json_t *object);

/* Seconds, or a time with its unit, as milliseconds. */
uint64_t argument_ms(const char *option, const char *text, bool may_be_zero, uint64_t max_ms);
