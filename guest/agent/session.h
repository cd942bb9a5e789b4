/* One connection from the host, and the requests on it, which run one after another. */
#pragma once

#include <poll.h>

#include "guest/agent/file/collect.h"
#include "guest/agent/file/upload.h"
#include "guest/agent/process/attachment.h"

struct session {
	int fd;
	struct buf in;
	struct buf out;
	enum {
		SESSION_IDLE,
		SESSION_RUNNING,
		SESSION_COLLECTING,
		SESSION_LISTING,
		SESSION_STARTING, /* these two wait for services */
		SESSION_THAWING,
		SESSION_FAILED
	} state;
	enum {
		FRAMES_REQUESTS,
		FRAMES_INPUT,  /* of a run's command, up to its END */
		FRAMES_CONTROL /* of a process, to the connection's end */
	} expected;
	bool frozen;	 /* it has frozen the guest, and no other may be advanced */
	bool blocked;	 /* the first frame of in has to wait */
	uint64_t listed; /* the number of the last process that was */

	struct context *defaults;
	struct context own; /* and so is its charter */
	bool has_own;
	bool has_mounted;

	struct upload upload;
	struct attachment attachment;
	struct collector collector;
};

/* Takes fd, which must not block. SETUP fills defaults, which all sessions share. */
struct session *session_new(int fd, struct context *defaults);
void session_free(struct session *s);

/* Says what to wait for. Nothing is read while there is no room for what would follow from it. */
void session_poll(const struct session *s, struct pollfd *poll);
/*
 * Does what the events and the state of its process allow, so it is called after processes_advance()
 * whether or not there are any. A negative errno means that the session is over.
 */
int session_advance(struct session *s, const struct pollfd *poll);
