#include "cli/node/node_unlock.h"

#include "cli/api/api.h"
#include "cli/local/files.h"
#include "cli/terminal/text.h"
#include "lib/clock.h"

#define KEY_FILE_BYTES_MAX (64 * KIB)
/* Longer than the node waits for its disks, or holds back after a wrong key. */
#define OFFER_MS (2ULL * 60 * 1000)
/* For which it may say nothing while it works, as its broker starts again. */
#define SILENCE_MS (2ULL * 60 * 1000)

int disk_key_file_read(const char *path, struct disk_key *key, struct error *err)
{
	struct buf text = BUF_INIT(KEY_FILE_BYTES_MAX);
	int r = files_read(path, &text, err);

	if (r == 0 && (r = disk_key_parse(buf_span(&text), key, err)) < 0)
		fail(err, r, "%s: %s", path, err->text);
	buf_wipe(&text);
	return r;
}

int disk_key_file_make(const char *path, struct disk_key *key, struct error *err)
{
	char line[DISK_KEY_SIZE + 1];
	int r = disk_key_make(key, err);

	if (r < 0)
		return r;
	snprintf(line, sizeof(line), "%s\n", key->text);
	r = files_create(path, span_text(line), PRIVATE_MODE, err);
	explicit_bzero(line, sizeof(line));
	return r;
}

/* A node that is busy, or has just had a wrong key, has not looked at this one. */
static int offer(const struct endpoint *endpoint, const char *method, const char *path,
		 const json_t *body, struct error *err)
{
	uint64_t end_ms = monotonic_ms() + OFFER_MS;
	bool is_safe_to_repeat = !json_object_get(body, "new_key");

	if (!body)
		return fail(err, -ENOMEM, "out of memory");
	for (bool said = false;; said = true) {
		cleanup_answer struct answer answer = {};
		int r = api_call(endpoint, method, path, body, API_SANDBOX_MS, &answer, err);

		bool waits = answer.status == HTTP_STATUS_TOO_MANY_REQUESTS ||
			     (answer.status == HTTP_STATUS_SERVICE_UNAVAILABLE &&
			      is_safe_to_repeat);

		if (r < 0 && !is_safe_to_repeat && answer.sent && !waits &&
		    (!answer.status ||
		     strcmp(json_text(answer.document, "code"), "not_ready") == 0))
			return fail(err, r,
				    "%s. Keep both keys: `kiln node unlock` tells which one it has",
				    err->text);
		if (strcmp(json_text(answer.document, "code"), "wrong_key") == 0)
			return -ENOKEY;
		if (r == 0 || !waits)
			return r;
		if (!said)
			say("waiting: %s", err->text);
		if (!api_pause(end_ms))
			return r;
	}
}

/* The node says how far it is, so only its silence has a limit: a move takes as long as it takes. */
static int await_mount(const struct endpoint *endpoint, struct error *err)
{
	uint64_t end_ms = monotonic_ms() + SILENCE_MS;

	do {
		cleanup_answer struct answer answer = {};
		int r = api_call(endpoint, "GET", "/v1/node", NULL, API_TRY_MS, &answer, err);
		const json_t *state = json_object_get(answer.document, "state");
		const char *problem = json_text(answer.document, "problem");

		if (r < 0 && !api_may_recover(r, &answer))
			return r;
		if (r < 0)
			continue;
		if (json_count(state, "disks") > 0)
			return 0;
		if (!json_flag(state, "unlocking"))
			return fail(err, -EHOSTDOWN, "the node took the key, but %s%s",
				    problem[0] ? "cannot start: " :
						 "is locked again; has it rebooted?",
				    problem);
		end_ms = monotonic_ms() + SILENCE_MS;
	} while (api_pause(end_ms));
	return fail(err, -ETIMEDOUT, "the node took the key, and no longer answers: %s", err->text);
}

int node_unlock(const struct endpoint *endpoint, const struct disk_key *key, bool first,
		struct error *err)
{
	cleanup_json json_t *body = json_pack("{ss sb}", "key", key->text, "first", first);

	return offer(endpoint, "POST", "/v1/node/unlock", body, err) ?: await_mount(endpoint, err);
}

int node_change_key(const struct endpoint *endpoint, const struct disk_key *key,
		    const struct disk_key *new_key, struct error *err)
{
	cleanup_json json_t *body = json_pack("{ss ss}", "key", key->text, "new_key",
					      new_key->text);

	return offer(endpoint, "PUT", "/v1/node/disk-key", body, err);
}
