/* The key that a caller shows to borrow the tunnel's certificate. */
#pragma once

#include "lib/cursor.h"
#include "lib/error.h"

#define API_KEY_HEADER "X-API-Key"
#define API_KEY_PREFIX "e2b_"
#define API_KEY_DIGITS 40
#define API_KEY_LEN (sizeof(API_KEY_PREFIX) - 1 + API_KEY_DIGITS)

struct api_key {
	char text[API_KEY_LEN + 1]; /* in lower case */
};

int api_key_random(struct api_key *key, struct error *err);
/*
 * The one key in a text that may also have blank lines and # comments. The message names the line
 * and quotes none of it.
 */
int api_key_parse(struct span text, struct api_key *key, struct error *err);
/* In any letter case. Its time does not depend on the key. */
bool api_key_matches(const struct api_key *key, const char *shown);
