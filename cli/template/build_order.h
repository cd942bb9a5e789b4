/* What `kiln template import`, `build` and `add` share: their options, and the build's course. */
#pragma once

#include "cli/api/api.h"
#include "cli/template/dockerfile.h"
#include "cli/template/registry.h"
#include "cli/template/template_option.h"

#define BUILD_OPTIONS                                          \
	SIZE_OPTIONS, { "tag", required_argument, NULL, 't' }, \
		{ "dry-run", no_argument, NULL, 'Y' }, QUIET_OPTION, JSON_OPTION
/* For those that start from an image. */
#define IMAGE_OPTIONS                                                                              \
	SHARED_OPTION, { "start", required_argument, NULL, 's' },                                  \
		{ "ready", required_argument, NULL, 'r' }, { "no-cache", no_argument, NULL, 'N' }, \
		{ "username", required_argument, NULL, 'u' },                                      \
		{ "password", optional_argument, NULL, 'X' },                                      \
		{ "password-stdin", no_argument, NULL, 'P' },                                      \
		{ "ca", required_argument, NULL, 'A' }, { "plain-http", no_argument, NULL, 'H' }
#define BUILD_HELP                                                                                 \
	"  --tag TAG               a tag in place of default; may be repeated\n"                   \
	"  --cpus N, --memory M, --disk D\n"                                                       \
	"                          of each sandbox, such as 4, 8G and 20G\n"                       \
	"  --warm N                how many slots are kept ready\n"                                \
	"  --dry-run               check the files, and print the request instead of sending it\n" \
	"  -q, --quiet             show neither the log nor progress\n"                            \
	"  --json                  print all that the node says of the build\n"
#define IMAGE_HELP                                                                               \
	"  --start COMMAND         shell text that is already running in each sandbox\n"         \
	"  --ready COMMAND         shell text that succeeds once that is ready\n"                \
	"  --no-cache              take nothing from the node's cache of steps\n"                \
	"  --shared                for all tenants; this needs an operator\n"                    \
	"  -u, --username U        at the registry (default: from Docker's config.json). The\n"  \
	"                          password is $" PASSWORD_VARIABLE ", or else standard input\n" \
	"  --password-stdin        read standard input, though that variable is set\n"           \
	"  --ca FILE               the CA of the registry's certificate\n"                       \
	"  --plain-http            reach the registry without TLS\n"

struct build_order {
	struct endpoint endpoint;
	struct api api;
	struct reference target;
	json_t *request;   /* for POST /v1/builds */
	json_t *from;	   /* borrowed from that */
	json_t *arguments; /* of --build-arg */
	struct registry_options registry;
	/* The values of -f, --reference and --from, or NULL. */
	const char *file, *reference, *from_dir;
	bool pull, no_start, dry_run, quiet, as_json;
};

#define cleanup_build_order __attribute__((cleanup(build_order_done)))

/* Reads the options and the first operand, and exits after a mistake. It must not move later. */
int build_order_read(struct build_order *order, int argc, char **argv, struct error *err);
void build_order_done(struct build_order *order);

/* For an upload, which in a dry run has no node. */
static inline struct api *build_order_api(struct build_order *order)
{
	return order->dry_run ? NULL : &order->api;
}

/* Has it built, and reports the outcome. file is NULL without a Dockerfile. Returns the exit status. */
int build_order_run(struct build_order *order, const struct dockerfile *file, struct error *err);
