/* Reading a request that brings a recipe, in either API. No I/O, and no problem quotes a password. */
#pragma once

#include "supervisor/gateway/template/template_request.h"

struct build_form {
	struct buf recipe; /* its text, checked */
	char digest[DIGEST_SIZE];
};

/*
 * /v1's also says what to build, which goes in target. Returns 0, or a negative errno with the
 * problem. Either way build_form_done() follows.
 */
int build_form_read(struct build_form *form, struct template_form *target, enum dialect dialect,
		    struct span body, struct problem *problem);
/* Wipes the recipe. */
void build_form_done(struct build_form *form);
