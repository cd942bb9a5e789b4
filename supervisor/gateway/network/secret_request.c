#include "supervisor/gateway/network/secret_request.h"

#include "lib/aws/keys.h"
#include "lib/text/time_text.h"
#include "lib/text/url.h"
#include "supervisor/gateway/conn/query.h"
#include "supervisor/gateway/json/field.h"
#include "supervisor/gateway/json/json_load.h"
#include "supervisor/gateway/network/wish_draft.h"
#include "supervisor/gateway/sandbox/life_request.h"

#define METADATA_NAME_MAX 128
#define METADATA_VALUE_MAX 1024

static int take_name(struct secret_request *q, const char *name, const char *label,
		     struct problem *problem)
{
	struct error err;

	if (draft_check(secret_name_check(name ?: "", &err), label, &err, problem) < 0)
		return -EINVAL;
	snprintf(q->name, sizeof(q->name), "%s", name);
	return 0;
}

static int read_path(struct secret_request *q, struct span path, struct problem *problem)
{
	char name[SECRET_NAME_SIZE];
	struct error err;

	if (url_decode(path, name, sizeof(name)) < 0)
		name[0] = '\0';
	if (q->action == SECRET_PUT)
		return take_name(q, name, "the name", problem);

	/* What follows an id's prefix has the form of a name. */
	bool is_id = strncmp(name, SECRET_ID_PREFIX, strlen(SECRET_ID_PREFIX)) == 0;

	if (secret_name_check(name + (is_id ? strlen(SECRET_ID_PREFIX) : 0), &err) < 0)
		return problem_set(problem, PROBLEM_SECRET_NOT_FOUND, "there is no such secret: %s",
				   err.text);
	memcpy(q->name, name, sizeof(name));
	return 0;
}

static int read_page(struct secret_request *q, struct span query, const char *label,
		     struct problem *problem)
{
	uint64_t limit = SECRET_LIST_DEFAULT;
	struct error unused;

	if (query_number(query, "limit", 1, SECRET_LIST_DEFAULT, &limit, problem) < 0 ||
	    query_text(query, label, q->name, sizeof(q->name), problem) < 0)
		return -EINVAL;
	q->limit = limit;
	if (q->name[0] && secret_name_check(q->name, &unused) < 0)
		return problem_invalid(problem, "%s is not one that a page of this list gave",
				       label);
	return 0;
}

static int read_query(struct secret_form *form, bool v1, struct span query, struct problem *problem)
{
	static const char *const v1_names[] = { "after", "limit", "tenant", NULL };
	static const char *const e2b_names[SECRET_ACTIONS][3] = {
		[SECRET_LIST] = { "nextToken", "limit" },
		[SECRET_GET] = { "includePlaceholder" },
	};
	struct secret_request *q = &form->request;
	bool list = q->action == SECRET_LIST;

	if (query_check(query, v1 ? v1_names + (list ? 0 : 2) : e2b_names[q->action], problem) <
		    0 ||
	    query_flag(query, "includePlaceholder", &form->with_placeholder, problem) < 0)
		return -EINVAL;

	int named = query_text(query, "tenant", q->tenant, sizeof(q->tenant), problem);

	if (named < 0)
		return named;
	if (named && !q->tenant[0])
		return problem_invalid(problem, "tenant is empty");
	return list ? read_page(q, query, v1 ? "after" : "nextToken", problem) : 0;
}

static int read_hosts(struct secret_form *form, const json_t *list, struct problem *problem)
{
	if (list && json_array_size(list) == 0)
		return problem_invalid(problem, "hosts must be a list of one rule or more");

	int r = draft_read_list(list, "hosts", draft_add_host, &form->hosts, problem);

	form->request.hosts = buf_span(&form->hosts);
	return r;
}

/* A ttl_ms of 0 takes the expiry away. */
static int read_expiry(struct secret_request *q, const json_t *body, uint64_t now_ms,
		       struct problem *problem)
{
	const json_t *at = field_of(body, "expires_at"), *ttl = field_of(body, "ttl_ms");
	uint64_t ttl_ms = 0;

	q->has_expiry = ttl || at;
	if (at && ttl)
		return problem_invalid(problem, "give either expires_at or ttl_ms");
	if (at && time_read(field_string(at) ?: "", &q->expires_ms) < 0)
		return problem_invalid(problem,
				       "expires_at must be a time like 2030-01-31T12:00:00Z");
	if (at && q->expires_ms <= now_ms)
		return problem_invalid(problem, "expires_at has passed, by the node's clock");
	if (field_number(ttl, "ttl_ms", 0, SECRET_TTL_MAX_MS, &ttl_ms, problem) < 0)
		return -EINVAL;
	if (ttl_ms > 0)
		q->expires_ms = now_ms + ttl_ms;
	return 0;
}

static int read_binding(struct secret_form *form, const json_t *body, struct problem *problem)
{
	struct secret_request *q = &form->request;
	struct error err;

	if (field_name(body, "header", q->header, sizeof(q->header), problem) < 0 ||
	    field_name(body, "aws_role", q->role, sizeof(q->role), problem) < 0 ||
	    (q->header[0] &&
	     draft_check(secret_header_check(q->header, &err), "header", &err, problem)) ||
	    (q->role[0] && draft_check(aws_role_check(q->role, &err), "aws_role", &err, problem)))
		return -EINVAL;
	return read_hosts(form, field_of(body, "hosts"), problem);
}

static int read_metadata(struct secret_form *form, json_t *object, struct problem *problem)
{
	size_t bytes = 0;
	bool fits = json_object_size(object) <= SECRET_METADATA_ENTRIES;

	for (void *at = json_object_iter(object); at; at = json_object_iter_next(object, at)) {
		size_t name = json_object_iter_key_len(at);
		size_t value = json_string_length(json_object_iter_value(at));

		fits = fits && name <= METADATA_NAME_MAX && value <= METADATA_VALUE_MAX;
		bytes += name + value;
	}
	if (!fits || bytes > SECRET_METADATA_TEXT_MAX)
		return problem_invalid(
			problem,
			"metadata has at most %d entries, with names of %d bytes and "
			"values of %d, and %llu bytes in all",
			SECRET_METADATA_ENTRIES, METADATA_NAME_MAX, METADATA_VALUE_MAX,
			SECRET_METADATA_TEXT_MAX);
	if (metadata_read(object, &form->metadata, problem) < 0)
		return -EINVAL;
	form->request.has_metadata = object;
	form->request.metadata = buf_span(&form->metadata);
	return 0;
}

static int read_value(struct secret_form *form, const json_t *value, struct problem *problem)
{
	struct span bytes = json_span(value);
	struct error err;

	if (!value && form->request.role[0])
		return 0;
	if (!value)
		return problem_invalid(problem, "value is required, whatever else is to change");
	if (!json_is_string(value))
		return problem_invalid(problem, "value must be a string");
	if (draft_check(secret_value_check(bytes, &err), "value", &err, problem) < 0 ||
	    field_check_room(buf_put(&form->value, bytes.data, bytes.len), problem) < 0)
		return -EINVAL;
	form->request.value = buf_span(&form->value);
	return 0;
}

static int read_body(struct secret_form *form, const struct secret_source *source,
		     struct problem *problem)
{
	static const char *const names[SECRET_ACTIONS][8] = {
		[SECRET_PUT] = { "value", "metadata", "hosts", "header", "expires_at", "ttl_ms",
				 "aws_role" },
		[SECRET_CREATE] = { "value", "metadata", "name", "randomizedPlaceholder" },
		[SECRET_UPDATE] = { "value", "metadata" },
	};
	cleanup_json json_t *body = json_load_object(source->body.len > 0 ? source->body :
									    span_text("{}"),
						     "the request", problem);
	struct secret_request *q = &form->request;

	if (!body || json_check_members(body, names[q->action], "the request", problem) < 0)
		return -EINVAL;
	if (!names[q->action][0])
		return 0;
	if ((q->action == SECRET_CREATE &&
	     take_name(q, field_string(field_of(body, "name")), "name", problem) < 0) ||
	    field_flag(body, "randomizedPlaceholder", &q->randomized, problem) < 0 ||
	    read_binding(form, body, problem) < 0 ||
	    read_expiry(q, body, source->now_ms, problem) < 0 ||
	    read_metadata(form, field_of(body, "metadata"), problem) < 0)
		return -EINVAL;
	return read_value(form, field_of(body, "value"), problem);
}

int secret_form_read(struct secret_form *form, const struct secret_source *source,
		     struct problem *problem)
{
	enum secret_action action = source->action;

	*form = (struct secret_form){
		.request.action = action,
		.hosts = BUF_INIT(RULES_BYTES_MAX),
		.metadata = BUF_INIT(SECRET_METADATA_MAX),
		.value = BUF_INIT(SECRET_VALUE_MAX),
		.with_placeholder = action != SECRET_UPDATE,
	};
	if ((action != SECRET_LIST && action != SECRET_CREATE &&
	     read_path(&form->request, source->name, problem) < 0) ||
	    read_query(form, source->dialect == DIALECT_V1, source->query, problem) < 0)
		return -EINVAL;
	json_be_discreet(true);

	int r = read_body(form, source, problem);

	json_be_discreet(false);
	return r;
}

void secret_form_done(struct secret_form *form)
{
	buf_done(&form->hosts);
	buf_done(&form->metadata);
	buf_wipe(&form->value);
}
