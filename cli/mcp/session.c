#include "cli/mcp/session.h"

#include <stdio.h>

#include "cli/terminal/interrupt.h"
#include "cli/terminal/text.h"
#include "lib/clock.h"

#define PROGRESS_MS 10000

static bool must_stop(const struct session *s)
{
	return interrupt_signal() || s->client.gone;
}

bool session_is_given_up(const struct session *s)
{
	return s->client.cancelled || must_stop(s);
}

/* Sees to the client and the leases. Returns when to call again. */
static uint64_t tend(struct session *s, const struct pollfd watched[2])
{
	if (watched[0].revents)
		client_hear(&s->client);
	if (watched[1].revents)
		interrupt_drain();
	if (monotonic_ms() >= s->renew_ms) {
		boxes_renew(s);
		s->renew_ms = monotonic_ms() + SESSION_RENEW_MS;
	}
	return s->renew_ms;
}

static int ms_until(uint64_t when_ms)
{
	return (int)(when_ms - MIN(when_ms, monotonic_ms()));
}

static void tell_progress(struct session *s, bool held)
{
	char text[ERROR_SIZE];

	snprintf(text, sizeof(text), "waiting for an approver to run `kiln approve %s`",
		 s->api.reply.approval);
	client_tell_progress(&s->client, held ? text : "still running");
}

int session_await(struct session *s, uint64_t wait_ms, struct error *err)
{
	uint64_t end_ms = monotonic_ms() + wait_ms, progress_ms = monotonic_ms() + PROGRESS_MS;
	uint64_t give_up_ms = NEVER;
	bool was_held = false;

	for (uint64_t due_ms = s->renew_ms; !s->api.reply.complete;) {
		struct pollfd watched[] = { client_poll(&s->client), { s->signals, POLLIN, 0 } };

		/* While it waits for an approver, nothing has been made. */
		if (session_is_given_up(s))
			give_up_ms = MIN(give_up_ms, monotonic_ms() + (was_held ? 0 : s->grace_ms));
		if (monotonic_ms() >= give_up_ms)
			return fail(err, -ECANCELED, "the call was cancelled");

		int r = api_step(&s->api, watched, ARRAY_LEN(watched),
				 ms_until(MIN(MIN(end_ms, give_up_ms), MIN(due_ms, progress_ms))),
				 err);
		bool held = s->api.held_until_ms > 0;

		/* The wait for an approver is not the command's. */
		if (held || was_held)
			end_ms = MAX(s->api.held_until_ms, monotonic_ms() + wait_ms);
		if (r < 0 && (r != -ETIMEDOUT || monotonic_ms() >= end_ms))
			return r;
		if (!s->api.reply.complete && monotonic_ms() >= end_ms)
			return fail(err, -ETIMEDOUT, "the node did not finish its answer in time");
		if (monotonic_ms() >= progress_ms || (held && !was_held)) {
			tell_progress(s, held);
			progress_ms = monotonic_ms() + PROGRESS_MS;
		}
		was_held = held;
		due_ms = tend(s, watched);
	}
	return 0;
}

int session_ask(struct session *s, const char *method, const char *path, json_t *body,
		struct error *err)
{
	cleanup_json json_t *taken = body;

	if (!body && strcmp(method, "GET") != 0)
		return fail(err, -ENOMEM, "out of memory");

	int r = api_begin(&s->api, method, path, taken, err);

	return r ?: session_await(s, API_STORAGE_MS, err);
}

/* The node's own words are given whole, as their end names the rule. */
static void explain(struct session *s, int code, const struct error *err, struct content *out)
{
	const json_t *problem = code == -EREMOTEIO ? s->api.reply.document : NULL;

	out->failed = true;
	if (json_text(problem, "message")[0])
		content_say(out, "%s: %s", json_text(problem, "code"),
			    json_text(problem, "message"));
	else
		content_say(out, "%s", err->text);
}

/*
 * No result leaves without its labels. Only the node's answer here shows that a sandbox has ended: a
 * cell's refusal may be the guest's own words.
 */
static void vet(struct session *s, struct box *box, struct content *out)
{
	struct error err;
	int r = box_spread_labels(s, box, &err);

	if (r == 0)
		return;
	out->text.len = 0;
	json_array_clear(out->images);
	out->failed = true;
	if (r != -EREMOTEIO || !reply_refused_as(&s->side.reply, "sandbox_not_found")) {
		content_say(out, "The result is withheld, as the sandbox's labels are unknown: %s",
			    err.text);
		return;
	}
	content_say(out, "The sandbox %s has ended; its files and any result are lost. %s",
		    box->name,
		    strcmp(box->name, MAIN_BOX) == 0 ? "The next call gets a fresh one." :
						       "Spawn it again.");
	box_end(s, box, &err);
}

static void serve_call(struct session *s, const json_t *call)
{
	const struct tool *tool = tool_named(json_text(call, "name"));
	json_t *arguments = json_object_get(call, "arguments");
	cleanup_content struct content out = content_new();
	struct error err;

	s->used = NULL;
	/* Or an earlier call's refusal could be given as this one's. */
	reply_done(&s->api.reply);
	if (json_is_null(arguments))
		arguments = NULL;

	int r = tool_check(tool, arguments, &err) ?: tool->run(s, arguments, &out, &err);

	if (r < 0)
		explain(s, r, &err, &out);
	/* To hang up is to cancel. */
	if (!s->api.reply.complete)
		api_done(&s->api);
	if (s->used && !must_stop(s))
		vet(s, s->used, &out);
	client_answer(&s->client, content_result(&out));
}

void session_serve(struct session *s)
{
	struct error err;

	for (uint64_t due_ms = 0; !must_stop(s);) {
		struct pollfd watched[] = { client_poll(&s->client), { s->signals, POLLIN, 0 } };
		const json_t *call = client_next_call(&s->client);

		if (call)
			serve_call(s, call);
		else if (s->client.ended)
			break;
		else
			poll(watched, ARRAY_LEN(watched), ms_until(due_ms));
		due_ms = tend(s, watched);
	}
	for (struct box *box = s->boxes; box < s->boxes + SESSION_BOXES_MAX; box++)
		if (box->name[0] && box_end(s, box, &err) < 0)
			say("%s", err.text);
}
