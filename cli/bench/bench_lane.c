#include "cli/bench/bench_lane.h"

#include "cli/terminal/interrupt.h"
#include "lib/clock.h"
#include "lib/util.h"

/* No route has this path. All that exist ask the broker, and so are more than the floor. */
#define PING_PATH "/v1/bench"
#define FILE_BYTES (BENCH_FILE_MIB * MIB)
#define PIECE_BYTES (64 * KIB)
/* A signal that comes just before a wait is noticed after this. */
#define SLICE_MS 200

static int check_signal(struct error *err)
{
	return interrupt_signal() ? fail(err, -ECANCELED, "interrupted") : 0;
}

int lane_rest(int ms, struct error *err)
{
	poll(NULL, 0, ms);
	return check_signal(err);
}

int lane_ping(struct lane *lane, struct error *err)
{
	lane->began_us = monotonic_us();

	int r = check_signal(err) ?: api_ask(&lane->api, "GET", PING_PATH, NULL, API_WAIT_MS, err);

	lane->ended_us = monotonic_us();
	return r == -EREMOTEIO && reply_refused_as(&lane->api.reply, "not_found") ? 0 : r;
}

/* Waits until a busy lane has something to do, and sets *ready. */
static int await_ready(struct lane *lanes, size_t count, struct lane **ready, struct error *err)
{
	struct pollfd watched[BENCH_PARALLEL_MAX];
	uint64_t end_ms = monotonic_ms() + API_SANDBOX_MS;

	while (check_signal(err) == 0) {
		for (size_t i = 0; i < count; i++) {
			const struct connection *c = &lanes[i].api.connection;

			*ready = &lanes[i];
			watched[i] = (struct pollfd){ .fd = -1 };
			if (!lanes[i].busy)
				continue;
			if (tls_pending(c->tls))
				return 0;
			watched[i] = (struct pollfd){ .fd = c->fd, .events = connection_events(c) };
		}
		if (poll(watched, count, SLICE_MS) < 0 && errno != EINTR)
			return fail(err, -errno, "cannot wait for the node: %m");
		for (size_t i = 0; i < count; i++) {
			*ready = &lanes[i];
			if (watched[i].revents)
				return 0;
		}
		if (monotonic_ms() > end_ms)
			return fail(err, -ETIMEDOUT, "%s has stopped answering",
				    lanes->api.endpoint->url);
	}
	return -ECANCELED;
}

static int step(struct lane *lanes, size_t count, struct lane **ready, struct error *err)
{
	return await_ready(lanes, count, ready, err) ?:
		       api_step(&(*ready)->api, NULL, 0, API_WAIT_MS, err);
}

static enum bench_series series_of(const char *start)
{
	if (strcmp(start, "warm") == 0)
		return BENCH_RUN_WARM;
	if (strcmp(start, "restore") == 0)
		return BENCH_RUN_RESTORE;
	return strcmp(start, "boot") == 0 ? BENCH_RUN_BOOT : BENCH_SERIES;
}

static int on_event(void *context, const json_t *event, struct error *err)
{
	struct lane *lane = context;
	const json_t *code = json_object_get(event, "exit_code");

	if (strcmp(json_text(event, "type"), "error") == 0)
		return reply_refusal(event, err);
	if (strcmp(json_text(event, "type"), "result") != 0)
		return 0;
	lane->ended_us = monotonic_us();
	lane->has_result = true;
	lane->start = series_of(json_text(event, "start"));
	if (json_flag(event, "timed_out"))
		return fail(err, -EREMOTEIO, "the command timed out");
	if (!json_is_integer(code))
		return fail(err, -EREMOTEIO, "the command was ended by signal %llu",
			    json_count(event, "signal"));
	if (json_integer_value(code) != 0)
		return fail(err, -EREMOTEIO, "the command exited with %lld",
			    (long long)json_integer_value(code));
	return 0;
}

/* Called once the head is queued, so that a connection which had to be made again is not timed. */
static int begin(struct lane *lane, int r)
{
	lane->began_us = monotonic_us();
	lane->has_result = false;
	lane->busy = r == 0;
	return r;
}

int lane_start(struct lane *lane, const char *path, const json_t *request, struct error *err)
{
	struct api *api = &lane->api;
	int r = begin(lane, check_signal(err) ?: api_stream(api, path, on_event, lane, err));

	r = r ?: api_send_line(api, request, err);
	return r ?: api_send(api, (struct span){}, err);
}

int lanes_wait(struct lane *lanes, size_t count, struct lane **ended, struct error *err)
{
	int r;

	do
		r = step(lanes, count, ended, err);
	while (r == 0 && !(*ended)->api.reply.complete);
	(*ended)->busy = false;
	if (r == 0 && !(*ended)->has_result)
		return fail(err, -EBADMSG, "the node's reply has no result");
	return r;
}

int lane_command(struct lane *lane, const char *path, const json_t *request, struct error *err)
{
	return lane_start(lane, path, request, err) ?: lanes_wait(lane, 1, &lane, err);
}

static int end(struct lane *lane, int r)
{
	lane->ended_us = monotonic_us();
	lane->busy = false;
	return r;
}

int lane_upload(struct lane *lane, const char *path, struct error *err)
{
	static char piece[PIECE_BYTES];
	struct api *api = &lane->api;
	size_t left = FILE_BYTES;

	memset(piece, 'k', sizeof(piece));

	int r = begin(lane, api_upload(api, path, err));

	while (r == 0 && !api->reply.complete) {
		if (api->body_open && api_wants_more(api)) {
			size_t len = MIN(left, sizeof(piece));

			r = api_send(api, span_of(piece, len), err);
			left -= len;
		} else {
			r = step(lane, 1, &lane, err);
		}
	}
	if (r == 0 && api->body_open)
		r = fail(err, -EREMOTEIO, "the node answered before it had the whole file");
	return end(lane, r);
}

static int on_bytes(void *context, struct span bytes, struct error *err)
{
	size_t *left = context;

	if (bytes.len > *left)
		return fail(err, -EREMOTEIO, "the file came back longer");
	*left -= bytes.len;
	return 0;
}

int lane_download(struct lane *lane, const char *path, struct error *err)
{
	size_t left = FILE_BYTES;
	int r = begin(lane, api_download(&lane->api, path, on_bytes, &left, err));

	while (r == 0 && !lane->api.reply.complete)
		r = step(lane, 1, &lane, err);
	if (r == 0 && left > 0)
		r = fail(err, -EREMOTEIO, "the file came back shorter");
	return end(lane, r);
}
