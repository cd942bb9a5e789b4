#include "supervisor/report/answer.h"

#include <signal.h>

#include "lib/file.h"
#include "lib/msg/admin.h"
#include "lib/msg/report.h"
#include "supervisor/report/bundle.h"
#include "supervisor/report/logs.h"

#define DEADLINE_S 60

/* The first process of a namespace dies of no signal that it does not handle. */
static void on_deadline(int number)
{
	static const char line[] = "kiln-report: out of time\n";

	(void)number;
	(void)!write(STDERR_FILENO, line, sizeof(line) - 1);
	_exit(EXIT_FAILURE);
}

void answer_set_deadline(void)
{
	signal(SIGALRM, on_deadline);
	alarm(DEADLINE_S);
}

static int make_answer(bool bundle, json_t **answer, struct error *err)
{
	cleanup_buf struct buf request = BUF_INIT(ADMIN_REQUEST_MAX);
	struct logs_query query;
	int r = read_all(STDIN_FILENO, &request);

	if (r < 0)
		return fail(err, r, "read the request: %s", strerror(-r));
	if (!bundle)
		return logs_query_parse(buf_span(&request), &query, err) ?:
			       logs_page(&query, answer, err);
	if (request.len > 0)
		return fail(err, -EINVAL, "a support bundle takes no parameters");
	*answer = bundle_make(REPORT_FD_FIRST);
	return 0;
}

int answer_request(bool bundle)
{
	cleanup_buf struct buf body = BUF_INIT(ADMIN_REPLY_MAX);
	cleanup_buf struct buf bytes = BUF_INIT(ADMIN_REPLY_MAX + KIB);
	cleanup_json json_t *answer = NULL;
	struct admin_reply reply = { .outcome = ADMIN_UNAVAILABLE };
	struct error err;
	int r = make_answer(bundle, &answer, &err);

	if (r == 0 && json_put(&body, answer) < 0)
		r = fail(&err, -ENOMEM, "the node has too little memory for this report");
	if (r == 0)
		reply.outcome = ADMIN_DONE;
	else if (r == -EINVAL)
		reply.outcome = ADMIN_INVALID;
	else if (r == -ENOENT)
		reply.outcome = ADMIN_CONFLICT;
	reply.body = r == 0 ? buf_span(&body) : span_text(err.text);
	r = wire_encode(admin_reply_fields, &reply, &bytes);
	/* A client that has left is no fault of the node's. */
	if (r == 0)
		write_all(STDIN_FILENO, bytes.data, bytes.len);
	return r;
}
