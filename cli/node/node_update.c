/* The node does the work, and goes on if this process ends. This only starts it, and watches. */
#include "cli/node/node_update.h"

#include "cli/api/api.h"
#include "cli/node/drain_text.h"
#include "cli/node/node_unlock.h"
#include "cli/node/update_input.h"
#include "cli/terminal/text.h"
#include "lib/clock.h"

#define PIECE_BYTES (256 * KIB)
/* For two reboots of a server, and for resuming what was paused. */
#define SLACK_S 1800

struct watcher {
	const struct endpoint *endpoint;
	const struct node_update_options *options;
	struct disk_key key;
	json_t *node;		   /* its last status */
	unsigned long long number; /* of the attempt */
	bool calls_off;
	bool trial_refuses_key;
	char said[32]; /* the last step that was told of */
};

static void watcher_done(struct watcher *w)
{
	explicit_bzero(&w->key, sizeof(w->key));
	json_decref(w->node);
}

#define cleanup_watcher __attribute__((cleanup(watcher_done)))

static const json_t *system_member(const struct watcher *w, const char *name)
{
	return json_object_get(json_object_get(w->node, "system"), name);
}

static bool is_in_phase(const struct watcher *w, enum update_phase phase)
{
	return strcmp(json_string_value(system_member(w, "phase")) ?: "",
		      update_phase_names[phase]) == 0;
}

static bool state_is(const struct watcher *w, const char *flag)
{
	return json_flag(json_object_get(w->node, "state"), flag);
}

static bool is_new_step(struct watcher *w, const char *step)
{
	if (strcmp(w->said, step) == 0)
		return false;
	snprintf(w->said, sizeof(w->said), "%s", step);
	return true;
}

static int look_first(struct watcher *w, struct error *err)
{
	int r = api_get(w->endpoint, "/v1/node", API_WAIT_MS, &w->node, err);

	if (r == 0 && !json_object_get(w->node, "system"))
		return fail(
			err, -ENOTSUP,
			"the node has no system slots to update: it is a dev node, boots from the "
			"network, or is of a release that cannot update itself. Replace the "
			"kernel and initramfs that it boots, and reboot it");
	return r;
}

/*
 * A wrong key must show now, and not when the node is down. But calling off a trial must not depend on
 * the system that is on trial.
 */
static int check_key(struct watcher *w, struct error *err)
{
	if (!state_is(w, "encrypted"))
		return 0;
	if (w->options->key_file && is_in_phase(w, UPDATE_ON_TRIAL))
		return disk_key_file_read(w->options->key_file, &w->key, err);
	if (w->options->key_file)
		return disk_key_file_read(w->options->key_file, &w->key, err) ?:
			       node_unlock(w->endpoint, &w->key, false, err);
	say("the node's state is encrypted, so it will come back locked; --key-file would unlock it");
	return 0;
}

static int check_drain(const struct watcher *w, struct error *err)
{
	cleanup_json json_t *drain = NULL;
	int r = api_get(w->endpoint, DRAIN_PATH, API_WAIT_MS, &drain, err);

	if (r < 0)
		return r;
	say("the node has %s", drain_running_text(drain).text);
	drain_put_obstacles(stderr, drain);
	if (json_count(drain, "unpausable") > 0 && !w->options->force)
		return fail(err, -EBUSY,
			    "the reboot would end what cannot be paused; nothing was changed. "
			    "Wait for that to end, or allow it with --force");
	return 0;
}

static int send_file(const struct watcher *w, struct span file, struct error *err)
{
	cleanup_api struct api api = API_INIT(w->endpoint);
	const char *older = w->options->older;
	struct cursor rest = cursor_of(file);
	struct span piece;
	char path[64];

	if (older && !version_is_sound(older))
		return fail(err, -EINVAL, "--older takes the file's version, such as 1.2.3");
	snprintf(path, sizeof(path), "/v1/node/update%s%s", older ? "?older=" : "", older ?: "");

	int r = api_upload_sized(&api, path, file.len, err);

	while (r == 0 && !api.reply.complete) {
		if (api.body_open && api_wants_more(&api) &&
		    cursor_take(&rest, MIN(rest.left, PIECE_BYTES), &piece) == 0)
			r = api_send(&api, piece, err);
		else
			r = api_step(&api, NULL, 0, API_SANDBOX_MS, err);
	}
	return r;
}

static int give_order(struct watcher *w, const char *path, struct error *err)
{
	const struct node_update_options *how = w->options;
	cleanup_json json_t *body = json_pack("{s:b,s:i,s:i}", "force", how->force, "drain_s",
					      how->drain_s ?: UPDATE_DRAIN_DEFAULT_S, "trial_s",
					      how->trial_s ?: UPDATE_TRIAL_DEFAULT_S);
	cleanup_answer struct answer answer = {};
	int r = body ? api_call(w->endpoint, "POST", path, body, API_WAIT_MS, &answer, err) :
		       fail(err, -ENOMEM, "out of memory");

	if (r < 0 && answer.sent && !answer.status)
		return fail(err, r, "%s. It may have begun all the same: see `kiln status`",
			    err->text);
	w->calls_off = json_flag(answer.document, "called_off");
	w->number = json_count(w->calls_off ? system_member(w, "last_update") : answer.document,
			       "number");
	return r;
}

/* Returns 1 while the node has yet to take up its work again. */
static int conclude(struct watcher *w, struct error *err)
{
	const json_t *last = system_member(w, "last_update");
	const char *outcome = json_text(last, "outcome");
	const char *running = json_text(system_member(w, "running"), "version");
	bool starts = !json_flag(w->node, "ready") && !json_text(w->node, "problem")[0] &&
		      !state_is(w, "locked");
	bool resumes = json_flag(w->node, "ready") && !json_flag(w->node, "draining") &&
		       json_count(w->node, "to_resume") > 0;

	if (starts || resumes) {
		if (is_new_step(w, starts ? "starts" : "resumes"))
			say("the node %s",
			    starts ? "is starting" : "is resuming what it has paused");
		return 1;
	}
	if (json_count(last, "number") != w->number)
		return fail(err, -ECANCELED, "%s; it runs version %s",
			    json_count(last, "number") < w->number ?
				    "the node restarted before it had drained" :
				    "another update has been begun on the node",
			    running);
	if (w->calls_off || strcmp(outcome, update_outcome_names[UPDATE_CONFIRMED]) == 0)
		return 0;
	return fail(err, -ECANCELED,
		    "the change to version %s was %s: %s. The node runs version %s%s",
		    json_text(last, "version"), outcome, json_text(last, "reason"), running,
		    state_is(w, "locked") ? ", and is locked" : "");
}

/* A key that is offered again and again keeps the node from looking at the right one. */
static void unlock(struct watcher *w, bool on_trial)
{
	struct error err;

	if (!w->key.text[0] || (on_trial && w->trial_refuses_key)) {
		if (is_new_step(w, "locked"))
			say("the node is locked; its trial waits an hour for `kiln node unlock`");
		return;
	}

	int r = node_unlock(w->endpoint, &w->key, false, &err);

	if (r < 0 && is_new_step(w, on_trial ? "unlocks the trial" : "unlocks"))
		say("unlocking the node: %s", err.text);
	/* The old system may yet take a key that the new one refuses. */
	if (on_trial)
		w->trial_refuses_key = r == -ENOKEY;
	else if (r == -ENOKEY || (r < 0 && json_text(w->node, "problem")[0]))
		explicit_bzero(&w->key, sizeof(w->key));
}

/* Returns 1 while there is more to come. */
static int judge(struct watcher *w, struct error *err)
{
	bool on_trial = is_in_phase(w, UPDATE_ON_TRIAL);

	if (is_in_phase(w, UPDATE_DRAINING)) {
		if (is_new_step(w, "drains"))
			say("the node is draining; from here on it needs nothing of this command");
	} else if (state_is(w, "locked") && (on_trial || w->key.text[0])) {
		if (!on_trial || !w->calls_off)
			unlock(w, on_trial);
	} else if (!on_trial) {
		return conclude(w, err);
	} else if (is_new_step(w, "trial") && !w->calls_off) {
		say("version %s has started, and is on trial",
		    json_text(system_member(w, "running"), "version"));
	}
	return 1;
}

static int follow(struct watcher *w, struct error *err)
{
	const struct node_update_options *how = w->options;
	uint64_t wait_s = (uint64_t)(how->drain_s ?: UPDATE_DRAIN_DEFAULT_S) +
			  (how->trial_s ?: UPDATE_TRIAL_DEFAULT_S) + SLACK_S +
			  (state_is(w, "encrypted") ? UPDATE_UNLOCK_MAX_S : 0);
	uint64_t end_ms = monotonic_ms() + wait_s * 1000;

	do {
		cleanup_answer struct answer answer = {};
		int r = api_call(w->endpoint, "GET", "/v1/node", NULL, API_TRY_MS, &answer, err);

		/* Even a system that refuses our certificate will be gone at the end of its trial. */
		if (r < 0 || !json_object_get(answer.document, "system"))
			continue;
		json_decref(w->node);
		w->node = json_incref(answer.document);
		if ((r = judge(w, err)) <= 0)
			return r;
		fail(err, 0, "`kiln status` shows how far it is");
	} while (api_pause(end_ms));
	return fail(err, -ETIMEDOUT,
		    "gave up waiting for the node: %s. If it hangs, a reset brings back the system "
		    "that was last confirmed",
		    err->text);
}

static bool runs_already(const struct watcher *w, const struct release *release)
{
	const json_t *running = system_member(w, "running");

	return is_in_phase(w, UPDATE_IDLE) &&
	       strcmp(json_text(running, "version"), release->version) == 0 &&
	       strcmp(json_text(running, "build"), release->build) == 0;
}

int node_update(const struct endpoint *endpoint, const char *path,
		const struct node_update_options *options, struct error *err)
{
	cleanup_watcher struct watcher w = { .endpoint = endpoint, .options = options };
	cleanup_update_input struct update_input input = UPDATE_INPUT_INIT;
	int r = update_input_read(&input, path, err) ?: look_first(&w, err);

	if (r == 0 && runs_already(&w, &input.head.manifest.release))
		return 1;
	if (r < 0 || (r = check_key(&w, err)) < 0 || (r = check_drain(&w, err)) < 0)
		return r;
	say("sending version %s (%s)", input.head.manifest.release.version,
	    text_amount((double)input.bytes.len).text);
	r = send_file(&w, buf_span(&input.bytes), err);
	r = r ?: give_order(&w, "/v1/node/update/start", err);
	return r ?: follow(&w, err);
}

int node_rollback(const struct endpoint *endpoint, const struct node_update_options *options,
		  struct error *err)
{
	cleanup_watcher struct watcher w = { .endpoint = endpoint, .options = options };
	int r = look_first(&w, err) ?: check_key(&w, err);

	if (r == 0 && is_in_phase(&w, UPDATE_IDLE))
		r = check_drain(&w, err);
	r = r ?: give_order(&w, "/v1/node/rollback", err);
	return r ?: follow(&w, err);
}
