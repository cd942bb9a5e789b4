/* Starts a slot's vmm: its sandbox's name, its channels, its cgroup and its jail. */
#pragma once

#include "supervisor/core/pool/slot.h"

/* What the slot hears of its vmm from then on, through its channel and its child. */
struct slot_listener {
	void (*spoke)(struct watch *channel);
	void (*exited)(struct child *vmm, int status);
	bool wants_seeded; /* VMM_SEEDED */
};

struct sandbox_spec slot_order_spec(const struct slot_order *order);
/* For a WARMING slot. After a failure no vmm runs, and what was opened is the slot's to close. */
int slot_launch(struct slot *slot, const struct slot_order *order,
		const struct slot_listener *listener, struct error *err);
