/* A configuration without mistakes, and what the keeper needs to know of it. */
#pragma once

#include "lib/config/check.h"
#include "lib/msg/core_msg.h"
#include "lib/msg/plan.h"

struct setup {
	struct buf text;
	char id[DIGEST_SIZE];
	struct config_order order; /* but for its mode */
	bool reboot_needed;	   /* as core said of it last */
	struct buf ca;		   /* PEM, with the CA from fw_cfg */
	struct ca_summary cas;
};

void setup_id(struct span text, char id[DIGEST_SIZE]);

/* given_ca has passed ca_check(), or is empty. Returns NULL after noting at least one mistake. */
struct setup *setup_new(struct span text, struct span given_ca, struct config_mistakes *mistakes);
void setup_free(struct setup *setup);
