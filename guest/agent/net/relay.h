/* Moves a connection's bytes between a program in the guest and egress, with half-close and resets. */
#pragma once

#include "guest/agent/net/call.h"

struct relay {
	/* The owner's to fill in. The call has been answered with CONNECTED. */
	struct call call;
	char host[HOST_NAME_SIZE];
	uint16_t port;

	void (*ended)(struct relay *r);
	struct watch client;
	struct deadline deadline; /* for the last bytes from a side that has gone */
	struct span for_client;	  /* inside call.in */
	uint64_t moved_bytes;
	bool wide;
	bool client_ended; /* all that it will send has been read */
	int client_error;
	bool egress_ended;  /* it has sent END */
	bool egress_closed; /* and this, that nothing at all follows */
	bool egress_deaf;
	bool draining;
};

/* Takes the client's socket. When all is over it closes that and calls ended, which ends the call. */
void relay_start(struct relay *r, int client, void (*ended)(struct relay *r));

/* Makes the socket's close a reset. */
void relay_spoil(int fd);
