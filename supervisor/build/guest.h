/*
 * A sandbox that runs guest/builder/, which is not trusted. A request is a line of JSON on its standard
 * input, and perhaps an upload's bytes. It says lines of JSON, each with one member:
 *
 *   {"output": N}, then N bytes of a command's    {"warning": TEXT}        any number of these; then
 *   {"answer": {...}}    {"layer": N}, then N bytes of erofs    {"problem": TEXT}       one of these
 */
#pragma once

#include "lib/msg/agent_msg.h"
#include "lib/text/json_bytes.h"
#include "supervisor/build/broker.h"
#include "supervisor/build/journal.h"

#define GUEST_LINE_MAX (256 * KIB)

struct guest {
	int stream, lease; /* -1 while there is none */
	struct journal *journal;
	struct buf in, out; /* frames */
	struct buf said;    /* its standard output */
	bool ended;
	char denied[DENIED_HOST_SIZE + 8]; /* the last host that the network refused it */
};

void guest_init(struct guest *g, struct journal *journal);
/* Ends the sandbox, if there is one. */
void guest_stop(struct guest *g);
/* Ends the last one, and gets a new one. */
int guest_start(struct guest *g, struct broker *broker, struct error *err);

/* Sends a request, and unless upload is NULL its bytes. A request that is NULL means no memory. */
int guest_send(struct guest *g, json_t *request, const struct upload *upload, struct error *err);
/* Waits for the answer, which the caller then owns. */
int guest_answer(struct guest *g, json_t **answer, struct error *err);
/* Waits for a layer, whose bytes are then to be read. There are none if nothing has changed. */
int guest_layer(struct guest *g, uint64_t *bytes, struct error *err);
/* Takes from 1 to max bytes, which last until the next call. */
int guest_read(struct guest *g, uint64_t max, struct span *bytes, struct error *err);
