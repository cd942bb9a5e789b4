#include "cli/template/build_watch.h"

#include <signal.h>

#include "cli/api/route.h"
#include "cli/terminal/interrupt.h"
#include "cli/terminal/text.h"
#include "lib/clock.h"
#include "lib/msg/template_msg.h"

#define POLL_MS 250
#define RECOVER_MS 60000

struct watch {
	struct api *api;
	bool quiet;
	char id[BUILD_ID_SIZE];
	unsigned long long after;
};

static int start(struct watch *w, const json_t *request, struct error *err)
{
	int r = api_ask(w->api, "POST", ROUTE_BUILDS, request, API_SANDBOX_MS, err);
	const char *id = json_text(w->api->reply.document, "id");

	if (r == 0 && (!id[0] || strlen(id) >= sizeof(w->id)))
		return fail(err, -EBADMSG, "the node gave \"%s\", which is not a build's id", id);
	if (r == 0)
		memcpy(w->id, id, strlen(id) + 1);
	return r;
}

static void print_log(const json_t *entries)
{
	for (size_t i = 0; i < json_array_size(entries); i++) {
		const json_t *entry = json_array_get(entries, i);
		struct span text = json_span(json_object_get(entry, "text"));

		/* An error is the build's problem, which our caller reports. */
		if (strcmp(json_text(entry, "level"), "error") != 0)
			text_put_lines(stderr, "", text.len > 0 ? text : span_text("\n"));
	}
}

/* Returns 1 if it has ended and all of its log has been read, 0 or an error. */
static int read_more(struct watch *w, struct error *err)
{
	char query[32];

	snprintf(query, sizeof(query), "?after=%llu", w->after);

	int r = api_ask(w->api, "GET", route_named(ROUTE_BUILDS, w->id, query).text, NULL,
			API_WAIT_MS, err);

	if (r < 0)
		return r;

	const json_t *build = w->api->reply.document;
	const char *state = json_text(build, "state");
	bool has_more = json_count(build, "next") > w->after;

	if (has_more && !w->quiet)
		print_log(json_object_get(build, "log"));
	w->after = MAX(w->after, json_count(build, "next"));
	if (strcmp(state, "ready") == 0 || strcmp(state, "failed") == 0)
		return !has_more;
	poll(NULL, 0, POLL_MS);
	return 0;
}

static int follow(struct watch *w, struct error *err)
{
	uint64_t give_up_ms = 0;

	while (!interrupt_signal()) {
		int r = read_more(w, err);
		const struct reply *reply = &w->api->reply;
		struct answer answer = { .status = reply->complete ? reply->parser.status_code :
								     0 };

		if (r > 0)
			break;
		give_up_ms = r == 0 ? 0 : give_up_ms ?: monotonic_ms() + RECOVER_MS;
		if (r < 0 && !(api_may_recover(r, &answer) && api_pause(give_up_ms)))
			return fail(
				err, r,
				"lost track of the build %s: %s. If it goes on, `kiln template ls` "
				"will show its result",
				w->id, err->text);
	}
	return 0;
}

static void cancel(struct watch *w)
{
	struct error err;

	if (api_ask(w->api, "DELETE", route_named(ROUTE_BUILDS, w->id, "").text, NULL, API_WAIT_MS,
		    &err) < 0)
		say("cannot cancel the build %s: %s", w->id, err.text);
	else if (strcmp(json_text(w->api->reply.document, "state"), "ready") == 0)
		say("the build was ready already, and stays");
	else
		say("the build is cancelled");
}

int build_watch(struct api *api, const json_t *request, bool quiet, struct error *err)
{
	struct watch w = { .api = api, .quiet = quiet };
	/* First, or a signal could leave a build whose id we never learnt. */
	int r = interrupt_catch(err);

	if (r < 0)
		return r;
	r = start(&w, request, err) ?: follow(&w, err);
	interrupt_release();
	if (interrupt_signal() && w.id[0])
		cancel(&w);
	if (interrupt_signal())
		raise(interrupt_signal());
	return r;
}
