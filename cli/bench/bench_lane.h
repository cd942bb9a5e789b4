/* One of the connections of `kiln bench`, which times one request at a time. */
#pragma once

#include "cli/api/api.h"
#include "cli/bench/bench_tally.h"

struct lane {
	struct api api;
	bool busy;
	bool has_result;
	uint64_t began_us, ended_us;
	enum bench_series start; /* of a run; BENCH_SERIES if the result names none that we know */
};

/*
 * Of the errors here, -EREMOTEIO is a miss: the node said no, or the command failed. -ECANCELED
 * means a signal (see interrupt.h). After any other, the node cannot be measured.
 */

/* A request that the gateway answers by itself. It connects first if need be. */
int lane_ping(struct lane *lane, struct error *err);

/* Queues a run or an exec. The lane is busy until lanes_wait() gives it back. */
int lane_start(struct lane *lane, const char *path, const json_t *request, struct error *err);
/* Waits until one of the busy lanes has ended, sets *ended, and returns what came of it. */
int lanes_wait(struct lane *lanes, size_t count, struct lane **ended, struct error *err);
/* Both, for one lane. */
int lane_command(struct lane *lane, const char *path, const json_t *request, struct error *err);

/* These move a file of BENCH_FILE_MIB. */
int lane_upload(struct lane *lane, const char *path, struct error *err);
int lane_download(struct lane *lane, const char *path, struct error *err);

/* Waits for so long, or until a signal. */
int lane_rest(int ms, struct error *err);

static inline uint64_t lane_us(const struct lane *lane)
{
	return lane->ended_us - lane->began_us;
}
