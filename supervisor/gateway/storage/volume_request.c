#include "supervisor/gateway/storage/volume_request.h"

#include <strings.h>

#include "supervisor/gateway/conn/query.h"
#include "supervisor/gateway/json/field.h"
#include "supervisor/gateway/json/json_load.h"

bool path_tidy(char *path)
{
	bool plain = true;
	char *end = path;

	for (const char *name = path; *(name += strspn(name, "/"));) {
		size_t len = strcspn(name, "/");

		if (span_equal(span_of(name, len), span_text(".."))) {
			plain = false;
			end = memrchr(path, '/', end - path) ?: path;
		} else if (len > 1 || name[0] != '.') {
			*end++ = '/';
			memmove(end, name, len);
			end += len;
		}
		name += len;
	}
	end[end == path] = '\0';
	return plain;
}

int volume_create_read(json_t *body, enum dialect dialect, struct storage_request *request,
		       struct problem *problem)
{
	uint64_t size = 0;

	if (json_check_members(body, NAMES("name", dialect == DIALECT_V1 ? "size_bytes" : NULL),
			       "the request", problem) < 0 ||
	    field_copy(field_string(field_of(body, "name")), "name", request->name,
		       sizeof(request->name), problem) < 0 ||
	    field_number(field_of(body, "size_bytes"), "size_bytes", VOLUME_BYTES_MIN,
			 VOLUME_BYTES_MAX, &size, problem) < 0)
		return -EINVAL;
	request->size_bytes = ALIGN_UP(size, VOLUME_BYTES_UNIT);
	return 0;
}

int volume_push_read(struct span query, struct storage_request *request, struct problem *problem)
{
	uint64_t size = 0;

	if (query_check(query, NAMES("generation", "size_bytes"), problem) < 0 ||
	    query_number(query, "generation", 1, INT64_MAX, &request->generation, problem) < 0 ||
	    query_number(query, "size_bytes", VOLUME_BYTES_MIN, VOLUME_BYTES_MAX, &size, problem) <
		    0)
		return -EINVAL;
	request->size_bytes = ALIGN_UP(size, VOLUME_BYTES_UNIT);
	return 0;
}

int volume_body_check(const struct http_request *request, struct problem *problem)
{
	if (strcasecmp(http_header(request, "Content-Encoding") ?: "identity", "identity") != 0 ||
	    http_header(request, "Content-Range"))
		return problem_invalid(problem,
				       "Content-Encoding and Content-Range are not supported "
				       "here: send all of the plain bytes");
	return 0;
}

/* A change has them in its body, and the others in their query. */
static int read_attributes(struct span query, json_t *body, struct volume_ask *ask,
			   struct problem *problem)
{
	const struct {
		const char *name;
		uint32_t max, *value;
	} fields[] = {
		{ "uid", OWNER_UNSPECIFIED - 1, &ask->uid },
		{ "gid", OWNER_UNSPECIFIED - 1, &ask->gid },
		{ "mode", 07777, &ask->mode },
	};

	for (size_t i = 0; i < ARRAY_LEN(fields); i++) {
		const char *name = fields[i].name;
		uint64_t value = *fields[i].value;

		if (query_number(query, name, 0, fields[i].max, &value, problem) < 0 ||
		    field_number(field_of(body, name), name, 0, fields[i].max, &value, problem) < 0)
			return -EINVAL;
		*fields[i].value = value;
	}
	return 0;
}

static int read_path(struct span query, char path[PATH_MAX], struct problem *problem)
{
	int r = query_text(query, "path", path + 1, PATH_MAX - 1, problem);

	if (r <= 0)
		return r ?: problem_invalid(problem, "the parameter path is required");
	path[0] = '/';
	path_tidy(path);
	return 0;
}

int volume_content_read(struct span query, json_t *body, struct volume_msg *question,
			struct problem *problem)
{
	enum volume_msg_type type = question->type;
	const char *const *parameters = type == VOLUME_WRITE || type == VOLUME_MKDIR ?
						NAMES("path", "uid", "gid", "mode", "force") :
						NAMES("path", type == VOLUME_LIST ? "depth" : NULL);
	const char *const *members = type == VOLUME_CHANGE ? NAMES("uid", "gid", "mode") :
							     NAMES(NULL);
	struct volume_ask *ask = &question->ask;
	uint64_t depth = 1;
	int has_force;

	ask->uid = ask->gid = OWNER_UNSPECIFIED;
	ask->mode = MODE_UNSPECIFIED;
	if (query_check(query, parameters, problem) < 0 ||
	    json_check_members(body, members, "the request", problem) < 0 ||
	    read_path(query, ask->path, problem) < 0 ||
	    query_number(query, "depth", 0, UINT32_MAX, &depth, problem) < 0 ||
	    (has_force = query_flag(query, "force", &ask->force, problem)) < 0)
		return -EINVAL;
	/* The SDKs promise that a plain write overwrites, and also that force decides it. */
	ask->exclusive = has_force && !ask->force;
	ask->depth = depth ?: 1;
	return read_attributes(query, body, ask, problem);
}
