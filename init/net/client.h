/* A DHCP or time client: a child that runs one of busybox's applets, and reports through its hook. */
#pragma once

#include <poll.h>

#include "init/net/syscalls.h"
#include "lib/clock.h"
#include "lib/msg/lease_msg.h"

#define CLIENTS_MAX (2 * INTERFACES_MAX + 1)
#define CLIENT_HOOK "/sbin/kiln-lease"

/* Set the first three, and leave the rest zero. It must not move while it runs. */
struct client {
	enum client_kind kind;
	char title[48]; /* such as "the DHCP client of eth0" */
	void (*heard)(struct client *c, const struct lease_msg *m);
	pid_t pid; /* 0 unless it runs */
	int channel;
	uint32_t messages; /* heard since it started, with the present one */
	uint64_t started_ms;
	uint64_t wait_ms; /* from that start to the next */
};

/* Starts it unless it runs, or last started too recently. Returns when to call again. */
uint64_t client_keep_running(struct client *c, const char *const *argv, uint64_t now_ms);
void client_stop(struct client *c);

/* Fills in one for each running client, and returns the count. */
size_t clients_polls(struct pollfd *polls);
/* Takes a message from each that has one, and notes those that have ended. Does not block. */
void clients_attend(void);
