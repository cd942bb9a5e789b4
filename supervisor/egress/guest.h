/* The guest's stream: frames on its socket, and plain bytes in a side. Nothing in it is trusted. */
#pragma once

#include "lib/egress/relay_msg.h"
#include "supervisor/egress/loop.h"
#include "supervisor/egress/unframe.h"

struct guest {
	struct watch socket;
	struct side *side;
	struct unframer unframer;
	struct buf head;  /* goes out first */
	size_t data_left; /* then this much of side->out, which completes a frame */
	struct buf notes; /* then these whole frames */
	bool end_said;
	bool deaf; /* it takes no more, so that out is thrown away */
};

/* Takes fd, also when it fails. Returns 0 or a negative errno. */
int guest_init(struct guest *g, int fd, struct side *side, struct task *task);
void guest_done(struct guest *g);

/*
 * One read, of at most len bytes of data. Returns whether there was anything, or a negative errno if
 * the stream is garbage or has closed before its END.
 */
int guest_read(struct guest *g, size_t len);

/* Queues a frame other than DATA or END. It is dropped if the guest is far behind with those. */
void guest_say(struct guest *g, const struct relay_msg *m);
void guest_say_why(struct guest *g, enum relay_msg_type type, const struct error *why);
/*
 * One write, which starts a frame of at most len bytes of data if none is under way. Returns whether
 * anything went, and adds the new frame's data to *framed.
 */
bool guest_write(struct guest *g, size_t len, size_t *framed);
/* Whether all that was queued, and all of side->out, has been written. */
bool guest_has_all(const struct guest *g);
