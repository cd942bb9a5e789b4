/*
 * The node's health and metrics. The broker counts, and the gateway words them.
 *
 * The body of BROKER_ASK_FIGURES is a figures_question. Its reply's body is a figures_answer, and for
 * all of them it brings a sealed file of a struct figures. The body of BROKER_TALLY is a tally.
 */
#pragma once

#include "lib/msg/broker_msg.h"
#include "lib/msg/outcome_msg.h"

/* Those that have rows of their own. Any further ones are summed under the next name. */
#define FIGURES_TENANTS_MAX 1024
#define FIGURES_OTHER_TENANTS "(others)"
#define FIGURES_BYTES_MAX (1 * MIB)

#define HISTOGRAM_BOUNDS 16
/* The gateway gives these their meaning. */
#define TALLY_KINDS 96

enum health {
	HEALTH_OK,
	HEALTH_FULL,
	HEALTH_DRAINING,
	HEALTH_LOCKED,
	HEALTH_STARTING,
	HEALTH_FAILING,
	HEALTHS
};

enum timed_operation {
	TIMED_RUN,
	TIMED_EXEC,
	TIMED_FILE_READ,
	TIMED_FILE_WRITE,
	TIMED_OPERATIONS
};

enum denial_kind {
	DENIED_BY_POLICY,
	DENIED_BY_QUOTA,
	DENIED_BY_EGRESS,
	DENIAL_KINDS
};

extern const uint32_t histogram_bounds_ms[HISTOGRAM_BOUNDS];

/* A sample is in the first bucket whose bound it does not pass, or else in the last. */
struct histogram {
	uint64_t buckets[HISTOGRAM_BOUNDS + 1];
	uint64_t sum_ms;
};

void histogram_add(struct histogram *h, uint64_t ms);

struct tally {
	uint64_t counts[TALLY_KINDS];
};

/* Each counts from the broker's start. */
struct node_counts {
	struct histogram starts[SANDBOX_STARTS];
	struct histogram durations[TIMED_OPERATIONS];
	uint64_t outcomes[TIMED_OPERATIONS][OUTCOME_KINDS];
	uint64_t lost; /* long-lived sandboxes that ended unasked */
	struct tally tally;
};

struct tenant_counts {
	uint64_t starts, denials[DENIAL_KINDS];
	uint64_t sandbox_ms, cpu_ms, memory_mib_ms;
};

struct tenant_holdings {
	uint64_t sandboxes, cpus, memory_bytes;
	uint64_t paused, stored_bytes, approvals;
};

struct tenant_figures {
	char name[TENANT_NAME_MAX + 1];
	struct tenant_counts counts;
	struct tenant_holdings holds;
	uint64_t quota_bytes; /* or NO_QUOTA */
};

struct figures {
	struct node_status node;
	struct node_counts counts;
	uint64_t started_ms; /* the broker, by the node's uptime */
	bool audit_fails;
	bool knows_storage;  /* else no tenant's is counted yet */
	struct span tenants; /* one after another */
};

struct figures_question {
	bool all; /* else only the health */
};

struct figures_answer {
	uint32_t health; /* enum health */
	char why[2 * ERROR_SIZE];
};

wire_fn figures_question_fields, figures_answer_fields, figures_fields, tenant_figures_fields,
	tally_fields;
