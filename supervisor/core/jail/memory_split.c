#include "supervisor/core/jail/memory_split.h"

/* The least has room for the largest request or result. */
#define GATEWAY_BUDGET_MIN (192 * MIB)
#define GATEWAY_BUDGET_MAX (GATEWAY_MEMORY_BYTES / 2)
/* For the broker and the other services: what they need, and what their cgroups allow. */
#define SERVICES_BYTES_MIN (48 * MIB)
#define SERVICES_BYTES_MAX (512 * MIB)
#define BEYOND_BUDGET_MIN (64 * MIB)

static uint64_t less(uint64_t bytes, uint64_t taken)
{
	return bytes - MIN(taken, bytes);
}

static uint64_t within(uint64_t bytes, uint64_t min, uint64_t max)
{
	return MIN(MAX(bytes, min), max);
}

/* The initramfs, core, the kernel's own tables, and the pages that it keeps free. */
uint64_t memory_for_kernel(uint64_t machine_bytes)
{
	return 96 * MIB + machine_bytes / 128;
}

struct memory_split memory_split(uint64_t machine_bytes, uint64_t budget_bytes, uint32_t gateways)
{
	uint64_t usable = less(machine_bytes, memory_for_kernel(machine_bytes));
	uint64_t node = within(less(usable, budget_bytes) / 3 * 2,
			       SERVICES_BYTES_MIN + gateways * GATEWAY_BUDGET_MIN,
			       SERVICES_BYTES_MAX + gateways * GATEWAY_MEMORY_BYTES);

	return (struct memory_split){ node,
				      MAX(less(usable, node), budget_bytes + BEYOND_BUDGET_MIN) };
}

/* The last quarter is for its connections, and for the body that it parses. */
uint64_t memory_for_gateway(uint64_t node_bytes, uint32_t gateways)
{
	uint64_t each = less(node_bytes, SERVICES_BYTES_MIN) / gateways;

	return within(each / 4 * 3, GATEWAY_BUDGET_MIN, GATEWAY_BUDGET_MAX) / MIB * MIB;
}
