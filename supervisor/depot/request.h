/* One request of the broker's, on its own thread, and the functions that serve each type. */
#pragma once

#include "lib/list.h"
#include "lib/msg/channel.h"
#include "supervisor/depot/build.h"

struct request {
	struct list node;
	struct depot *d;
	struct depot_msg m;
	struct channel_fds fds;
	/* These last until the answer has gone. It tells of the item that was built, or else found. */
	struct entry found;
	struct build built;
	int gift; /* a descriptor for the answer */
	uint8_t packet[CHANNEL_MESSAGE_MAX];
};

/* Each may block, and has the items that its request names to itself unless it only reads them. */
typedef int request_fn(struct request *rq, struct error *err);

/* save.c */
request_fn serve_save;
/* items.c */
request_fn serve_check, serve_copy, serve_amend, serve_remove;
/* volumes.c */
request_fn serve_make_volume, serve_open, serve_commit;
/* roots.c. The last is for ACCESS_ROOT. */
request_fn serve_append, serve_link, open_root;
/* export.c. The second needs nothing but the descriptors that the first has opened. */
request_fn serve_export, finish_export;
/* import.c */
request_fn serve_import;

/* Returns the image of the volume that was found, locked, once no writer has it. */
int volume_lock(struct request *rq, struct error *err);
