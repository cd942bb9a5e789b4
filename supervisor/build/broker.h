/* A build's questions to the broker (lib/msg/build_msg.h). Each blocks until it is answered. */
#pragma once

#include "lib/msg/build_msg.h"
#include "lib/msg/channel.h"

/* A whole root in the cache, or with an empty id none. */
struct layer {
	char id[ITEM_ID_SIZE];
	uint64_t bytes;
};

struct broker {
	int fd;
	uint64_t free_bytes;
	struct build_msg said; /* the last message, whose spans last until the next */
};

/* Takes the next message, which must be of that type, or else a refusal. fds may be NULL. */
int broker_hear(struct broker *b, enum build_msg_type type, struct channel_fds *fds,
		struct error *err);
/* Sends a question, with a copy of fd unless that is -1. */
int broker_tell(struct broker *b, const struct build_msg *m, int fd, struct error *err);
/* Both: a question, and its BUILD_YES. */
int broker_ask(struct broker *b, const struct build_msg *m, struct channel_fds *fds,
	       struct error *err);

/* The layer that the last answer named. */
struct layer broker_layer(const struct broker *b);
/* Returns 1 if the cache has it, with its note in the last answer; 0 if not; or a negative errno. */
int broker_find(struct broker *b, const char key[DIGEST_SIZE], struct layer *layer,
		struct error *err);

struct upload {
	char id[ITEM_ID_SIZE];
	uint64_t bytes;
	int fd;
};

/* The caller closes upload->fd. */
int broker_open_upload(struct broker *b, const char *name, struct upload *upload,
		       struct error *err);
