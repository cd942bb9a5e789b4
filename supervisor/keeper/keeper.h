/* The keeper's state, which its files share, and its turn of work. */
#pragma once

#include "lib/clock.h"
#include "lib/msg/channel.h"
#include "supervisor/keeper/partition.h"
#include "supervisor/keeper/request.h"

#define REQUESTS_MAX 16
/* From a reply to the change that may cut its connection. */
#define REPLY_LEAD_MS 500

enum trial_phase {
	TRIAL_NONE,
	TRIAL_DUE,	/* promised, but nothing has changed yet */
	TRIAL_STARTING, /* core is putting it into force */
	TRIAL_OPEN,	/* it can be confirmed */
};

/* The CORE_CONFIG that core has yet to answer. */
enum order {
	ORDER_NONE,
	ORDER_CHECK,
	ORDER_STORED,
	ORDER_TRIAL
};

struct keeper {
	int core_fd;
	bool broken; /* core is gone, or cannot be told something: exit */
	uint64_t now_ms;

	struct partition partition; /* its fd is -1 if there is none */
	struct record record;
	struct error unsaved; /* why the disk lags behind the record */
	struct error problem; /* while there is one, nobody is let in */
	struct setup *stored; /* the record's configuration */

	/* PEM. */
	struct buf given_ca, given_key;
	struct buf chain; /* that the gateway shows */
	char fingerprint[FINGERPRINT_SIZE];
	uint64_t chain_end_s; /* 0 while it is self-signed */
	uint32_t trust_unanswered;
	bool warned_of_clock;

	struct {
		enum trial_phase phase;
		struct setup *setup;
		uint32_t revert_after_s;
		uint64_t deadline_ms; /* of this phase */
		char reverted_id[DIGEST_SIZE];
		struct error reverted_why;
	} trial;
	enum order order;
	bool must_apply; /* core has yet to be sent the configuration in force */
	bool selftest_asked;

	uint32_t ending; /* CORE_REBOOT or CORE_POWEROFF */
	uint64_t ending_ms;

	struct request requests[REQUESTS_MAX];
};

/* k is all zeros. */
void keeper_init(struct keeper *k, int core_fd, int partition_fd);
/* Frees memory and streams, but closes neither of the descriptors above. */
void keeper_done(struct keeper *k);

/* Does all that can be done at that time. Only the identity partition can block it. */
void keeper_work(struct keeper *k, uint64_t now_ms);
/* Sleeps until there may be more. */
void keeper_wait(const struct keeper *k, uint64_t now_ms);
