/* The parameters of a request's query. Each returns a negative errno with the problem, or as it says. */
#pragma once

#include "supervisor/gateway/conn/http.h"
#include "supervisor/gateway/problem.h"

/* Returns 1 with the decoded value, or 0 with an empty string if it is absent. It may not repeat. */
int query_text(struct span query, const char *name, char *out, size_t size,
	       struct problem *problem);
/* Each returns 1, or 0 with *out left alone if it is absent. */
int query_number(struct span query, const char *name, uint64_t min, uint64_t max, uint64_t *out,
		 struct problem *problem);
int query_flag(struct span query, const char *name, bool *out, struct problem *problem);
/* Refuses a parameter that is not among the names, which end with NULL. Returns 0. */
int query_check(struct span query, const char *const *names, struct problem *problem);

/* A parameter that comes as a header. Returns 0, with *out left alone if it is absent. */
int header_number(const struct http_request *request, const char *name, uint64_t max, uint64_t *out,
		  struct problem *problem);
