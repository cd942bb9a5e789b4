/* Export and import of an archive. */
#include <strings.h>

#include "supervisor/gateway/conn/query.h"
#include "supervisor/gateway/storage/stored_call.h"
#include "supervisor/gateway/storage/transfer.h"

static int read_export(const struct visit *v, struct storage_request *q, struct problem *problem)
{
	/* Its replies end with the connection, so one that was cut short would look whole. */
	if (v->request->legacy)
		return problem_invalid(problem, "an export needs HTTP/1.1");
	if (query_check(v->request->query, (const char *[]){ NULL }, problem) < 0)
		return -EINVAL;
	memcpy(q->sandbox, v->pass.sandbox, sizeof(q->sandbox));
	return q->kind == ITEM_PAUSED ? 0 : stored_path_name(v, q->name, sizeof(q->name), problem);
}

void route_export(const struct visit *v)
{
	struct transfer_order order = { .storage = { .action = STORAGE_EXPORT,
						     .kind = v->variant } };
	struct problem problem;

	if (read_export(v, &order.storage, &problem) < 0 || transfer_start(v, &order, &problem) < 0)
		conn_send_problem(v->conn, &problem);
}

static int read_import(const struct visit *v, struct storage_request *q, struct problem *problem)
{
	const char *encoding = http_header(v->request, "Content-Encoding") ?: "identity";
	struct span query = v->request->query;

	if (query_check(query, (const char *[]){ "name", "new_id", NULL }, problem) < 0 ||
	    query_text(query, "name", q->name, sizeof(q->name), problem) < 0 ||
	    query_flag(query, "new_id", &q->new_id, problem) < 0)
		return -EINVAL;
	if (!v->request->has_body || strcasecmp(encoding, "identity") != 0)
		return problem_invalid(problem,
				       "the body must be an archive, just as it was exported");
	return 0;
}

void route_import(const struct visit *v)
{
	struct transfer_order order = { .storage.action = STORAGE_IMPORT };
	struct problem problem;

	if (read_import(v, &order.storage, &problem) < 0 || transfer_start(v, &order, &problem) < 0)
		conn_send_problem(v->conn, &problem);
}
