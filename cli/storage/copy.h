/* `kiln cp`: what its two directions share. */
#pragma once

#include "cli/api/api.h"
#include "cli/api/route.h"
#include "cli/storage/guest_entry.h"
#include "cli/storage/place.h"
#include "cli/terminal/progress.h"

#define COPY_DEPTH_MAX 256

/* A path that grows and shrinks with the walk. */
struct copy_path {
	char text[PATH_MAX];
};

struct copy {
	struct api api;
	const char *id;
	const char *user; /* or NULL */
	int wait_ms;	  /* for the node to make progress with a body; 0 for API_SANDBOX_MS */
	bool follow;	  /* a source that is a link */
	bool failed;	  /* for something that has been reported */
	struct progress progress;
	/* The entry in hand. The local path is for messages, and is never opened. */
	struct copy_path remote, local;
	size_t listed_bytes;	      /* of the listings that are held */
	unsigned long long bytes_max; /* of all that is fetched; 0 for no limit */
	struct route route;
};

/*
 * Each copies one source. What goes wrong with a single file is reported, and sets failed; an error
 * is returned only if there is no use in going on. If several, the target must be a directory.
 */
int copy_in(struct copy *copy, const struct place *source, const char *target, bool several,
	    struct error *err);
int copy_out(struct copy *copy, const struct place *source, const struct place *target,
	     bool several, struct error *err);

/* Sends all that fd has as the body of the request in hand, until the node answers. */
int copy_send(struct copy *copy, int fd, bool is_ready, struct error *err);
/* Writes what a GET of copy->route gives. */
int copy_receive(struct copy *copy, int fd, struct error *err);

int copy_path_set(struct copy_path *path, const char *text, struct error *err);
/* An empty name adds nothing. To go back, cut the text at its earlier length. */
int copy_path_add(struct copy_path *path, const char *name, struct error *err);

/* Sets copy->route to one below /files, for the entry in hand, with one more parameter or NULL. */
int copy_route(struct copy *copy, const char *rest, const char *name, const char *value,
	       struct error *err);
/* A whole request to a route below /files. It takes the reference to its body. */
int copy_post(struct copy *copy, const char *rest, json_t *taken, struct error *err);
/* Looks at the entry in hand. -ENOENT if it is missing. */
int copy_stat(struct copy *copy, bool follow, struct guest_entry *entry, struct error *err);

/* Words a failure on this machine, for the entry in hand. */
int copy_fail(const struct copy *copy, int code, const char *verb, struct error *err);
/* Reports what concerns one file only, and then returns 0. Passes any other result on. */
int copy_go_on(struct copy *copy, int code, struct error *err);

/* Shows the totals, unless result is an error. Returns that, or the exit status. */
int copy_conclude(struct copy *copy, int result, bool as_json);

void copy_note_special(struct copy *copy, const char *path);
void copy_note_link(struct copy *copy, const char *path);
