/* Saving a sandbox whose agent has frozen it, and resuming one in a fresh machine of its size. */
#pragma once

#include "supervisor/vmm/snapshot/delivery.h"
#include "supervisor/vmm/snapshot/save_state.h"

/* What a vmm gathers at its start, since it could not later. The descriptors are borrowed. */
struct saver {
	int pagemap; /* -1 if it has none: it then saves only disks */
	int root;
	int base;	   /* -1 if the guest was booted */
	int base_original; /* unless 0, base is a copy, and a save is given this */
	uint32_t agent_version;
	struct msrs chosen;
};

/*
 * The vCPUs are paused, with the guest's clock at clock_ns, and the first stream is open and quiet.
 * The machine is left fit to go on. Returns as delivery_conclude() does.
 */
int save_send(const struct saver *saver, struct machine *m, uint64_t clock_ns, bool with_memory,
	      struct delivery *to, struct error *err);

/* Needs the saver's base and chosen MSRs, and fills in its agent's version. */
int save_resume(struct saver *saver, struct machine *m, uint64_t *clock_ns, int state_fd,
		int memory_fd, struct error *err);
