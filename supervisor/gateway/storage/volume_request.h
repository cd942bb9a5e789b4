/* Reading requests about volumes. No I/O. Each returns 0, or a negative errno with the problem. */
#pragma once

#include "lib/msg/agent_volume_msg.h"
#include "lib/msg/storage_msg.h"
#include "supervisor/gateway/conn/http.h"

/* A create's body: the name, and in /v1 the size. */
int volume_create_read(json_t *body, enum dialect dialect, struct storage_request *request,
		       struct problem *problem);

/* A push's query: the generation and the size. */
int volume_push_read(struct span query, struct storage_request *request, struct problem *problem);

/* One of E2B's /volumecontent, whose type the question has. body is NULL for a file's bytes. */
int volume_content_read(struct span query, json_t *body, struct volume_msg *question,
			struct problem *problem);

/* Refuses a body that is packed, or only a part, which would be stored as it came. */
int volume_body_check(const struct http_request *request, struct problem *problem);

/*
 * Takes ".", ".." and spare slashes out of an absolute path, by its spelling alone. Returns false if it
 * had a "..".
 */
bool path_tidy(char *path);
