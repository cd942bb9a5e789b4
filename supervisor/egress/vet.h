/* Whether a request may go to the server. No message quotes anything of it but its method. */
#pragma once

#include "supervisor/egress/filter.h"
#include "supervisor/egress/head.h"

/* Also takes out an offer to upgrade to what would carry requests that nobody judges. */
bool vet_request(const struct passage *passage, struct head *request, struct error *why);

/* Refuses a header that could have the server see another method or path than the rules did. */
bool vet_overrides(const struct head *request, bool rules_have_methods, bool rules_have_requests,
		   struct error *why);

/* Whether the server could take it for a TRACE, and send its headers back. */
bool vet_may_trace(const struct head *request);

/* Takes out those that a server could mistake for a header that was judged or filled. */
void vet_trailers(const struct passage *passage, struct head *trailers);
