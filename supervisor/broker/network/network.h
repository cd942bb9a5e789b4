/* The operator's ceiling, and showing and changing a long-lived sandbox's network under it. */
#pragma once

#include "supervisor/broker/broker.h"

/* A node's, until core tells of another. */
void network_close_ceiling(struct broker *b);
/* For CORE_CEILING. One that cannot be read closes everything. */
void network_take_ceiling(struct broker *b, int fd);

/* Each is the lower of the two, where 0 is none. */
struct egress_limits network_lower_limits(const struct egress_limits *wanted,
					  const struct egress_limits *most);
/* What a sandbox that wants those gets. */
struct egress_limits network_limits(const struct broker *b, const struct egress_limits *wanted);

/* Sends CORE_WISH with a file of wish_seal(). */
void network_tell_core(struct broker *b, uint64_t serial, int sealed);

/* Answers USE_INFO or USE_NETWORK, which is permitted, with the sandbox and its view. */
void network_show(struct broker *b, uint64_t id, enum sandbox_action action,
		  const struct sandbox *s);
/* Answers USE_NETWORK_SET, whose caller has been admitted. */
void network_change(struct broker *b, const struct broker_msg *m, const struct operation *op,
		    struct sandbox *s);
