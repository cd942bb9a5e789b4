/*
 * Turns a request for processes into frames for the agent: those of E2B's process.Process, and the
 * short ones of /v1. No I/O, and the client is not trusted.
 */
#pragma once

#include "lib/sandbox.h"
#include "supervisor/gateway/run/process_field.h"

/* Of a body, or of one message of a stream. */
#define PROCESS_BODY_MAX (16 * MIB)
#define PROCESS_MESSAGE_MAX (4 * MIB)

enum process_method {
	METHOD_START,
	METHOD_CONNECT,
	METHOD_LIST,
	METHOD_SEND_INPUT,
	METHOD_CLOSE_STDIN,
	METHOD_UPDATE,
	METHOD_SEND_SIGNAL,
	METHOD_STREAM_INPUT, /* takes one message at a time */
	METHOD_V1_INPUT,
	METHOD_V1_SIGNAL,
	PROCESS_METHODS
};

struct process_request {
	/* The caller's. */
	enum process_method method;
	uint32_t pid;	     /* for /v1 */
	uint64_t timeout_ms; /* for METHOD_START */
	/* Filled in. */
	enum sandbox_action action;
	char detail[USE_DETAIL_SIZE];
	bool selected; /* a process has been named */
};

/* Each appends frames, and returns 0 or a negative errno with the problem. */
int process_request_parse(struct process_request *r, json_t *body, struct buf *frames,
			  struct problem *problem);
/* For METHOD_STREAM_INPUT: drops the whole messages from the start of text. */
int process_request_feed(struct process_request *r, struct buf *text, bool last, struct buf *frames,
			 struct problem *problem);
