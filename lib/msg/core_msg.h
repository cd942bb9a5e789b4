/* What core and its services say to each other. A service whose channel to core closes exits. */
#pragma once

#include "lib/storage/item.h"
#include "lib/msg/broker_msg.h"

/* The descriptors that a service starts with, after standard error, which is the log. */
#define SERVICE_FD_CORE 3
#define GATEWAY_FD_LISTEN (SERVICE_FD_CORE + 1)
/* A page that all gateways map, and core never reads. */
#define GATEWAY_FD_TALLY (SERVICE_FD_CORE + 2)
#define GATEWAY_TALLY_BYTES 4096
/* Read-only: the gzipped image of an empty volume. Closed if the node has none. */
#define DEPOT_FD_BLANK (SERVICE_FD_CORE + 1)

/*
 * The keeper is "kiln-keeper SOURCE", with the number of the boot configuration's enum config_source.
 * Those of these that the node lacks are closed.
 */
enum keeper_fd {
	KEEPER_FD_BOOT_CONFIG = SERVICE_FD_CORE + 1, /* sealed */
	KEEPER_FD_IDENTITY,			     /* the partition, to read and write */
	/* PEM files from QEMU's fw_cfg: one more CA, and a certificate and key to use for this boot. */
	KEEPER_FD_GIVEN_CA,
	KEEPER_FD_GIVEN_CERT,
	KEEPER_FD_GIVEN_KEY,
};

/*
 * An egress is started when its sandbox first reaches out, and again if it dies. Its channel to core
 * only brings CORE_LINK and CORE_PING.
 */
enum egress_fd {
	EGRESS_FD_HATCH = SERVICE_FD_CORE + 1, /* brings VMM_CONNECTION */
	EGRESS_FD_LEDGER, /* a page of zeros at first, to map: the next egress finds what it leaves */
	EGRESS_FD_ROOTS, /* the public CAs' certificates */
};

/* A slot's door takes VMM_OPEN (lib/msg/vmm_msg.h). */
#define OFFER_FD_DOOR GRANT_FDS
#define OFFER_FDS (GRANT_FDS + 1)

enum core_msg_type {
	/*
	 * Core to broker and gateway: link, with the channel to the other, in place of that gateway's
	 * last. To an egress or the depot: the channel to the broker.
	 */
	CORE_LINK,
	/* Any service to core, first of all: it is confined and serving. */
	CORE_SERVING,
	/* Core to broker and console: status; sent first, when it changes much, and if asked. */
	CORE_STATUS,
	/* Core to broker. */
	/* slot, with the descriptors of enum grant_fd and its door. The token is its enlistment's, or 0. */
	CORE_OFFER,
	CORE_RECLAIM, /* slot.serial: give it up if it is still unused */
	/*
	 * slot.serial, with its record, its door, and its wish if it has one: each that an earlier broker
	 * kept. Before the link.
	 */
	CORE_KEPT,
	CORE_GONE, /* slot.serial, slot.why: one that was kept has ended, and not by CORE_END */
	/* Broker or console to core. */
	CORE_ASK_STATUS, /* status.token */
	/* Broker to core. */
	CORE_QUEUE, /* queue; replaces the last one */
	CORE_TAKEN, /* slot.serial; it also serves the oldest in the queue that wanted it */
	/*
	 * slot.serial, with a sealed record that core holds and never reads. The first for a slot follows
	 * its CORE_TAKEN and also brings its lease. The slot then outlives the broker and its lease.
	 */
	CORE_KEEP,
	CORE_END, /* slot.serial: one that was kept */
	/* Broker to core, and on to the keeper: admin, with the stream of lib/msg/admin.h. */
	CORE_ADMIN,
	/*
	 * Keeper to core: the two files of lib/tls/trust.h; answered by CORE_DONE once they are passed on.
	 * Core to gateway: the same. Core to broker: the first. Each gets it before its first
	 * CORE_LINK, and again whenever it changes.
	 */
	CORE_TRUST,
	/*
	 * Keeper to core: config, with the text in a sealed file; answered by CORE_DONE, and only then
	 * may another follow. Core to kiln-net: the file alone, at its start and after each change;
	 * each is answered by CORE_DONE, once nothing is left of the network before it.
	 */
	CORE_CONFIG,
	/* Keeper to core. */
	CORE_IDENTITY, /* identity, whenever it changes */
	CORE_SELFTEST, /* bake SELFTEST_TEMPLATE afresh; answered by CORE_DONE once that has begun */
	CORE_REBOOT,
	CORE_POWEROFF,
	/* Core to keeper, and kiln-net to core. */
	CORE_DONE, /* done */
	/* kiln-net to core. */
	CORE_NETWORK, /* network, whenever it changes */
	/* Core to console: a directory on the state disk, for logs that outlast the boot. */
	CORE_LOG_DIR,
	/* Core to broker: a sealed struct egress_ceiling. Before CORE_LINK if there is one, and anew. */
	CORE_CEILING,
	/*
	 * Broker to core, before CORE_TAKEN and after each change: slot.serial, with a sealed file that
	 * says what network it wants. Core never reads it. A slot that has none wants nothing.
	 */
	CORE_WISH,
	/*
	 * Core to broker, when either it or an egress has started: slot.serial, slot.sandbox, with the
	 * channel to that egress (lib/egress/link_msg.h), its ledger, and the slot's wish if it has one.
	 */
	CORE_EGRESS,
	/* Broker to core: a sealed request and a channel, for a kiln-sts (lib/aws/role_msg.h). */
	CORE_ASSUME,
	/* Core to broker: the channel to the depot (lib/msg/depot_msg.h), which gets it as CORE_LINK. */
	CORE_DEPOT,
	/* Core to broker: a sealed struct storage_rules. Before CORE_LINK if there are any, and anew. */
	CORE_STORAGE,
	/*
	 * Broker to core: revival. A slot is made from that save, once the pool has room, and in turn
	 * with the queue. The broker keeps the save until the answer. CORE_GIVE_UP withdraws it.
	 */
	CORE_REVIVE,
	CORE_GIVE_UP, /* slot.token */
	/*
	 * Core to broker, once for each that is not given up: slot.token. Either slot.why says why not,
	 * or it has slot.serial and slot.sandbox, with the slot's lease and its door. The slot is taken
	 * already, and ends by its lease unless CORE_KEEP follows.
	 */
	CORE_REVIVED,
	/* Core to broker: the sealed struct plan that is in force. Before CORE_LINK, and anew. */
	CORE_PLAN,
	/*
	 * Broker to core: enlistment, in place of whatever has that index; or with the token that it has, a
	 * new warm count. It lasts until CORE_DISMISS or the broker's end.
	 */
	CORE_ENLIST,
	CORE_DISMISS, /* slot.template. Its slots end, unless they were taken */
	/* Core to broker: slot.template, slot.token: it is ready, or has failed for good and slot.why says how. */
	CORE_ENLISTED,
	/*
	 * Broker to core: an item is being removed, so its bakes are of no more use. Depot to core:
	 * coming_bytes do not fit, with a descriptor that core closes once unused bakes have given way.
	 */
	CORE_TRIM,
	/* Broker to core: the descriptors of enum build_fd, for a kiln-build (lib/msg/build_msg.h). */
	CORE_BUILD,
	/*
	 * Broker to core, once a slot is taken and after each change: slot.serial, with a sealed file that
	 * says whose it is. Core never reads it. Core to a new broker, before any CORE_KEPT: the same, with
	 * the slot's wish if it has one.
	 */
	CORE_STANDING,
	/*
	 * Core to broker: slot.serial: one that had such a file, and was not kept. slot.why is empty
	 * unless its vmm was lost.
	 */
	CORE_ENDED,
	/* Core to a new broker: slot.why, with the standing of one that was lost while none served. */
	CORE_LOST,
	/* Core to broker and gateway, which send it back; and to an egress, which only reads it. */
	CORE_PING,
	CORE_BUDGET, /* Core to gateway: budget_bytes, for requests and results; at its start, and anew */
	CORE_WRONG_KEY, /* Core to broker: admin: that request had a wrong key for the state disk */
	/* Keeper to core: update, with the operator's stream, to which core writes the reply. */
	CORE_UPDATE,
	CORE_DRAINED, /* Broker to core, during an update: drain; first, and whenever it changes */
	CORE_MSG_TYPES,
};

enum config_mode {
	CONFIG_TRY,   /* change nothing, but say whether it fits the machine and its templates */
	CONFIG_APPLY, /* after a problem the network and SMT have changed, and the pool has not */
	CONFIG_NETWORK_ONLY, /* there is no sound configuration, so leave the disks alone */
	/* As CONFIG_APPLY, but it leaves the disks alone, and is done only when kiln-net is. */
	CONFIG_ON_TRIAL,
	CONFIG_MODES,
};

struct config_order {
	uint32_t mode; /* enum config_mode */
	char name[NODE_NAME_SIZE];
	bool smt;
	char state_id[65]; /* a digest of the disks that it names for the state; empty if none */
	bool encrypted;
};

struct revival {
	uint64_t token;
	char save[ITEM_ID_SIZE];
	char sandbox[SANDBOX_ID_SIZE]; /* empty for a new one */
	bool renamed;		       /* the save is of another sandbox */
	bool from_disk;
	uint32_t cpus;
	uint64_t memory_bytes, disk_bytes;
	uint64_t isolated_party; /* as in an enlistment; 0 unless its tenant is isolated */
};

struct enlistment {
	uint32_t index; /* from TEMPLATES_MAX on */
	uint64_t token; /* never 0, and never used again */
	uint64_t party; /* parties share no bake, and each leaves a turn for the others */
	uint32_t warm;
	/* Its root is that of a stored item, or if that is empty, of a template on the state disk. */
	char item[ITEM_ID_SIZE];
	char source[TEMPLATE_NAME_SIZE];
	char root_id[DIGEST_SIZE];
	struct sandbox_spec spec;
	bool isolated; /* its guests map only files that are the party's own */
	bool boots;    /* it has no bake */
};

wire_fn enlistment_fields;

struct core_msg {
	uint32_t type; /* enum core_msg_type */
	union {
		struct {
			uint64_t token; /* of the question, or 0 */
			struct node_status node;
		} status;
		struct {
			uint64_t serial;
			uint64_t token;
			uint32_t template; /* index into the status, or an enlistment's */
			bool booted;	   /* not restored from a snapshot */
			char sandbox[SANDBOX_ID_SIZE];
			char why[ERROR_SIZE];
		} slot;
		struct {
			uint32_t count;
			/* What each waiting request wants, oldest first. */
			uint32_t templates[QUEUE_MAX];
		} queue;
		struct {
			uint32_t action; /* enum admin_action */
			struct peer peer;
		} admin;
		uint32_t link; /* as in lib/msg/broker_msg.h */
		uint64_t coming_bytes;
		uint64_t budget_bytes;
		struct revival revival;
		struct update_order update;
		struct drain_progress drain;
		struct enlistment enlistment;
		struct config_order config;
		struct identity_status identity;
		struct network_status network;
		struct {
			uint32_t type; /* of the message that this answers */
			char problem[ERROR_SIZE];
			bool reboot_needed; /* the state was mounted with another state_id */
		} done;
	};
};

wire_fn core_msg_fields;
