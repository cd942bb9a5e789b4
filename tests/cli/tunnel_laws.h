/* What holds for any input of the tunnel's parsers. Each aborts if a law is broken. */
#pragma once

#include "cli/tunnel/judge.h"

#define LAWS_KEY "e2b_0123456789abcdef0123456789abcdef01234567"

/* Previews under sb.example, on loopback. */
extern const struct rules laws_rules;

/* Each is fed that many bytes at a time, and says whether the message would be passed on. */
bool laws_of_request(struct span bytes, size_t step);
bool laws_of_reply(struct span bytes, size_t step);
/* For the key's file, --listen and [LOCAL:]PORT. Returns how many of them took it. */
int laws_of_settings(struct span bytes);
