#include "supervisor/gateway/limits.h"

#include "supervisor/gateway/conn/conn.h"

/* The largest request, and the frames that are made of it. */
#define ADMIT_BYTES_MIN (160 * MIB)

/*
 * Core's budget replaces the last three. What it leaves of the gateway's memory is for the
 * connections' own TLS state, and for the one body that is being parsed at any moment.
 */
struct limits limits = {
	.connections = 4096,
	.strangers = 2048,
	.streams = 3584,
	.sandbox_connections = 128,
	.tenant_connections = 512,
	.guest_connections = 1024,
	.handshake_ms = 30 * 1000,
	.idle_ms = 300 * 1000,
	.head_ms = 30 * 1000,
	.body_gap_ms = 30 * 1000,
	.body_ms = 600 * 1000,
	.reader_ms = 300 * 1000,
	.linger_ms = 30 * 1000,
	.probe_ms = 1000,
	.trim_ms = 2000,
	.broker_ms = 60 * 1000,
	.storage_ms = 900 * 1000,
	.deliver_ms = 120 * 1000,
	.collect_ms = 120 * 1000,
	.overdue_ms = 30 * 1000,
	.admin_ms = 120 * 1000,
	.fate_ms = 3000,
	.agent_ms = 120 * 1000,
	.search_ms = 10 * 1000,
	.form_files = 16384,
	.reply_bytes = 32 * MIB,
	.admit_bytes = 320 * MIB,
	.memory_bytes = 512 * MIB,
	.guest_bytes = 192 * MIB,
};

uint32_t streams_open;
static size_t held_bytes;

int streams_admit(const struct conn *c, struct problem *problem)
{
	if (streams_open < limits.streams || conn_tenant_is_modest(c))
		return 0;
	return problem_set(problem, PROBLEM_OVERLOADED,
			   "the node has %u operations on sandboxes in progress already",
			   limits.streams);
}

void memory_set_budget(size_t bytes)
{
	limits.memory_bytes = bytes;
	limits.admit_bytes = MAX(bytes / 8 * 5, ADMIT_BYTES_MIN);
	limits.guest_bytes = bytes / 8 * 3;
}

void memory_hold(size_t *share, size_t bytes)
{
	held_bytes = held_bytes - *share + bytes;
	*share = bytes;
}

size_t memory_held(void)
{
	return held_bytes;
}

size_t memory_limit(bool begun, bool for_guest)
{
	if (for_guest)
		return limits.guest_bytes;
	return begun ? limits.memory_bytes : limits.admit_bytes;
}
