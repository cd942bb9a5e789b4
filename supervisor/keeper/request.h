/*
 * One stream of lib/msg/admin.h, from its first byte to the end of its reply. Nothing here blocks.
 */
#pragma once

#include "lib/msg/admin.h"
#include "lib/text/json_bytes.h"
#include "supervisor/keeper/setup.h"

/* For each of: sending the request, core's answer, and taking the reply. */
#define REQUEST_STEP_MS 60000

enum request_state {
	REQUEST_FREE,
	REQUEST_READING,
	REQUEST_QUEUED, /* for its turn to ask core */
	REQUEST_ASKING,
	REQUEST_HELD, /* its reply waits until core has passed on the trust that it changed */
	REQUEST_WRITING,
};

struct request {
	enum request_state state;
	int fd;
	enum admin_action action;
	struct peer peer;
	struct buf bytes; /* the request, and then the reply */
	uint64_t deadline_ms;
	/* Of ADMIN_CONFIG_APPLY. */
	struct setup *setup;
	uint32_t revert_after_s;
	bool dry_run;
};

/* Takes the descriptor. */
void request_init(struct request *r, int fd, enum admin_action action, const struct peer *peer);
void request_done(struct request *r);

/* Reads what has come. Returns whether the request is whole; it may also end or refuse it. */
bool request_read(struct request *r);
/* Writes what it can, and ends the request after the last byte. */
void request_write(struct request *r);

/* Takes the reference, which is NULL if memory ran out. */
void request_answer(struct request *r, json_t *object);
void request_refuse(struct request *r, enum admin_outcome outcome, const char *format, ...)
	__attribute__((format(printf, 3, 4)));
/* Says on the console what the request's sender has done. */
void request_log(const struct request *r, const char *format, ...)
	__attribute__((format(printf, 2, 3)));
