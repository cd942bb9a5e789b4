/* HAProxy's configuration for a fleet. */
#pragma once

#include <stdio.h>

#include "cli/fleet/fleet_file.h"

/* As on HAProxy's machine. */
struct haproxy_wishes {
	const char *listen;  /* an IP address, or NULL for all */
	const char *ca;	     /* the file with the nodes' CA */
	const char *monitor; /* the one with a monitor's certificate and its key */
	const char *user;    /* the account that it changes to, or NULL */
};

/* Writes nothing if a wish cannot be put into the file. The caller checks out for errors. */
int haproxy_write(FILE *out, const struct fleet *fleet, const struct haproxy_wishes *wishes,
		  struct error *err);
