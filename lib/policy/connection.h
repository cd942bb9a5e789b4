/* What a DEED_CONNECT asks for. */
#pragma once

#include "lib/policy/judge.h"

struct deed_connection {
	struct target target;
	const char *method, *path; /* borrowed; NULL unless it is for a request */
};

/* Returns false, with the target's host empty, if that is neither a name nor an address. */
bool deed_connection(const struct deed *deed, struct deed_connection *out);
