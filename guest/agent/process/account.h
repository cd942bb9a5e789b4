/* The accounts of a root that may have no /etc/passwd. */
#pragma once

#include <sys/types.h>

#include "lib/msg/agent_msg.h"

#define ACCOUNT_GROUPS_MAX 64

struct account {
	char name[AGENT_USER_SIZE];
	char home[PATH_MAX];
	char shell[256];
	uid_t uid;
	gid_t gid;
	gid_t groups[ACCOUNT_GROUPS_MAX];
	int group_count;
};

/*
 * who is USER or USER:GROUP, each a name or a number, as in a Dockerfile. root, and a number, need no
 * entry: they then have the group 0 and the home "/". -EUSERS if there is no such name.
 */
int account_find(struct account *a, const char *who, struct error *err);
