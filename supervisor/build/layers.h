/*
 * Adds layers to a build's root, from the cache or from its sandbox. Keys are computed here, each from
 * all that came before, and a sandbox is told of a step only once the earlier layers are stored. So
 * whatever a step does to its sandbox can spoil only layers whose keys include that step.
 */
#pragma once

#include "supervisor/build/build.h"

/* A hash of the parts, whose reference it takes. NULL means no memory. */
int layer_key(json_t *parts, char key[DIGEST_SIZE], struct error *err);

/* Replaces the sandbox with a new one, which has no root mounted. */
int layers_new_guest(struct build *b, struct error *err);
/* Has the sandbox mount the root so far, unless it has it. It must have no other. */
int layers_mount(struct build *b, struct error *err);
/* Sends the request, and stores the layer that comes of it under the key. That is then the root. */
int layers_make(struct build *b, const char key[DIGEST_SIZE], json_t *request,
		const struct upload *upload, struct error *err);

/*
 * The whole of a step: finds its layer or makes it. Takes the request's reference, and NULL means no
 * memory. upload may be NULL.
 */
int layers_add(struct build *b, json_t *request, const struct upload *upload, struct error *err);
