#include "supervisor/gateway/sandbox/save_request.h"

#include "supervisor/gateway/json/field.h"
#include "supervisor/gateway/json/json_load.h"

#define E2B_RETENTION "pausedRetentionSeconds"
#define E2B_RETENTION_MIN_S 3600

const char *const on_timeout_names[ON_TIMEOUTS] = {
	[TIMEOUT_KILL] = "kill",
	[TIMEOUT_PAUSE] = "pause",
	[TIMEOUT_PAUSE_DISK] = "pause_disk",
};

/* *ms is left alone if the member is absent. */
static int read_time(json_t *body, const char *name, uint64_t unit_ms, uint64_t min_units,
		     uint64_t max_ms, uint64_t *ms, struct problem *problem)
{
	uint64_t units = 0;
	int r = field_number(field_of(body, name), name, min_units, max_ms / unit_ms, &units,
			     problem);

	if (units > 0)
		*ms = units * unit_ms;
	return r;
}

static int read_e2b_retention(json_t *body, uint64_t *retention_ms, struct problem *problem)
{
	return read_time(body, E2B_RETENTION, 1000, E2B_RETENTION_MIN_S, SANDBOX_RETENTION_MAX_MS,
			 retention_ms, problem);
}

int save_request_read(enum save_api api, json_t *body, struct storage_request *q,
		      struct problem *problem)
{
	static const struct {
		enum storage_action action;
		const char *names[3];
	} forms[SAVE_APIS] = {
		[SAVE_V1_PAUSE] = { STORAGE_PAUSE, { "disk_only" } },
		[SAVE_V1_CHECKPOINT] = { STORAGE_CHECKPOINT, { "name", "disk_only" } },
		[SAVE_V1_ROLLBACK] = { STORAGE_ROLLBACK, { "checkpoint" } },
		[SAVE_V1_FORK] = { STORAGE_FORK, { "count", "timeout_ms" } },
		/* A guest that does not answer is never saved, so the second changes nothing. */
		[SAVE_E2B_PAUSE] = { STORAGE_PAUSE, { "memory", "requireHealthyGuest" } },
		[SAVE_E2B_SNAPSHOT] = { STORAGE_CHECKPOINT, { "name", "memory" } },
		[SAVE_E2B_FORK] = { STORAGE_FORK, { "count", "timeout" } },
		[SAVE_E2B_RETENTION] = { STORAGE_RETAIN, { E2B_RETENTION } },
	};
	const char *name = api == SAVE_V1_ROLLBACK ? "checkpoint" : "name";
	bool with_memory = true, either;
	uint64_t count = 1;

	*q = (struct storage_request){ .action = forms[api].action,
				       .life_ms = SANDBOX_LIFE_DEFAULT_MS };
	/* After the first of these, a member that this form lacks is known to be absent. */
	if (json_check_members(body, forms[api].names, "the request", problem) < 0 ||
	    field_name(body, name, q->name, sizeof(q->name), problem) < 0 ||
	    field_flag(body, "disk_only", &q->disk_only, problem) < 0 ||
	    field_flag(body, "memory", &with_memory, problem) < 0 ||
	    field_flag(body, "requireHealthyGuest", &either, problem) < 0 ||
	    field_number(field_of(body, "count"), "count", 1, FORKS_MAX, &count, problem) < 0 ||
	    read_time(body, "timeout_ms", 1, 1, SANDBOX_LIFE_MAX_MS, &q->life_ms, problem) < 0 ||
	    read_time(body, "timeout", 1000, 1, SANDBOX_LIFE_MAX_MS, &q->life_ms, problem) < 0 ||
	    read_e2b_retention(body, &q->retention_ms, problem) < 0)
		return -EINVAL;
	if (api == SAVE_V1_ROLLBACK && !q->name[0])
		return problem_invalid(problem, "checkpoint is required");
	if (api == SAVE_E2B_RETENTION && !json_object_get(body, E2B_RETENTION))
		return problem_invalid(problem, E2B_RETENTION " is required, and may be null");
	q->disk_only |= !with_memory;
	q->replace = api == SAVE_E2B_SNAPSHOT;
	q->limit = count;
	return 0;
}

static int check_lifecycle(const struct lifecycle *lifecycle, struct problem *problem)
{
	if (lifecycle->auto_resume && lifecycle->on_timeout == TIMEOUT_PAUSE_DISK)
		return problem_invalid(problem,
				       "a sandbox that is paused without its memory cannot resume "
				       "by itself, as none of its programs would be running");
	return 0;
}

int lifecycle_read_v1(json_t *body, struct lifecycle *lifecycle, struct problem *problem)
{
	const json_t *action = field_of(body, "on_timeout");

	*lifecycle = (struct lifecycle){ .on_timeout = TIMEOUT_KILL };
	while (action && !field_is(action, on_timeout_names[lifecycle->on_timeout]))
		if (++lifecycle->on_timeout == ON_TIMEOUTS)
			return problem_invalid(problem,
					       "on_timeout must be kill, pause or pause_disk");
	if (field_flag(body, "auto_resume", &lifecycle->auto_resume, problem) < 0 ||
	    read_time(body, "retention_ms", 1, 1, SANDBOX_RETENTION_MAX_MS,
		      &lifecycle->retention_ms, problem) < 0)
		return -EINVAL;
	return check_lifecycle(lifecycle, problem);
}

int lifecycle_read_e2b(json_t *body, struct lifecycle *lifecycle, struct problem *problem)
{
	json_t *resume = field_of(body, "autoResume");
	bool pauses = false, with_memory = true;

	*lifecycle = (struct lifecycle){ .on_timeout = TIMEOUT_KILL };
	if (resume && !json_is_object(resume))
		return problem_invalid(problem, "autoResume must be an object");
	if (json_check_members(resume, (const char *[]){ "enabled", NULL }, "autoResume", problem) <
		    0 ||
	    field_flag(resume, "enabled", &lifecycle->auto_resume, problem) < 0 ||
	    field_flag(body, "autoPause", &pauses, problem) < 0 ||
	    field_flag(body, "autoPauseMemory", &with_memory, problem) < 0 ||
	    read_e2b_retention(body, &lifecycle->retention_ms, problem) < 0)
		return -EINVAL;
	if (pauses)
		lifecycle->on_timeout = with_memory ? TIMEOUT_PAUSE : TIMEOUT_PAUSE_DISK;
	return check_lifecycle(lifecycle, problem);
}
