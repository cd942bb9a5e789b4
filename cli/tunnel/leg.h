/*
 * One TCP connection, to a client or to the node, with or without TLS. It reads ahead by a bounded
 * amount. Its task calls leg_move() until nothing moves, and then leg_watch().
 */
#pragma once

#include "cli/tunnel/task.h"
#include "lib/list.h"
#include "lib/tls/tls.h"

struct leg {
	uv_poll_t poll;
	struct task *task;
	int fd, events;
	struct tls *tls; /* or NULL */
	struct buf in;	 /* the task drops what it has dealt with */
	struct buf out;
	bool readable, writable;
	bool shaking;		  /* hands */
	bool hung_up;		  /* the peer sends no more, though some may be left to read */
	bool ended;		  /* nothing more will be added to in */
	bool finishing, finished; /* our own end: asked for, and handed to TLS or the socket */
	int error;		  /* the first. Nothing is sent after it, but reading goes on */
	struct error why;
	uint64_t read_ms, sent_ms; /* the last progress each way */
	/* The pool's. */
	struct list node;
	struct lane *lane;
	uint32_t generation;
	bool reused;
};

/* Takes the socket, which must not block, also on failure. host is as for tls_new(). */
int leg_new(int fd, struct tls_config *config, const char *host, struct task *task,
	    struct leg **out, struct error *err);
/* Both cope with NULL, and leave it. A reset overtakes what the peer has yet to read. */
void leg_close(struct leg **leg);
void leg_reset(struct leg **leg);

/* Queues bytes. The caller adds no more while the leg is congested. */
void leg_put(struct leg *leg, struct span bytes);
/* Half-closes, after what is queued. */
void leg_finish(struct leg *leg);
size_t leg_unsent(const struct leg *leg);
bool leg_congested(const struct leg *leg);
bool leg_full(const struct leg *leg);
/* Whether it has ended by an error or, for the node, with no notice. */
bool leg_cut(const struct leg *leg);

/* These two cope with NULL. The first sends and receives, and says whether anything changed. */
bool leg_move(struct leg *leg);
void leg_watch(struct leg *leg);
/* Frees the buffers that are empty. */
void leg_trim(struct leg *leg);
