/*
 * A fork: a passing checkpoint, all of its copies at once, and its removal. The broker keeps a copy
 * before it answers, so an answer that crossed a cancellation would leak one. Hence nothing is ever
 * cancelled: the job outlasts a client that leaves, and then kills the copies.
 */
#include "lib/list.h"
#include "supervisor/gateway/conn/query.h"
#include "supervisor/gateway/sandbox/life_json.h"
#include "supervisor/gateway/sandbox/save_request.h"
#include "supervisor/gateway/storage/stored_call.h"

/* Past the first, the rest of the places are for tenants that have fewer than the last. */
#define JOBS_OPEN_TO_ALL 256
#define JOBS_MAX 512
#define TENANT_JOBS_ASSURED 8

struct job;

struct question {
	struct ask ask;
	struct job *job;
};

struct copy {
	struct question question;
	struct sandbox_use kill; /* it names a sandbox while that is ours to end */
	json_t *result;		 /* NULL if memory ran out */
};

struct job {
	struct list node;
	struct call *call; /* NULL once that has ended */
	struct peer peer;
	enum dialect dialect;
	struct question question; /* for the checkpoint, and later for its removal */
	struct storage_request save, fork;
	bool saved, refused;
	struct problem problem;
	json_t *metadata;
	uint32_t awaited, count;
	struct copy copies[];
};

struct fork_call {
	struct call call;
	struct job *job;
};

static struct list jobs = { &jobs, &jobs };

/* Whether an answer or a refusal is to come. */
static bool put_question(struct question *q, struct problem *problem)
{
	q->ask.peer = &q->job->peer;
	if (ask_start(&q->ask, problem) < 0)
		return false;
	q->job->awaited++;
	return true;
}

static void job_free(struct job *job)
{
	for (uint32_t i = 0; i < job->count; i++)
		json_decref(job->copies[i].result);
	json_decref(job->metadata);
	list_remove(&job->node);
	free(job);
}

static void advance(struct job *job);

static void count_answer(struct ask *ask)
{
	struct job *job = container_of(ask, struct question, ask)->job;

	job->awaited--;
	advance(job);
}

static void on_cleaned(struct ask *ask, const struct broker_msg *answer, struct channel_fds *fds)
{
	(void)answer;
	(void)fds;
	count_answer(ask);
}

static void on_uncleaned(struct ask *ask, const struct problem *problem)
{
	(void)problem;
	count_answer(ask);
}

/* What cannot be cleaned up now has a deadline of its own in the broker. */
static void clean_up(struct question *q)
{
	struct problem ignored;

	q->ask.answered = on_cleaned;
	q->ask.refused = on_uncleaned;
	put_question(q, &ignored);
}

static void advance(struct job *job)
{
	for (struct copy *copy = job->copies; !job->call && copy < job->copies + job->count;
	     copy++) {
		if (!copy->kill.pass.sandbox[0] || copy->question.ask.type == BROKER_ASK_USE)
			continue;
		copy->kill.action = USE_KILL;
		copy->question.ask.type = BROKER_ASK_USE;
		copy->question.ask.use = &copy->kill;
		clean_up(&copy->question);
	}
	if (job->awaited == 0 && job->saved) {
		job->saved = false;
		job->save.action = STORAGE_REMOVE;
		clean_up(&job->question);
	}
	if (job->awaited == 0 && job->call)
		call_set_timer(job->call, 0);
	else if (job->awaited == 0)
		job_free(job);
}

static void note_failure(struct copy *copy, const struct problem *problem)
{
	int status;

	copy->result = json_pack("{s:o}", "error",
				 problem_json_in(copy->question.job->dialect, problem, &status));
}

static void on_uncopied(struct ask *ask, const struct problem *problem)
{
	note_failure(container_of(ask, struct copy, question.ask), problem);
	count_answer(ask);
}

static void on_copied(struct ask *ask, const struct broker_msg *answer, struct channel_fds *fds)
{
	struct copy *copy = container_of(ask, struct copy, question.ask);
	struct job *job = copy->question.job;
	json_t *sandbox = (job->dialect == DIALECT_V1 ? sandbox_json :
							e2b_sandbox_json)(&answer->sandbox);

	(void)fds;
	/* All have their source's, and as jansson's values it is fifty times its size. */
	if (job->metadata)
		json_object_set(sandbox, "metadata", job->metadata);
	else
		job->metadata = json_incref(json_object_get(sandbox, "metadata"));
	copy->result = json_pack("{s:o}", "sandbox", sandbox);
	memcpy(copy->kill.pass.sandbox, answer->sandbox.id, sizeof(answer->sandbox.id));
	count_answer(ask);
}

static void ask_for_copies(struct job *job)
{
	struct problem problem;

	for (struct copy *copy = job->copies; copy < job->copies + job->count; copy++) {
		copy->question = (struct question){
			.ask = { .type = BROKER_ASK_STORAGE,
				 .storage = &job->fork,
				 .answered = on_copied,
				 .refused = on_uncopied },
			.job = job,
		};
		if (!put_question(&copy->question, &problem))
			note_failure(copy, &problem);
	}
}

static void on_unsaved(struct ask *ask, const struct problem *problem)
{
	struct job *job = container_of(ask, struct job, question.ask);

	job->refused = true;
	job->problem = *problem;
	count_answer(ask);
}

static void on_saved(struct ask *ask, const struct broker_msg *answer, struct channel_fds *fds)
{
	struct job *job = container_of(ask, struct job, question.ask);
	struct problem problem;
	struct stored stored;

	(void)fds;
	if (wire_decode(stored_fields, &stored, answer->page.records) < 0) {
		problem_of_refusal(&problem, answer);
		on_unsaved(ask, &problem);
		return;
	}
	job->saved = true;
	memcpy(job->save.name, stored.id, sizeof(stored.id));
	memcpy(job->fork.name, stored.id, sizeof(stored.id));
	if (job->call)
		ask_for_copies(job);
	count_answer(ask);
}

static struct job *job_new(struct call *c, const struct storage_request *request)
{
	size_t size = sizeof(struct job) + request->limit * sizeof(struct copy);
	struct job *job = calloc(1, size);

	if (!job)
		return NULL;
	list_append(&jobs, &job->node);
	c->kind_bytes = size;
	job->call = c;
	job->peer = *c->visit.peer;
	job->dialect = c->visit.dialect;
	job->count = request->limit;
	job->fork = *request;
	job->fork.kind = ITEM_CHECKPOINT;
	job->fork.caller = c->visit.pass.caller;
	memcpy(job->fork.sandbox, c->visit.pass.sandbox, sizeof(job->fork.sandbox));
	job->save = job->fork;
	job->save.action = STORAGE_CHECKPOINT;
	job->save.passing = true;
	job->question = (struct question){
		.ask = { .type = BROKER_ASK_STORAGE,
			 .storage = &job->save,
			 .answered = on_saved,
			 .refused = on_unsaved },
		.job = job,
	};
	return job;
}

/* It counts jobs and not connections, as a job outlasts its client. */
static int admit(const char *tenant, struct problem *problem)
{
	uint32_t all = 0, own = 0;

	list_for_each(struct job, job, &jobs) {
		all++;
		own += strcmp(job->peer.tenant, tenant) == 0;
	}
	if (all >= JOBS_MAX)
		return problem_set(problem, PROBLEM_OVERLOADED, "%d forks are in progress already",
				   JOBS_MAX);
	if (all >= JOBS_OPEN_TO_ALL && own >= TENANT_JOBS_ASSURED)
		return problem_set(
			problem, PROBLEM_OVERLOADED,
			"%d forks are in progress already, and a tenant may then have %d",
			JOBS_OPEN_TO_ALL, TENANT_JOBS_ASSURED);
	return 0;
}

static void begin(struct call *c, json_t *body)
{
	struct fork_call *f = (struct fork_call *)c;
	struct storage_request request;
	struct problem problem;

	if (query_check(c->visit.request->query, (const char *[]){ NULL }, &problem) < 0 ||
	    save_request_read(c->visit.variant, body, &request, &problem) < 0 ||
	    admit(c->visit.peer->tenant, &problem) < 0) {
		call_fail(c, &problem);
		return;
	}
	f->job = job_new(c, &request);
	if (!f->job)
		call_no_memory(c);
	else if (!put_question(&f->job->question, &problem))
		call_fail(c, &problem);
}

static void reply(struct call *c)
{
	struct job *job = ((struct fork_call *)c)->job;
	cleanup_json json_t *results = json_array();

	if (job->refused)
		call_fail(c, &job->problem);
	for (uint32_t i = 0; i < job->count && !c->ended; i++)
		if (json_array_append(results, job->copies[i].result) < 0)
			call_no_memory(c);
	if (c->ended)
		return;
	call_reply(c, 201,
		   job->dialect == DIALECT_V1 ? json_pack("{s:O}", "results", results) :
						json_incref(results));
	for (uint32_t i = 0; i < job->count; i++)
		job->copies[i].kill.pass.sandbox[0] = '\0';
}

static void done(struct call *c)
{
	struct job *job = ((struct fork_call *)c)->job;

	if (!job)
		return;
	job->call = NULL;
	advance(job);
}

void route_fork(const struct visit *v)
{
	static const struct call_kind kind = {
		.size = sizeof(struct fork_call),
		.json_max = STORED_BODY_MAX,
		.begin = begin,
		.timer = reply,
		.done = done,
	};

	call_start(v, &kind);
}
