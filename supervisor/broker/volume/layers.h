/* What a new layer is made of, and how much it may take. These ask nobody, and change nothing. */
#pragma once

#include "lib/msg/depot_msg.h"
#include "supervisor/broker/template/library.h"

/* Its pointers need to last only for the call. */
struct layer_order {
	const char *owner, *key;
	struct span note;
	uint64_t bytes;				/* that a stream adds; with 0, it shares a root */
	const struct template_plan *configured; /* the source, if that is no item */
	uint64_t stored_bytes;			/* by its build, so far */
	struct item item;			/* is filled in */
};

/* Makes the request for the depot. Its record lasts until the next stock_encode(). */
bool layer_request(const struct broker *b, struct layer_order *order, const struct stock *source,
		   struct depot_msg *m, struct refusal *obstacle);

/* A template that a build starts from. One of the first two is NULL. It lasts for this turn. */
struct layer_source {
	const struct template_plan *configured;
	const struct stock *version;
	const struct sandbox_spec *spec;
	const char *root_id;
	char key[DIGEST_SIZE]; /* of the layer that shares its root */
};

bool layer_source_find(const struct broker *b, const char *owner, const char *reference,
		       struct layer_source *out, struct refusal *obstacle);
