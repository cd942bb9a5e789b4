#include "guest/agent/confine/fence.h"

#include <pthread.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

#include <linux/landlock.h>

#include "guest/agent/confine/origin.h"
#include "guest/agent/confine/pinning.h"
#include "guest/agent/errand.h"
#include "guest/agent/file/file_path.h"

#define FS(name) LANDLOCK_ACCESS_FS_##name
#define READS (FS(READ_FILE) | FS(READ_DIR))
#define WRITES                                                                             \
	(FS(WRITE_FILE) | FS(TRUNCATE) | FS(REMOVE_DIR) | FS(REMOVE_FILE) | FS(MAKE_DIR) | \
	 FS(MAKE_REG) | FS(MAKE_SOCK) | FS(MAKE_FIFO) | FS(MAKE_SYM) | FS(REFER))
/* No path has these. */
#define DEVICES (FS(MAKE_CHAR) | FS(MAKE_BLOCK))
#define OF_A_FILE (FS(READ_FILE) | FS(WRITE_FILE) | FS(TRUNCATE) | FS(EXECUTE))

static const uint64_t rights[ACCESSES] = {
	[MAY_READ] = READS,
	[MAY_WRITE] = READS | WRITES,
	[MAY_EXECUTE] = READS | FS(EXECUTE),
};

static const char *const harmless[] = { "/dev/null",   "/dev/zero",    "/dev/full",
					"/dev/random", "/dev/urandom", "/dev/tty" };

/* Returns the ruleset, which f owns, or a negative errno. */
static int add_ruleset(struct fence *f, uint64_t handled)
{
	const struct landlock_ruleset_attr attributes = { .handled_access_fs = handled };
	int fd = (int)syscall(SYS_landlock_create_ruleset, &attributes, sizeof(attributes), 0);

	if (fd < 0)
		return -errno;
	f->rulesets[f->count++] = fd;
	return fd;
}

/* What is not there is not opened up. */
static int allow(int ruleset, const char *real, uint64_t access)
{
	cleanup_close int fd = origin_open(real);
	struct stat st;

	if (fd < 0 || fstat(fd, &st) < 0)
		return 0;

	const struct landlock_path_beneath_attr rule = {
		.allowed_access = S_ISDIR(st.st_mode) ? access : access & OF_A_FILE,
		.parent_fd = fd,
	};

	return syscall(SYS_landlock_add_rule, ruleset, LANDLOCK_RULE_PATH_BENEATH, &rule, 0) < 0 ?
		       -errno :
		       0;
}

/* Takes the next of a layer's paths, as an absolute one. A home of / would be everything. */
static bool next_path(struct cursor *paths, const struct charter *charter, char full[PATH_MAX])
{
	const char *path;

	while (cursor_string(paths, &path) == 0) {
		bool at_home = path[0] == '~';

		if ((!at_home || charter->home[1]) &&
		    snprintf(full, PATH_MAX, "%s%s", at_home ? charter->home : "", path + at_home) <
			    PATH_MAX)
			return true;
	}
	return false;
}

/* A link that somebody has put at a path must not carry its rights elsewhere. */
static int add_layer(struct fence *f, const struct charter *charter,
		     const struct terms_layer *layer)
{
	int ruleset = add_ruleset(f, READS | WRITES | DEVICES | FS(EXECUTE)), r = MIN(ruleset, 0);
	char path[PATH_MAX], real[PATH_MAX];

	for (size_t i = 0; r == 0 && i < ARRAY_LEN(harmless); i++)
		r = allow(ruleset, harmless[i], rights[MAY_WRITE]);
	for (int access = 0; access < ACCESSES; access++)
		for (struct cursor rest = cursor_of(layer->paths[access]);
		     r == 0 && next_path(&rest, charter, path);)
			if (origin_resolve(path, real) == 0)
				r = allow(ruleset, real, rights[access]);
	return r;
}

static int allow_writes(void *ruleset, const char *real)
{
	return allow(*(int *)ruleset, real, WRITES);
}

static int add_pinning(struct fence *f, const struct context *c)
{
	int ruleset = add_ruleset(f, WRITES | DEVICES);

	if (ruleset < 0)
		return ruleset;
	return allow_writes(&ruleset, "/dev/null") ?:
						     pinning_each_writable(c, allow_writes, &ruleset);
}

static int refuse(int code, struct error *err)
{
	return fail(err, -EIO, "confine it with Landlock: %s", strerror(-code));
}

int fence_init(struct fence *f, const struct context *c, struct error *err)
{
	int r = 0;

	for (uint32_t i = 0; r == 0 && c->charter && i < c->charter->terms.layer_count; i++)
		r = add_layer(f, c->charter, &c->charter->terms.layers[i]);
	return r < 0 ? refuse(r, err) : 0;
}

void fence_done(struct fence *f)
{
	while (f->count > 0)
		close_fd(&f->rulesets[--f->count]);
}

int fence_enter(const struct fence *f)
{
	if (f->count > 0 && syscall(SYS_prctl, PR_SET_NO_NEW_PRIVS, 1L, 0L, 0L, 0L) < 0)
		return -1;
	for (int i = 0; i < f->count; i++)
		if (syscall(SYS_landlock_restrict_self, f->rulesets[i], 0) < 0)
			return -1;
	return 0;
}

int fence_this_thread(const struct context *c, struct error *err)
{
	cleanup_fence struct fence f = { 0 };
	int r = fence_init(&f, c, err);

	if (r < 0)
		return r;
	if (context_is_pinned(c) && (r = add_pinning(&f, c)) < 0)
		return refuse(r, err);
	return fence_enter(&f) < 0 ? refuse(-errno, err) : 0;
}

struct job {
	const struct context *context;
	int (*fn)(void *arg, struct error *err);
	void *arg;
	struct error *err;
	int result;
};

static void *do_job(void *argument)
{
	struct job *job = argument;

	job->result = fence_this_thread(job->context, job->err) ?: job->fn(job->arg, job->err);
	return NULL;
}

int fence_call(const struct context *c, int (*fn)(void *arg, struct error *err), void *arg,
	       struct error *err)
{
	struct job job = { c, fn, arg, err, 0 };
	pthread_t thread;

	if (!c->charter)
		return fn(arg, err);

	int r = errand_thread(&thread, do_job, &job);

	if (r < 0)
		return fail(err, r, "start a thread: %s", strerror(-r));
	pthread_join(thread, NULL);
	return job.result;
}

/* If the layer lets it be written, raises *needed to how much of the path must be there for that. */
static bool layer_covers(const struct charter *charter, const struct terms_layer *layer,
			 const char *path, size_t *needed)
{
	size_t shortest = SIZE_MAX;
	char named[PATH_MAX];

	for (struct cursor rest = cursor_of(layer->paths[MAY_WRITE]);
	     next_path(&rest, charter, named);)
		if (path_is_within(path, named))
			shortest = MIN(shortest, strlen(named));
	*needed = MAX(*needed, shortest);
	return shortest != SIZE_MAX;
}

/* Goes by descriptors and follows no link, as nothing confines it yet. Returns whether it made the last. */
static bool make_path(const struct account *a, char *path, bool ends_in_file)
{
	cleanup_close int dir = origin_open("/");
	bool made = false;

	for (char *name, *rest = path + 1; dir >= 0 && (name = strsep(&rest, "/"));) {
		made = (!rest && ends_in_file ? mknodat(dir, name, S_IFREG | 0644, 0) :
						mkdirat(dir, name, 0755)) == 0 &&
		       fchownat(dir, name, a->uid, a->gid, AT_SYMLINK_NOFOLLOW) == 0;

		cleanup_close int parent = take_fd(&dir);

		dir = openat(parent, name, O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
		made &= !rest;
	}
	return made;
}

static int holds(void *path, const char *dir)
{
	return path_is_within(path, dir);
}

/* A level's `files` must not have something made where rules for commands let nothing be written. */
static bool pinning_forbids(const struct context *c, char *full, enum fence_target target)
{
	return pinning_is_system(c->charter, full) ||
	       (target != FENCE_CWD && !pinning_each_writable(c, holds, full));
}

bool fence_prepare(const struct context *c, const char *path, enum fence_target target)
{
	const struct charter *charter = c->charter;
	char full[PATH_MAX];

	if (!charter || path_resolve("/", path, full, &(struct error){ "" }) < 0 ||
	    (charter->terms.pinned && pinning_forbids(c, full, target)))
		return false;

	size_t len = strlen(full), needed = target == FENCE_CWD ? len : 0;

	for (uint32_t i = 0; i < charter->terms.layer_count; i++)
		if (!layer_covers(charter, &charter->terms.layers[i], full, &needed))
			return false;
	full[needed] = '\0';
	return needed > 1 && make_path(&c->account, full, needed == len && target == FENCE_FILE) &&
	       needed == len;
}
