/* The part of api.h for an endpoint that is a fleet: it takes each request on its journey. */
#pragma once

#include "cli/api/api.h"

/* Starts one, and goes as far as it can without the body. headers are whole lines. */
int api_fleet_begin(struct api *api, const char *method, const char *path, const char *headers,
		    struct error *err);
/* Shows it the body, or its first line, before any of that is put. */
int api_fleet_read(struct api *api, const json_t *body, struct error *err);
/* Keeps bytes of the body, for any further node. */
void api_fleet_keep(struct api *api, struct span bytes);
/* Takes the result of a step, and gives the one for the caller. The request may be at another node then. */
int api_fleet_after(struct api *api, int result, struct error *err);
void api_fleet_done(struct api *api);

/* What it needs of api.c. The first queues a head, on a new connection unless there is one. */
int api_put_head(struct api *api, const struct endpoint *to, const char *method, const char *path,
		 const char *headers, int wait_ms, struct error *err);
bool api_is_reusable(const struct api *api);
