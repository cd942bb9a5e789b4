/* Parsing a long JSON body on the worker, so that it delays only other long ones. */
#pragma once

#include "supervisor/gateway/problem.h"

#define QUICK_PARSE_BYTES (128 * 1024ULL)

struct slow_json;

/* With the object, borrowed; or with NULL and the problem. */
typedef void slow_json_fn(void *context, json_t *object, const struct problem *problem);

/* Takes what text holds, and calls done later. With NULL the caller should parse it, as it is short. */
struct slow_json *slow_json_start(struct buf *text, slow_json_fn *done, void *context);
/* done will not be called. It takes NULL too. */
void slow_json_abandon(struct slow_json *parsing);
