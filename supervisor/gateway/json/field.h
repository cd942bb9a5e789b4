/* The fields of a client's JSON. Those with a problem return 0, or a negative errno with it. */
#pragma once

#include "supervisor/gateway/problem.h"

/* The members or parameters that are allowed, for json_check_members() and query_check(). */
#define NAMES(...) ((const char *const[]){ __VA_ARGS__, NULL })

/* NULL if the member is absent or null. */
json_t *field_of(const json_t *object, const char *name);
/* NULL unless the value is a string that C can hold. */
const char *field_string(const json_t *value);
bool field_is(const json_t *value, const char *word);

/* The text, which may be NULL, must not be empty. */
int field_copy(const char *text, const char *label, char *out, size_t size,
	       struct problem *problem);
/* The same for a member. Leaves an empty string if that is absent. */
int field_name(const json_t *root, const char *field, char *out, size_t size,
	       struct problem *problem);
/* Each leaves *out alone if there is no value. */
int field_number(const json_t *value, const char *label, uint64_t min, uint64_t max, uint64_t *out,
		 struct problem *problem);
int field_flag(const json_t *root, const char *field, bool *out, struct problem *problem);
/* Appends NAME=value strings, from an object or NULL. */
int field_env(json_t *env, const char *label, struct buf *strings, struct problem *problem);

/* For the result of a put: into a buffer with room enough, or one of AGENT_STRINGS_MAX. */
int field_check_room(int r, struct problem *problem);
int field_check_strings(int r, const char *field, struct problem *problem);
