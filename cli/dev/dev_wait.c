#include "cli/dev/dev_wait.h"

#include <fcntl.h>
#include <poll.h>

#include "cli/api/api.h"
#include "cli/dev/console.h"
#include "cli/dev/qemu.h"
#include "cli/node/node_unlock.h"
#include "cli/terminal/text.h"
#include "lib/clock.h"
#include "lib/util.h"

#define BOOT_WAIT_S 900
/* From when the console says that the node is ready. */
#define ANSWER_WAIT_S 30
#define PROBE_WAIT_MS 5000
#define CHECK_EVERY_MS 50
#define LAST_LINES 15

/* What the console has said of the present boot. */
struct boot {
	bool ready;
	bool locked;
	bool failed;
	struct error why;
};

/* A node that could not start may since have been mended or rebooted, so the last word counts. */
static void read_console(struct console *console, bool finished, bool relay, struct boot *boot)
{
	struct span line, words;

	while (console_next(console, finished, &line)) {
		enum console_kind kind = console_classify(line, &words);
		int len = (int)words.len;

		if (kind == CONSOLE_CANNOT_START || kind == CONSOLE_PANIC) {
			boot->failed = true;
			fail(&boot->why, 0, "%s%.*s",
			     kind == CONSOLE_PANIC ? "the node's kernel stopped: " : "", len,
			     words.data);
		} else if (kind != CONSOLE_OTHER && kind != CONSOLE_LOCKED && relay) {
			say("%.*s", len, words.data);
		}
		boot->locked |= kind == CONSOLE_LOCKED;
		if (kind == CONSOLE_NEW_BOOT || kind == CONSOLE_READY)
			*boot = (struct boot){ .ready = kind == CONSOLE_READY };
	}
}

static void show_last_lines(const struct dev_dir *dir, const char *name)
{
	cleanup_console struct console log =
		CONSOLE_INIT(openat(dir->fd, name, O_RDONLY | O_CLOEXEC));
	struct span line;
	size_t left = 0;

	while (console_next(&log, true, &line))
		left++;
	lseek(log.fd, 0, SEEK_SET);
	for (; left > 0 && console_next(&log, true, &line); left--) {
		if (left <= LAST_LINES && line.len > 0)
			say("%s: %.*s", name, (int)line.len, line.data);
	}
}

static int probe(const struct dev_dir *dir, struct error *err)
{
	cleanup_json json_t *node = NULL;
	struct endpoint endpoint;
	int r = endpoint_of_dev(&endpoint, dir, err);

	r = r ?: api_get(&endpoint, "/v1/node", PROBE_WAIT_MS, &node, err);
	if (r == 0 && !json_is_true(json_object_get(node, "ready")))
		return fail(err, -EAGAIN, "the node answers, but says that it is not ready");
	return r;
}

/* The key lies beside the disk, so this is for trying encryption out, and protects nothing. */
static int unlock(const struct dev_dir *dir, struct error *err)
{
	uint64_t end_ms = monotonic_ms() + ANSWER_WAIT_S * 1000ULL;
	cleanup_disk_key struct disk_key key = {};
	cleanup_json json_t *node = NULL;
	char path[ENDPOINT_PATH_SIZE];
	struct endpoint endpoint;
	int r = endpoint_of_dev(&endpoint, dir, err);

	if (r < 0)
		return r;
	do
		r = api_get(&endpoint, "/v1/node", PROBE_WAIT_MS, &node, err);
	while (r < 0 && r != -EKEYREJECTED && api_pause(end_ms));

	const json_t *state = json_object_get(node, "state");
	bool first = json_flag(state, "needs_first_key");

	if (r < 0 || !json_flag(state, "locked") || json_flag(state, "unlocking"))
		return r;
	snprintf(path, sizeof(path), "%s/" DEV_DISK_KEY, dir->path);
	say("%s the state with the key in %s", first ? "encrypting" : "unlocking", path);
	r = first && !dev_dir_has(dir, DEV_DISK_KEY) ? disk_key_file_make(path, &key, err) :
						       disk_key_file_read(path, &key, err);
	return r ?: node_unlock(&endpoint, &key, first, err);
}

int dev_wait_ready(const struct dev_dir *dir, bool was_running, struct error *err)
{
	cleanup_console struct console console =
		CONSOLE_INIT(openat(dir->fd, DEV_CONSOLE, O_RDONLY | O_CLOEXEC));
	uint64_t end_ms = monotonic_ms() + BOOT_WAIT_S * 1000ULL;
	struct boot boot = {};
	bool announced = false;

	for (bool relay = !was_running;; relay = true) {
		/* In this order, so that the last words of a QEMU that has gone are read. */
		bool gone = !qemu_running(dir);
		int r = 0;

		read_console(&console, gone, relay, &boot);
		if (boot.failed)
			return fail(err, -EHOSTDOWN, "%s", boot.why.text);
		if (gone) {
			show_last_lines(dir, DEV_CONSOLE);
			show_last_lines(dir, DEV_QEMU_LOG);
			return fail(err, -ECHILD, "QEMU exited before the node was ready");
		}
		if (boot.locked && (r = unlock(dir, err)) < 0)
			return r;
		boot.locked = false;
		if (boot.ready != announced) {
			announced = boot.ready;
			end_ms = monotonic_ms() +
				 (announced ? ANSWER_WAIT_S : BOOT_WAIT_S) * 1000ULL;
		}
		/* QEMU accepts connections before the node listens, so asking sooner only stalls. */
		if (announced || was_running) {
			r = probe(dir, err);
			if (r == 0 || r == -EKEYREJECTED)
				return r;
		}
		if (monotonic_ms() >= end_ms) {
			show_last_lines(dir, DEV_CONSOLE);
			return announced ? r :
					   fail(err, -ETIMEDOUT, "the node is not ready after %d s",
						BOOT_WAIT_S);
		}
		poll(NULL, 0, CHECK_EVERY_MS);
	}
}
