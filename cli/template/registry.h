/* How a node is to reach a registry, and the user's login there. No message quotes a password. */
#pragma once

#include "lib/text/json_bytes.h"

#define PASSWORD_VARIABLE "KILN_REGISTRY_PASSWORD"

struct registry_options {
	const char *username, *ca_path; /* or NULL */
	bool password_on_stdin, plain_http;
};

/* Sets the members of a recipe's "from" for that image. */
int registry_describe(const char *image, const struct registry_options *options, json_t *from,
		      struct error *err);

/* The registry of a reference, as Docker reads one. */
struct span registry_host(const char *image);

/*
 * Sets "username" and "password" from the text of Docker's config.json. Returns 1; 0 if it has no
 * login for the host; -ENOKEY if that is kept elsewhere; or another error.
 */
int registry_find_login(struct span config, struct span host, json_t *from, struct error *err);
