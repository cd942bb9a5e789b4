/* The nodes of a fleet, for a command that goes to each in turn and tells how each fared. */
#pragma once

#include "cli/api/api.h"
#include "cli/api/route.h"
#include "cli/fleet/fleet.h"
#include "cli/pki/pki_dir.h"

#define CREW_HELP \
	PKI_DIR_HELP FLEET_HELP "KILN_CA, KILN_CERT and KILN_KEY replace your directory's files.\n"

struct member {
	const char *name;
	const struct fleet_node *node;
	struct endpoint endpoint;
	struct api api;
	json_t *status;		    /* its /v1/node, or NULL */
	json_t *changes, *problems; /* arrays of strings */
	bool lost;		    /* it has not answered, and is asked no more */
	bool quiet;
};

struct crew {
	const struct fleet *fleet;
	size_t count;
	struct member *at; /* in the file's order */
	bool is_operator;  /* the caller, by its own certificate */
};

#define cleanup_crew __attribute__((cleanup(crew_done)))
#define crew_for_each(m, crew) \
	for (struct member *m = (crew)->at; m && m < (crew)->at + (crew)->count; m++)

/* It starts as all zeros, and nothing is asked yet. dir is the --dir option. Quiet, it prints nothing. */
int crew_open(struct crew *crew, const char *dir, bool quiet, struct error *err);
void crew_done(struct crew *crew);
/* NULL if the fleet has no such node. */
struct member *crew_member(const struct crew *crew, const char *name);
/* Has each one greeted. */
void crew_greet(struct crew *crew);

/* Fetches its status. If that fails, or it is not the node that the file means, it is lost and missed. */
bool member_greet(struct member *m);
/* As api_change(), but the body may be NULL. */
int member_ask(struct member *m, const char *method, const char *path, json_t *taken,
	       struct error *err);
/* Sets *all to the array called key, from every page. */
int member_list(struct member *m, const struct route *route, const char *key, json_t **all,
		struct error *err);
/* For a request that was made on m->api itself. Returns the code. */
int member_heard(struct member *m, int code);
/* The word of its /v1/health, or "silent". It lasts until the next request. */
const char *member_health(struct member *m);

/* Each notes and prints a line: what has been done on it, and what has not. The second returns false. */
void member_changed(struct member *m, const char *format, ...)
	__attribute__((format(printf, 2, 3)));
bool member_missed(struct member *m, const char *format, ...) __attribute__((format(printf, 2, 3)));

/* Names the nodes that were missed, and then the cure; or prints all as JSON. Returns the exit status. */
int crew_report(const struct crew *crew, bool as_json, const char *cure);

/* The path with ?tenant=, unless that is NULL or empty. */
struct route route_for_tenant(struct route route, const char *tenant);
