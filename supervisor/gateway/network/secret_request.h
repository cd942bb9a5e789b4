/* Reading a request about stored secrets, in either API. No problem quotes a value. */
#pragma once

#include "lib/msg/secret_msg.h"
#include "supervisor/gateway/problem.h"

#define SECRET_LIST_DEFAULT 100

struct secret_form {
	struct secret_request request; /* its spans are of these buffers */
	struct buf hosts, metadata, value;
	bool with_placeholder; /* for E2B's answer */
};

struct secret_source {
	enum dialect dialect;
	enum secret_action action;
	struct span name, query; /* as the request line has them */
	struct span body;
	uint64_t now_ms; /* Unix time */
};

/* Returns 0, or a negative errno with the problem. Either way secret_form_done() follows. */
int secret_form_read(struct secret_form *form, const struct secret_source *source,
		     struct problem *problem);
/* Wipes the value. */
void secret_form_done(struct secret_form *form);
