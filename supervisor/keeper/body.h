/* The JSON body of an operator's request: a flat object with known fields. */
#pragma once

#include "lib/text/json_bytes.h"

enum field_type {
	FIELD_TEXT,
	FIELD_INTEGER,
	FIELD_FLAG
};

struct field {
	const char *name; /* NULL ends a list */
	enum field_type type;
	bool required;
};

/*
 * Returns a new object whose members have the types given, and whose text holds no NUL; or NULL.
 * No bytes count as {}, and a null as a field left out.
 */
json_t *body_load(struct span bytes, const struct field *fields, struct error *err);
