/*
 * A file or link that is made under a random name, and renamed when it is whole. So a failure, or a
 * signal, keeps the old file; and what that was a link to is left alone. There is one at a time.
 */
#pragma once

#include <sys/types.h>

struct draft_name {
	char text[32];
};

struct draft {
	int dir; /* not owned */
	int fd;	 /* of a file, for writing */
	struct draft_name name;
};

#define DRAFT_INIT ((struct draft){ .fd = -1 })
#define cleanup_draft __attribute__((cleanup(draft_done)))

/* A name that nobody could have guessed. */
struct draft_name draft_name(void);

/* Each returns 0 or -errno. The umask applies to mode. */
int draft_file(struct draft *draft, int dir, mode_t mode);
int draft_link(struct draft *draft, int dir, const char *target);
int draft_publish(struct draft *draft, const char *name);

/* Removes it, unless it was published. */
void draft_done(struct draft *draft);
