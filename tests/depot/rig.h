/* A depot in a child process, on a temporary state with one bake and one template, and its broker. */
#pragma once

#include "lib/msg/channel.h"
#include "lib/msg/vmm_msg.h"
#include "supervisor/depot/depot.h"
#include "tests/support/temp_dir.h"

#define depot_test(name) cmocka_unit_test_setup_teardown(name, rig_enter, rig_leave)

#define BASE_PATH "bakes/one/memory"
#define ROOT_PATH "templates/tiny/root.erofs"
#define COMMON_BYTES (600 * KIB)
#define DISK_BYTES (64 * MIB)
#define SYNCS_MAX 256

/* What the test and the child both see. */
extern struct shared {
	struct depot depot;
	/* Each sync's inode, and how many items there were just then. */
	struct {
		ino_t inode;
		int items;
	} syncs[SYNCS_MAX];
	_Atomic int sync_count;
	int sync_error, rename_error; /* for fsync() and renameat() to fail with */
} *shared;

struct answer {
	struct depot_msg m;
	char record[64];
	int fd;
};

extern struct answer listed[64];
extern int listed_count;

int rig_enter(void **state);
int rig_leave(void **state);
/* Ends the depot by closing its link, or by a signal; starts another, and takes its list. */
void rig_restart(int signal);
const struct item *listed_item(const char *id);
/* Waits until the work and the trash are empty. */
void assert_tidy(void);

struct depot_msg request(enum depot_msg_type type, const char *id);
/* Closes the descriptors, either of which may be -1. */
uint64_t ask(struct depot_msg m, int first, int second);
/* The next, which must be that request's. */
struct answer answer_to(uint64_t id);
struct answer done(struct depot_msg m);
void assert_refused(struct answer a, enum depot_cause cause, const char *words);
void refused(struct depot_msg m, enum depot_cause cause, const char *words);

/* A file in an item, until the next call but one. */
const char *path_in(const char *id, const char *file);
void make_random_file(const char *path, size_t bytes, mode_t mode);
void assert_same_bytes(int a, int b);
void assert_same_file(const char *a, const char *b);
ino_t inode_of(int fd);

/* A vmm's part in a save. */
struct vmm {
	uint64_t id;
	int channel, stream;
};

/* Returns once the depot has said to go ahead. */
struct vmm vmm_begin(struct depot_msg m);
void vmm_say(const struct vmm *v, enum vmm_msg_type type, int file, uint64_t bytes, int fd);
void vmm_pass(const struct vmm *v, int file, const char *path, int flags);
void vmm_stream(const struct vmm *v, int file, const char *path);
/* Passes the files "disk", ROOT_PATH and BASE_PATH, and streams "state" and "memory". */
void vmm_send_all(const struct vmm *v, bool with_memory);
/* The type of the depot's next word, or a negative errno. */
int vmm_hear(const struct vmm *v);
/* Says VMM_SAVED, takes the answer, and closes. */
struct answer vmm_end(struct vmm *v);

struct depot_msg save_request(const char *id, enum item_kind kind);
struct answer save(struct depot_msg m);
struct answer make_volume(const char *id);
struct depot_msg open_request(const char *id, enum depot_access access);
