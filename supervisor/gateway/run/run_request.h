/* Turns the JSON of a run or an exec into frames for the agent. No I/O; the client is not trusted. */
#pragma once

#include "lib/msg/agent_process_msg.h"
#include "lib/msg/broker_msg.h"
#include "supervisor/gateway/problem.h"

#define RUN_BODY_MAX (64 * MIB)
#define RUN_STDIN_LINE_MAX (1 * MIB)
#define RUN_TIMEOUT_DEFAULT_MS 60000
#define RUN_TIMEOUT_MAX_MS (24ULL * 60 * 60 * 1000)
#define RUN_OUTPUT_DEFAULT (1 * MIB)
#define RUN_OUTPUT_MAX (16 * MIB)
/* Enough for the frames of any body within the limits. */
#define RUN_FRAMES_MAX (RUN_BODY_MAX + 4 * MIB)

enum run_kind {
	RUN_ONCE,   /* POST /v1/run */
	RUN_EXEC,   /* in a long-lived sandbox, as is the next */
	RUN_ATTACH, /* to a command that is already there */
};

struct run_request {
	enum run_kind kind;		  /* the caller's to set; the rest is filled in */
	char template[TEMPLATE_REF_SIZE]; /* empty for the default */
	char command[sizeof(((struct broker_msg *)0)->run.command)]; /* for the record */
	uint64_t timeout_ms;					     /* 0 for none */
	uint64_t max_output_bytes;
	bool max_output_given;
	bool base64; /* the encoding of the output */
	bool collects;
	bool background, terminal;
	struct volume_mounts mounts;
	size_t exec_end;   /* how many bytes of the frames there are up to the end of EXEC */
	struct buf wish;   /* as in wish_request.h; the caller's to wipe, after a failure too */
	struct buf deed;   /* as in deeds.h; the caller's to free */
	struct buf policy; /* compiled; likewise the caller's to free */
};

/*
 * Each appends frames, and returns 0 or a negative errno with the problem. Neither ends standard
 * input. After a failure the request and the frames mean nothing.
 */
int run_request_parse(struct span text, struct run_request *request, struct buf *frames,
		      struct problem *problem);
/* Puts the strings, NAME=value, ahead of the run's own variables. No frame may have left yet. */
int run_request_add_variables(struct run_request *request, struct span variables,
			      struct buf *frames, struct problem *problem);
/* Puts the broker's mounts ahead of all frames, of which none may have left yet. */
int run_request_add_mounts(struct run_request *request, const struct volume_mounts *mounts,
			   struct buf *frames, struct problem *problem);
/* A later line of a streaming request. */
int run_request_parse_line(struct span line, const struct run_request *request, struct buf *frames,
			   struct problem *problem);
/* What such a line of an exec holds, and so does a request for a process's input. */
int run_request_parse_control(json_t *root, struct buf *frames, struct problem *problem);
/* The whole of RUN_ATTACH, which has no body. */
int run_request_parse_attach(struct span query, uint32_t pid, struct run_request *request,
			     struct buf *frames, struct problem *problem);
