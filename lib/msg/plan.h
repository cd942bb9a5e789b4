/*
 * The plan: all that core needs from the configuration and the templates, checked and in binary.
 *
 * Core parses no YAML. It runs "kiln-settings MEMORY_BYTES CPUS" (the machine's) in a jail whose
 * root is the state disk's templates directory, read-only, with the configuration on standard input
 * (empty if there is none). That writes one encoded plan to standard output and exits with 0, also
 * when the plan holds only a problem. A third argument is the egress CA's certificate.
 */
#pragma once

#include "lib/node.h"
#include "lib/util.h"

#define SANDBOX_CPUS_MAX 64
#define SANDBOX_MEMORY_MIN (48 * MIB)
#define SANDBOX_MEMORY_MAX (512 * GIB)
#define SANDBOX_MEMORY_UNIT (2 * MIB)
#define SANDBOX_DISK_MIN (128 * MIB)
#define SANDBOX_DISK_MAX (1024 * GIB)
#define SANDBOX_DISK_UNIT MIB
#define QUEUE_TIMEOUT_MAX_MS 55000

#define SCRIPT_MAX (16 * KIB)
#define SETUP_MAX (SCRIPT_MAX + 4 * KIB) /* with a TRUST */
#define STORAGE_RULES_MAX (32 * KIB)
#define PLAN_MAX (4 * MIB)
#define DIGEST_SIZE 65 /* SHA-256 in hexadecimal */

/* A sandbox's size, and how it is made ready. Scripts are frames of lib/msg/agent_msg.h. */
struct sandbox_spec {
	uint32_t cpus;
	uint64_t memory_bytes;
	uint64_t disk_bytes;
	struct span setup;    /* perhaps a TRUST, then one SETUP; sent after boot */
	struct span prepare;  /* EXEC and END for each command that a bake runs; and each SERVICE */
	struct span rehearse; /* commands, at least one; run before the snapshot and in each slot */
};

struct template_plan {
	char name[TEMPLATE_NAME_SIZE];
	char source[TEMPLATE_NAME_SIZE]; /* the directory that holds its root.erofs */
	char root_id[DIGEST_SIZE];
	/* It is damaged or too large. The node goes on without it; only name means anything. */
	char problem[ERROR_SIZE];
	uint32_t warm;
	bool snapshot;
	struct sandbox_spec spec;
};

/* What follows the audit log, as in lib/msg/herald_msg.h. */
enum herald {
	HERALD_SYSLOG,
	HERALD_WEBHOOK,
	HERALDS
};

/* What each sandbox gets of the state's disks. */
struct disk_share {
	uint64_t bytes_per_s, operations_per_s; /* to read, and again to write; 0 for no limit */
	bool fair;				/* by weight, while a disk is busy */
};

struct plan {
	char problem[ERROR_SIZE]; /* cause and cure; if not empty, only the next three follow */
	struct span ceiling; /* an encoded struct egress_ceiling; empty if the text has a mistake */
	struct span storage; /* likewise, a struct storage_rules */
	struct span heralds[HERALDS]; /* likewise, orders; also empty for one that is not wanted */
	char name[NODE_NAME_SIZE];
	uint64_t pool_bytes; /* holds any one slot, and all the warm ones together */
	uint32_t queue_timeout_ms;
	uint32_t extra_warm; /* the most that demand may add to a template's warm count */
	struct disk_share disk;
	uint32_t gateways;
	uint32_t default_template; /* an index */
	uint32_t template_count;   /* at least 1 */
	struct template_plan templates[TEMPLATES_MAX];
	struct template_plan selftest;
};

wire_fn plan_fields;
void sandbox_spec_fields(struct wire *w, struct sandbox_spec *spec);

/* What a slot reserves: guest memory, and room for the vmm, page tables and disk cache. */
static inline uint64_t size_cost_bytes(uint64_t memory_bytes, uint32_t cpus)
{
	return memory_bytes + 16 * MIB + memory_bytes / 128 + cpus * MIB;
}

static inline uint64_t slot_cost_bytes(const struct sandbox_spec *spec)
{
	return size_cost_bytes(spec->memory_bytes, spec->cpus);
}

/* What the node keeps out of the pool: for the supervisor, and to cache snapshots and roots. */
static inline uint64_t node_reserve_bytes(uint64_t machine_bytes)
{
	return 256 * MIB + machine_bytes / 16;
}
