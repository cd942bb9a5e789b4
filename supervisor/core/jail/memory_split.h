/* How the machine's memory is divided between the kernel, /node and /pool (cgroup.h). */
#pragma once

#include "lib/util.h"

#define GATEWAY_MEMORY_BYTES GIB

struct memory_split {
	uint64_t node_bytes; /* kept for the supervisor */
	uint64_t
		pool_bytes; /* for the slots' budget, and beyond it egress, the depot, builds and cache */
};

/* On a machine too small for the least of each, the two come to more than it has. */
struct memory_split memory_split(uint64_t machine_bytes, uint64_t budget_bytes, uint32_t gateways);
/* What each may hold of requests and results. */
uint64_t memory_for_gateway(uint64_t node_bytes, uint32_t gateways);
/* What is left for all that no cgroup is charged for. */
uint64_t memory_for_kernel(uint64_t machine_bytes);
