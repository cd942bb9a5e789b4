/* What is checked here before a node is asked to revoke something. ours is the caller's endpoint. */
#pragma once

#include "cli/api/endpoint.h"
#include "cli/pki/pki_dir.h"
#include "lib/text/json_bytes.h"

#define ROUTE_REVOCATIONS "/v1/node/revocations"

int revocation_check_serial(const struct endpoint *ours, const char *serial, struct error *err);
/* The path is for messages. */
int revocation_check_certificate(const struct endpoint *ours, const struct cert_file *cert,
				 const char *path, struct error *err);
/* Reads a CRL's file, and gives the caller the request's body. */
int revocation_of_list(const char *path, json_t **body, struct error *err);
