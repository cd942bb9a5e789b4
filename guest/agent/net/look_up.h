/* Answers a DNS question: by itself where the name is the guest's own business, else as egress says. */
#pragma once

#include "guest/agent/net/dns_msg.h"
#include "lib/list.h"

struct asker {
	struct list node; /* a ring of its own unless it waits */
	struct dns_question question;
	size_t reply_max;
	/* The reply is empty if there is none to give. It may free the asker. */
	void (*replied)(struct asker *a, struct span reply);
};

/* Calls replied once, perhaps before it returns, unless the node is taken from its list first. */
void look_up(struct asker *a, struct span query);
