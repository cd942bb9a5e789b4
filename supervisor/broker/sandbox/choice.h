/* Which template a request means, and whether that can still serve it. */
#pragma once

#include "supervisor/broker/sandbox/request.h"

enum search {
	SEARCH_FOUND,
	SEARCH_REFUSED,
	SEARCH_OVER /* the request has been seen to: it is asked again later, or names a checkpoint */
};

/*
 * For a welcome peer's run or create. The configuration's templates come first, then the tenant's own
 * and its checkpoints, then shared ones.
 */
enum search choice_search(struct broker *b, const struct broker_msg *m, struct request *request,
			  struct refusal *obstacle);
/* For one that has been held: its template may have gone meanwhile, and a helper has none yet. */
bool choice_confirm(struct broker *b, struct request *held, struct refusal *obstacle);

/* The rest are for one that has its template. */

/* Its name, state and size. */
struct template_status choice_template(const struct broker *b, const struct request *request);
/* It may have failed or gone since the request was queued, and another have taken the index. */
bool choice_stands(const struct broker *b, const struct request *request, struct refusal *obstacle);
/* For one that has a post: whether that has neither failed nor been dismissed. */
bool choice_post_works(const struct request *request, struct refusal *obstacle);
