/* What a node says of itself, and the bounds that all of its processes share. */
#pragma once

#include "lib/error.h"
#include "lib/ip.h"
#include "lib/msg/wire.h"
#include "lib/update/system_status.h"
#include "lib/util.h"

#define NODE_PORT 8443
#define NODE_NAME_SIZE 25
#define TEMPLATE_NAME_SIZE 64
#define TAG_SIZE 64
#define TEMPLATE_REF_SIZE (TEMPLATE_NAME_SIZE + TAG_SIZE)
/* The node's name, then random letters and digits. */
#define SANDBOX_ID_RANDOM 20
#define SANDBOX_ID_SIZE (NODE_NAME_SIZE + SANDBOX_ID_RANDOM)

#define CONFIG_BYTES_MAX (256 * KIB)
#define TEMPLATES_MAX 64
/* Users' templates that core knows of at one time. Their indices follow those of the configuration's. */
#define ENLISTED_MAX 512
#define TABLE_MAX (TEMPLATES_MAX + ENLISTED_MAX)
#define SLOTS_MAX 4096
/* Requests that may wait for a slot at once. */
#define QUEUE_MAX 1024
/* Saves that may wait for room at once. */
#define REVIVALS_MAX 256
#define GATEWAYS_MAX 16
/* Each is a kiln-build that runs. */
#define BUILDS_MAX 16

/* Exists for some minutes after a self-test begins. No configured name can start like this. */
#define SELFTEST_TEMPLATE "_selftest"

#define ADDRESSES_MAX 16
#define RESOLVERS_MAX 3
#define VULNERABILITIES_MAX 32
/* "SHA256:" and 64 hexadecimal digits: of the public key as DER (SubjectPublicKeyInfo). */
#define FINGERPRINT_SIZE 72

enum config_source {
	SOURCE_NONE,
	SOURCE_FW_CFG,
	SOURCE_CIDATA,
	SOURCE_BOOT_PARTITION,
	SOURCE_INITRAMFS,
	SOURCE_USER_DATA,
	SOURCE_APPLIED, /* by `kiln config apply` */
	CONFIG_SOURCES
};

enum template_state {
	TEMPLATE_BAKING,
	TEMPLATE_READY,
	TEMPLATE_FAILED,
	TEMPLATE_UNUSED, /* a gap that keeps the others' indices; nobody is shown it */
	TEMPLATE_STATES
};
enum slot_state {
	SLOT_WARMING,
	SLOT_WARM,
	SLOT_BUSY,
	SLOT_ENDING,
	SLOT_STATES
};

struct template_status {
	char name[TEMPLATE_NAME_SIZE];
	uint32_t state;		  /* enum template_state */
	char problem[ERROR_SIZE]; /* why it failed */
	uint32_t cpus;
	uint64_t memory_bytes;
	uint64_t disk_bytes;
	uint32_t warm_target;
	uint32_t slots[SLOT_STATES];
	uint32_t warm_extra; /* what demand has added to the target, for as far as memory is free */
};

struct identity_status {
	char problem[ERROR_SIZE];	    /* keeps the node from starting */
	char warning[ERROR_SIZE];	    /* does not */
	char fingerprint[FINGERPRINT_SIZE]; /* empty until the keeper has spoken */
	bool trusts_ca;
	bool enrolled;		   /* else its certificate is signed by its own key */
	uint64_t cert_not_after_s; /* Unix time; 0 unless it is enrolled */
	uint64_t ca_not_after_s;   /* of the trusted CA that expires first */
	uint32_t config_source;	   /* enum config_source */
	bool config_on_trial;	   /* applied, and not yet confirmed */
	bool reboot_needed;	   /* for a change of the state's disks */
};

struct network_status {
	char problem[ERROR_SIZE];
	uint32_t address_count;
	struct {
		char interface[16];
		char address[52]; /* with its prefix length */
	} addresses[ADDRESSES_MAX];
	uint32_t resolver_count;
	struct ip resolvers[RESOLVERS_MAX];
};

struct state_status {
	char warning[ERROR_SIZE];
	uint32_t disks; /* 0 while it is not mounted */
	uint64_t bytes;
	uint64_t free_bytes;
	bool encrypted;
	bool locked;	      /* until an operator has given the key, and it is mounted */
	bool needs_first_key; /* it is locked, and the key that it is given becomes its own */
	bool unlocking;	      /* it is locked, and a key is being tried or put to use */
};

struct machine_status {
	char cpu[52];
	char kernel[68];
	uint32_t cpus;
	uint64_t memory_bytes;
	char smt[16];	   /* the kernel's word: on, off, forceoff or notsupported */
	char watchdog[36]; /* its name; empty if there is none */
	uint32_t vulnerability_count;
	struct {
		char name[40];
		char state[216]; /* the kernel's words */
	} vulnerabilities[VULNERABILITIES_MAX];
};

struct node_status {
	char name[NODE_NAME_SIZE];
	bool ready;
	uint64_t uptime_ms;
	uint64_t pool_bytes;
	uint64_t reserved_bytes; /* of the pool, by slots in any state */
	uint32_t queued;
	uint32_t queue_timeout_ms;
	char default_template[TEMPLATE_NAME_SIZE];
	uint32_t template_count;
	struct template_status templates[TEMPLATES_MAX];
	char problem[ERROR_SIZE]; /* why it cannot become ready */
	struct identity_status identity;
	struct network_status network;
	struct state_status state;
	struct machine_status machine;
	/* Slots made from saves have no template. Those that wait for room are among the queued. */
	uint32_t revived[SLOT_STATES];
	uint64_t revived_bytes; /* for those that wait, warm up or are busy */
	/* Of users' templates and builders, whose names are their tenants' own. */
	uint32_t enlisted[SLOT_STATES];
	uint64_t enlisted_bytes; /* for those that are busy or bake */
	struct system_status system;
	/* The broker fills these in. The last two are only in its answer to BROKER_ASK_NODE. */
	bool draining;
	bool drained;	    /* and nothing runs any more */
	uint32_t to_resume; /* sandboxes that the drain has paused, or is pausing */
};

/* What sandboxes and bakes hold of the pool. Warm slots give way, so they do not count. */
uint64_t node_busy_bytes(const struct node_status *node);

/* For an address of a network_status. */
bool address_is_link_local(const char *address);
/* NULL if there is no network. Every link has a link-local address, even if it passes no packet. */
const char *network_first_address(const struct network_status *network);

/* Such as "cidata", as the API gives it. */
const char *config_source_name(enum config_source source);

void identity_status_fields(struct wire *w, struct identity_status *status);
void network_status_fields(struct wire *w, struct network_status *status);
void node_status_fields(struct wire *w, struct node_status *status);
