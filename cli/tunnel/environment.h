/* The variables that lead the E2B SDKs to the tunnel, and to nowhere else. */
#pragma once

#include "lib/error.h"

struct environment {
	const char *url;	 /* with no path */
	const char *host;	 /* the URL's, without brackets */
	const char *domain;	 /* of <port>-<id>.<domain> */
	const char *domain_port; /* ":PORT", or empty */
	const char *key;	 /* NULL to leave it to the user */
};

/* Sets them in this process, for a child. */
int environment_set(const struct environment *env, struct error *err);
/* Prints them for a POSIX shell. */
int environment_print(const struct environment *env, struct error *err);
