/* What holds for any request's network, for the property test and the fuzzer. */
#pragma once

#include "supervisor/gateway/network/wish_request.h"

enum wish_form {
	FORM_V1,
	FORM_E2B,
	FORM_V1_CHANGE,
	FORM_E2B_CHANGE,
	FORMS
};

/* With the reader for that form. Text that is no JSON object is refused. */
int read_wish(enum wish_form form, struct span text, struct buf *wish, uint32_t *parts,
	      struct problem *problem);
/* Aborts unless it is refused in words, or makes a sound wish. Returns whether it does. */
bool check_wish(enum wish_form form, struct span text);
