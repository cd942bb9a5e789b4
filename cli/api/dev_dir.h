/* The directory that holds all of one dev node. */
#pragma once

#include <limits.h>
#include <stdbool.h>
#include <sys/types.h>

#include "lib/cursor.h"
#include "lib/error.h"

/* Says that the files with the names below are kiln's. dev_dir_check() lists them too. */
#define DEV_MARK ".kiln-dev"
#define DEV_CA "ca.pem"
#define DEV_CA_KEY "ca.key"
#define DEV_NODE_CERT "node.pem"
#define DEV_NODE_KEY "node.key"
#define DEV_CLIENT_CERT "client.pem"
#define DEV_CLIENT_KEY "client.key"
#define DEV_APPROVER_CERT "approver.pem"
#define DEV_APPROVER_KEY "approver.key"
#define DEV_AUDITOR_CERT "auditor.pem"
#define DEV_AUDITOR_KEY "auditor.key"
#define DEV_CONSOLE_CERT "console.pem"
#define DEV_CONSOLE_KEY "console.key"
#define DEV_DISK "state.img"
#define DEV_DISK_ID "state.id"
#define DEV_DISK_KEY "state.key"
#define DEV_CONSOLE "console.log"
#define DEV_PID "qemu.pid"
#define DEV_QEMU_LOG "qemu.log"
#define DEV_MONITOR "qemu.sock"
/* What the node was last started with. */
#define DEV_PORT "boot.port"
#define DEV_MEMORY "boot.memory"
#define DEV_CPUS "boot.cpus"
#define DEV_CONFIG "boot.config"
#define DEV_IMAGE "boot.image"

#define DEV_DIR_OPTION { "dir", required_argument, NULL, 'd' }
#define DEV_DIR_HELP \
	"  --dir D       the node's directory (default: kiln/dev in $XDG_STATE_HOME or ~/.local/state)\n"

struct dev_dir {
	int fd;
	char path[PATH_MAX]; /* absolute once it is open */
	char *option;	     /* " --dir D" or "", for commands that a message suggests */
};

#define DEV_DIR_INIT ((struct dev_dir){ .fd = -1 })
#define cleanup_dev_dir __attribute__((cleanup(dev_dir_done)))

/* Each of the dev node's roles has a certificate in a name of its own. */
struct dev_role {
	const char *name, *cert, *key;
};

#define DEV_ROLES "operator, approver or auditor"
/* NULL if it is none of them. */
const struct dev_role *dev_role_find(const char *name);

/* Opens path, or the default if that is NULL. -ENOENT if it is missing and is not to be made. */
int dev_dir_open(struct dev_dir *dir, const char *path, bool make, struct error *err);
void dev_dir_done(struct dev_dir *dir);

/* Refuses a directory that is not marked and holds a name that kiln would write. */
int dev_dir_check(const struct dev_dir *dir, struct error *err);
/* For after that check, and before the first write. */
int dev_dir_mark(const struct dev_dir *dir, struct error *err);

bool dev_dir_has(const struct dev_dir *dir, const char *name);

/* The process that locks DEV_PID: its id, 0 if it is in a namespace that we cannot see, or -1 for none. */
pid_t dev_dir_qemu(const struct dev_dir *dir);
/* Replaces a file so that, whatever interrupts it, there is the old one or the new one. */
int dev_dir_write(const struct dev_dir *dir, const char *name, struct span contents,
		  struct error *err);
/* The same in two steps: the first returns a descriptor that the caller fills and closes. */
int dev_dir_draft(const struct dev_dir *dir, struct error *err);
int dev_dir_commit(const struct dev_dir *dir, int draft, const char *name, struct error *err);
