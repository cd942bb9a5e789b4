#include "cli/node/backup_job.h"

#include "cli/storage/copy.h"
#include "cli/terminal/text.h"

int backup_job_begin(struct backup_job *job, const char *dir, struct error *err)
{
	struct member *m = &job->node;

	m->api = API_INIT(&m->endpoint);
	m->changes = json_array();
	m->problems = json_array();

	int r = endpoint_find(&m->endpoint, dir, err);

	if (r == 0 && m->endpoint.fleet)
		return fail(err, -EINVAL, "a backup is of one node; pick it with --node");
	m->name = m->endpoint.host;
	r = r ?: member_ask(m, "GET", "/v1/node", NULL, err);
	if (r < 0)
		return r;
	m->status = json_incref(m->api.reply.document);
	m->name = json_text(m->status, "name");
	return m->problems ? 0 : fail(err, -ENOMEM, "out of memory");
}

void backup_job_done(struct backup_job *job)
{
	api_done(&job->node.api);
	json_decref(job->node.status);
	json_decref(job->node.changes);
	json_decref(job->node.problems);
}

int backup_job_report(const struct backup_job *job, const struct path *list, bool as_json)
{
	const json_t *problems = job->node.problems;
	cleanup_json json_t *all = json_pack("{s:o,s:I,s:I,s:O}", "list",
					     json_from_lossy(span_text(list->text)), "copied",
					     (json_int_t)job->copied, "unchanged",
					     (json_int_t)job->unchanged, "problems", problems);

	if (as_json)
		show_json(all, false);
	else
		show("%s: %zu copied, %zu there already, %zu failed", list->text, job->copied,
		     job->unchanged, json_array_size(problems));
	return json_array_size(problems) > 0 ? EXIT_FAILURE : 0;
}

int backup_job_transfer(struct backup_job *job, const struct route *route, const char *path, int fd,
			bool sends, struct error *err)
{
	struct copy copy = { .api = API_INIT(&job->node.endpoint),
			     .wait_ms = API_STORAGE_MS,
			     .route = *route };
	int r = copy_path_set(&copy.local, path, err) ?:
			copy_path_set(&copy.remote, "its archive", err);

	progress_init(&copy.progress, true);
	progress_begin_file(&copy.progress, path, 0);
	if (sends)
		r = r ?: api_upload(&copy.api, route->text, err) ?: copy_send(&copy, fd, true, err);
	else
		r = r ?: copy_receive(&copy, fd, err);
	progress_clear(&copy.progress);
	if (r == -EREMOTEIO && reply_refused_as(&copy.api.reply, "item_not_found"))
		r = -ENOENT;
	api_done(&copy.api);
	return r;
}
