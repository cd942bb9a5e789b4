/* Where a node is, and the files that prove who is who. */
#pragma once

#include "cli/api/dev_dir.h"
#include "lib/tls/pki.h"

#define ENDPOINT_HOST_SIZE 256
#define ENDPOINT_PATH_SIZE (PATH_MAX + NAME_MAX)
#define ENDPOINT_HELP                                                                                 \
	"\nKILN_URL names the node; without it, it is the dev node. You are the operator of your\n"   \
	"directory (see `kiln pki init`), unless KILN_CA, KILN_CERT and KILN_KEY name other files.\n" \
	"A minted key in KILN_API_KEY narrows that. --task T, or KILN_TASK, is for the audit log.\n"  \
	"--fleet FILE, or KILN_FLEET, names a fleet instead, and --node NAME one of its nodes.\n"     \
	"--profile NAME, or KILN_PROFILE, stands for those variables: see `kiln profile save`.\n"

struct fleet;
struct fleet_node;

struct endpoint {
	char url[ENDPOINT_HOST_SIZE + 32]; /* https://HOST:PORT */
	char host[ENDPOINT_HOST_SIZE];	   /* without brackets */
	char port[8];
	char ca[ENDPOINT_PATH_SIZE];
	char cert[ENDPOINT_PATH_SIZE];
	char key[ENDPOINT_PATH_SIZE];
	const char *via;	   /* unless NULL, the host to connect to, which passes TLS on */
	const struct fleet *fleet; /* unless NULL, each request goes to the node that it concerns */
	const struct fleet_node *picked; /* with that: where what is new is made, or NULL */
	const char *url_from;		 /* for messages; NULL means KILN_URL */
	bool from_dir;			 /* the three files are those of a pki_dir */
	char pin[FINGERPRINT_SIZE];	 /* the key that the node must have; empty for any */
	bool is_dev;			 /* the default dev node, since nothing names another */
	bool inward;			 /* inside a sandbox: plain HTTP, and no files */
	bool key_only;			 /* for enrolment: its certificate is not checked */
};

/* Sets url, host and port from https://HOST[:PORT][/]. Returns 0 or -EINVAL. */
int endpoint_parse_url(struct endpoint *endpoint, const char *url);
/* The same, or HOST[:PORT] or a bare IPv6 address, whose port is a node's unless it is given. */
int endpoint_parse_address(struct endpoint *endpoint, const char *address);
/* Whether the certificate is for its host. */
bool endpoint_named_in(const struct endpoint *endpoint, const struct pki_info *cert);

int endpoint_of_dev(struct endpoint *endpoint, const struct dev_dir *dir, struct error *err);
int endpoint_take_dev_role(struct endpoint *endpoint, const struct dev_dir *dir,
			   const struct dev_role *role, struct error *err);
/* Has endpoint_find() take that role, when it comes to the default dev node. */
void endpoint_pick_dev_role(const struct dev_role *role);
/*
 * Sets the files: from KILN_CA, KILN_CERT and KILN_KEY, or with none of them the operator's in a
 * pki_dir. dir is the --dir option, or NULL.
 */
int endpoint_find_files(struct endpoint *endpoint, const char *dir, struct error *err);
/* From the fleet file or else KILN_URL, and those files; or, with no variable and no dir, the default dev node. */
int endpoint_find(struct endpoint *endpoint, const char *dir, struct error *err);
