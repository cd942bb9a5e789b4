/* The files that builds use: whether the node has one, and its bytes. */
#include <strings.h>

#include "supervisor/gateway/conn/query.h"
#include "supervisor/gateway/storage/stored_call.h"
#include "supervisor/gateway/storage/transfer.h"
#include "supervisor/gateway/template/recipe_e2b.h"
#include "supervisor/gateway/template/template_call.h"

static const char *const none[] = { NULL };

static int read_key(const struct visit *v, char key[UPLOAD_KEY_SIZE], struct problem *problem)
{
	char *rest = stpcpy(key, v->dialect == DIALECT_V1 ? "" : E2B_UPLOAD_PREFIX);

	return stored_path_name(v, rest, UPLOAD_KEY_SIZE - (rest - key), problem);
}

/* As the client sees it. A tunnel keeps the Host, and names its own scheme. */
static json_t *upload_url(const struct http_request *request, const char *key, const char *token)
{
	bool plain = strcmp(http_header(request, "X-Forwarded-Proto") ?: "", "http") == 0;

	return json_sprintf("%s://%s" UPLOAD_URL_PATH "%s?token=%s", plain ? "http" : "https",
			    http_header(request, "Host"), key + strlen(E2B_UPLOAD_PREFIX), token);
}

static void begin_find(struct call *c, json_t *body)
{
	struct template_call *t = (struct template_call *)c;
	struct template_request *q = &t->form.request;
	const char *host = http_header(c->visit.request, "Host") ?: "";
	struct problem problem;

	(void)body;
	template_form_init(&t->form, TEMPLATE_UPLOAD_FIND);
	if (query_check(c->visit.request->query, none, &problem) < 0 ||
	    read_key(&c->visit, q->upload, &problem) < 0)
		call_fail(c, &problem);
	if (c->visit.dialect == DIALECT_E2B && (!host[0] || host[strspn(host, HOST_CHARACTERS)]))
		call_refuse(c, PROBLEM_INVALID_REQUEST,
			    "the request needs a valid Host header, for the upload's URL");
	template_ask(t);
}

static void tell_found(struct call *c, const struct broker_msg *answer, struct channel_fds *fds)
{
	const char *key = ((struct template_call *)c)->form.request.upload;
	const struct upload_status *status = &answer->upload;

	(void)fds;
	if (c->visit.dialect == DIALECT_V1)
		call_reply(c, 200, json_pack("{s:b}", "present", status->present));
	else
		call_reply(c, 201,
			   json_pack("{s:b,s:o}", "present", status->present, "url",
				     upload_url(c->visit.request, key, status->token)));
}

static void route_find(const struct visit *v)
{
	static const struct call_kind kind = {
		.size = sizeof(struct template_call),
		.json_max = TEMPLATE_BODY_MAX,
		.begin = begin_find,
		.granted = tell_found,
	};

	call_start(v, &kind);
}

static int read_put(const struct visit *v, struct template_request *q, struct problem *problem)
{
	static const char *const signed_url[] = { "token", NULL };
	const char *encoding = http_header(v->request, "Content-Encoding") ?: "identity";
	struct span query = v->request->query;

	if (query_check(query, v->dialect == DIALECT_V1 ? none : signed_url, problem) < 0 ||
	    query_text(query, "token", q->token, sizeof(q->token), problem) < 0 ||
	    read_key(v, q->upload, problem) < 0)
		return -EINVAL;
	q->bytes = v->request->length;
	if (q->bytes == 0 || strcasecmp(encoding, "identity") != 0)
		return problem_invalid(problem, "an upload needs a Content-Length that is not 0, "
						"and no Content-Encoding");
	if (q->bytes > UPLOAD_BYTES_MAX)
		return problem_set(problem, PROBLEM_TOO_LARGE, "an upload is at most %llu GiB",
				   UPLOAD_BYTES_MAX / GIB);
	return 0;
}

static void route_put(const struct visit *v)
{
	struct transfer_order order = { .is_upload = true, .upload.action = TEMPLATE_UPLOAD };
	struct problem problem;

	if (read_put(v, &order.upload, &problem) < 0 || transfer_start(v, &order, &problem) < 0)
		conn_send_problem(v->conn, &problem);
}

const struct route upload_routes[] = {
	{ "GET", "/v1/uploads/{name}", route_find, .dialect = DIALECT_V1 },
	{ "PUT", "/v1/uploads/{name}", route_put, .dialect = DIALECT_V1 },
	{ "GET", "/templates/{name}/files/{name}", route_find, .dialect = DIALECT_E2B },
	{ "PUT", UPLOAD_URL_PATH "{name}", route_put, .dialect = DIALECT_E2B },
	{ 0 },
};
