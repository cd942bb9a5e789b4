/* One build, from its recipe to the broker's last answer. */
#pragma once

#include "supervisor/build/guest.h"
#include "supervisor/build/scripts.h"

#define TITLE_SIZE 160

struct build {
	struct recipe recipe;
	struct broker broker;
	struct journal journal;
	struct guest guest;
	struct buf node_ca; /* `egress.ca` */
	char title[TITLE_SIZE];

	struct layer root; /* so far */
	/*
	 * What the next step's key starts from: after an image, the hash of its layers' digests, and else
	 * the root's id, so that a step that is made again takes all later ones with it.
	 */
	char lineage[DIGEST_SIZE];
	bool force;
	char guest_root[ITEM_ID_SIZE]; /* the one that the sandbox has mounted or made */
	bool guest_has_login;

	struct settings settings;
	struct scripts inherited;
	char known_user[AGENT_USER_SIZE]; /* an account that is sure to exist */
	json_t *directories; /* WORKDIRs that the next layer makes, each with its user */
};

/* Borrows the descriptors of enum build_fd. Tells the broker the outcome, and returns it too. */
int build_run(int broker, int recipe, int log);

/* Starts a step in the log. The title also goes before the message of a failure. */
void build_announce(struct build *b, uint32_t step, const char *format, ...)
	__attribute__((format(printf, 3, 4)));
int build_no_memory(struct error *err);
