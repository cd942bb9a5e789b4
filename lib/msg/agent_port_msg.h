/*
 * A TCP connection to a server in the guest. OPEN, CONNECTED and RESET travel in AGENT_PORT_MSG frames:
 *
 *   host:   OPEN       AGENT_DATA*  AGENT_END
 *   agent:  CONNECTED  AGENT_DATA*  AGENT_END  AGENT_DONE
 *
 * The host need not wait for CONNECTED. An END is that side's half-close, and DONE says that both have
 * been passed on. The agent sends RESET in place of its END or DONE if the server broke the connection.
 * So the stream's own end always means that the client or the sandbox has gone.
 */
#pragma once

#include "lib/msg/agent_msg.h"
#include "lib/sandbox.h"

/* A server's visitors leave the rest of the sandbox's streams to its owner. */
#define PORT_CONNECTIONS_MAX (SANDBOX_STREAMS_MAX * 3 / 4)

enum port_msg_type {
	PORT_OPEN,
	PORT_CONNECTED,
	PORT_RESET,
	PORT_MSG_TYPES
};

struct port_msg {
	uint32_t type; /* enum port_msg_type */
	/* For OPEN. */
	uint16_t port;
	bool reset_if_cut; /* the server has no other way to tell that from the end of its input */
};

wire_fn port_msg_fields;
