/* Giving a node its certificate, for `kiln enroll` and `kiln pki renew --node`. */
#pragma once

#include "cli/api/endpoint.h"
#include "cli/pki/authority.h"

#define DAYS_OPTION { "days", required_argument, NULL, 'y' }
#define NODE_CERT_OPTIONS                                      \
	DAYS_OPTION, { "name", required_argument, NULL, 'n' }, \
		{ "csr", required_argument, NULL, 'R' },       \
		{ "certificate", required_argument, NULL, 'C' }
#define NODE_CERT_HELP                                                                     \
	"  --name N            a further name or address for it; may be repeated\n"        \
	"  --csr FILE          only write the node's request, for an outside CA to sign\n" \
	"  --certificate FILE  install what that CA signed, followed by any intermediates\n"

struct node_cert_wishes {
	uint32_t days; /* 0 for the default */
	const char *names[PKI_HOSTS_MAX];
	size_t name_count;
	const char *csr;
	const char *certificate;
};

/* Takes the running command's option if it is one of NODE_CERT_OPTIONS. */
void node_cert_option(struct node_cert_wishes *wishes, int option);

/* What can be prepared, and can fail, before the node is asked. */
struct node_cert {
	const struct pki_dir *dir;
	const struct node_cert_wishes *wishes;
	struct authority ca;
	struct cert_file given; /* with --certificate */
};

#define NODE_CERT_INIT ((struct node_cert){ .ca = AUTHORITY_INIT, .given = CERT_FILE_INIT })
#define cleanup_node_cert __attribute__((cleanup(node_cert_done)))

int node_cert_prepare(struct node_cert *job, const struct pki_dir *dir,
		      const struct node_cert_wishes *wishes, const struct endpoint *endpoint,
		      struct error *err);
void node_cert_done(struct node_cert *job);

/*
 * Certifies the key with that fingerprint, installs the result, and proves it on a new connection
 * that is checked in full. With --csr it only writes the request. It says what it did.
 */
int node_cert_enroll(const struct node_cert *job, const struct endpoint *endpoint,
		     const char *fingerprint, struct error *err);
/* The same for the node at KILN_URL, whose present certificate is good, keeping its names. */
int node_cert_renew(const struct pki_dir *dir, const struct node_cert_wishes *wishes,
		    struct error *err);

/* Where the directory keeps the certificate of the node at that address. */
struct path node_cert_path(const struct pki_dir *dir, const struct endpoint *endpoint);
