/* What must hold for any create or list, shared by the property tests and the fuzzer. Each aborts if not. */
#pragma once

#include "supervisor/gateway/sandbox/life_request.h"
#include "supervisor/gateway/sandbox/list_query.h"

/* What is accepted can be sent to the broker, and its metadata is shown as it was given. */
void check_create(enum create_api api, struct span text);
/* What is accepted can be sent to the broker, and its place is written as it was read. */
void check_list_query(enum list_api api, struct span query);
/* A time that is read is read the same once json_time() has written it. */
void check_time(struct span text);
