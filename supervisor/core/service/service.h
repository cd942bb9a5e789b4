/* A jailed program that is kept running: started again when it ends, ever more slowly. */
#pragma once

#include "lib/msg/channel.h"
#include "lib/msg/core_msg.h"
#include "supervisor/core/backoff.h"
#include "supervisor/core/jail/jail.h"
#include "supervisor/core/jail/pulse.h"
#include "supervisor/core/loop.h"

struct service;

struct service_kind {
	const char *name;
	uint64_t memory_bytes;
	uint32_t tasks;
	/* Its work is tenants', so it does not get the node's share of the CPU. */
	bool in_pool;
	bool exits_when_unlinked; /* with status 0, which is then no failure */
	/* Sets argv, user and whatever else the jail needs beyond the console and the channel. */
	void (*describe)(struct jail *jail);
	/*
	 * Gets its messages, CORE_SERVING too. Returns false for one that it has no business sending.
	 * Descriptors that it does not take are closed.
	 */
	bool (*heard)(struct service *s, const struct core_msg *m, struct channel_fds *fds);
	void (*ended)(void);
};

struct service {
	const struct service_kind *kind;
	uint32_t index; /* among those of its kind */
	struct child child;
	struct watch channel;
	bool serving;
	bool wanted;	 /* it is not started before this is set */
	bool restarting; /* at core's own wish */
	uint64_t started_ms;
	struct backoff backoff;
	uint64_t pings, pings_answered;
	struct pulse pulse;
};

#define SERVICE_INIT(of_kind) { .kind = (of_kind), .channel.fd = -1 }

/* Starts it if that is due. Returns when to call again. */
uint64_t service_tend(struct service *s, uint64_t now_ms);

/* Ends it if it runs, and starts another without the wait that follows a failure. */
void service_restart(struct service *s);

/* A service that is too far behind to take the message is ended. Returns whether it was sent. */
bool service_send(struct service *s, const struct core_msg *m, const struct channel_fds *fds);
/* Returns what pings_answered will be once it has dealt with all that it was sent so far; or NEVER. */
uint64_t service_ping(struct service *s);
/* Gives two services a new channel to each other, each with its message. Returns whether both serve. */
bool service_link(struct service *a, const struct core_msg *to_a, struct service *b,
		  const struct core_msg *to_b);
