/* The threads that run a machine's vCPUs, and stopping and starting them together. */
#pragma once

#include "supervisor/vmm/machine/machine.h"

#define UNREADABLE_PAGE "a page of its memory or its root could not be read from the state disk"

struct vcpus {
	struct machine *machine;
	/* An eventfd, signalled when a vCPU can go no further; vcpus_end_reason() then says why. */
	int ended_fd;

	pthread_mutex_t lock;
	pthread_cond_t changed;
	bool paused;
	uint32_t parked;
	const char *end_reason;
	int end_detail;
	uint64_t paused_clock_ns;

	struct vcpu {
		struct vcpus *all;
		int fd;
		struct kvm_run *run;
		pthread_t thread;
	} each[SANDBOX_CPUS_MAX];
};

/* Starts the threads, confined and paused. The guest's clock will start at clock_ns. */
int vcpus_init(struct vcpus *v, struct machine *m, uint64_t clock_ns, struct error *err);

/*
 * Returns once no vCPU runs and none has an exit half done. The guest's clock stops too, so that
 * a slot that waited does not wake to a backlog of timers.
 */
int vcpus_pause(struct vcpus *v, struct error *err);
int vcpus_resume(struct vcpus *v, struct error *err);

/* 0 while all is well; else a negative errno, with the reason in err. */
int vcpus_end_reason(struct vcpus *v, struct error *err);
