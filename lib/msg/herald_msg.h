/*
 * A herald follows the audit log for one server that the configuration names. Core starts it as
 * "kiln-sts syslog" or "kiln-sts webhook", as that program has all that it takes to reach one, and
 * starts it again when its order changes.
 */
#pragma once

#include "lib/aws/endpoint.h"
#include "lib/msg/plan.h"
#include "lib/msg/wire.h"

#define HERALD_CA_MAX (32 * KIB)
#define HERALD_PATH_SIZE 1024
#define HERALD_KEY_MIN 24
#define HERALD_KEY_MAX 64
#define HERALD_ORDER_MAX (HERALD_CA_MAX + 4 * KIB)

/* The audit log, in its working directory. */
#define HERALD_LOG_DIR "audit"

/* After SERVICE_FD_CORE, which it does not use. */
enum herald_fd {
	HERALD_FD_ORDER = 4, /* sealed */
	HERALD_FD_ROOTS,
	HERALD_FD_BOOKMARK, /* its own file, which may be empty */
};

struct herald_order {
	char node[NODE_NAME_SIZE];
	struct aws_endpoint server;
	struct span ca; /* PEM; with none, the public CAs count */
	/* A webhook's. */
	char path[HERALD_PATH_SIZE];
	struct span key;
};

wire_fn herald_order_fields;
