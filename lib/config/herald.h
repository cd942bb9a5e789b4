/* The `audit` and `approvals` sections of a node's configuration: who is told what the log records. */
#pragma once

#include "lib/config/value.h"
#include "lib/msg/herald_msg.h"

#define WEBHOOK_SECRET_PREFIX "whsec_"
#define WEBHOOK_SECRET_SIZE 96

struct herald_config {
	bool wanted;
	struct aws_endpoint server;
	char ca[HERALD_CA_MAX]; /* as written; lib/config/check.h reads the certificates */
	uint32_t ca_line;
	/* A webhook's. */
	char path[HERALD_PATH_SIZE];
	char secret[WEBHOOK_SECRET_SIZE]; /* base64, without the prefix */
};

/* Each notes every mistake, and never quotes a secret or a URL. config starts as all zeros. */
void syslog_config_read(const struct config_value *audit, struct herald_config *config);
void webhook_config_read(const struct config_value *approvals, struct herald_config *config);

/* Appends a struct herald_order, or nothing if it is not wanted. Returns 0 or a negative errno. */
int herald_config_encode(const struct herald_config *config, const char *node, struct buf *out);
