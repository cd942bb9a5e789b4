#include "supervisor/gateway/template/template_request.h"

#include "lib/text/url.h"
#include "supervisor/gateway/conn/query.h"
#include "supervisor/gateway/json/field.h"
#include "supervisor/gateway/json/json_load.h"

/* With a team before it. */
#define LONG_REF_SIZE (2 * TEMPLATE_REF_SIZE)
/* One part in so many is added to the free space that E2B asks for, as ext4 keeps some. */
#define DISK_OVERHEAD_SHARE 8

static int take_reference(const char *text, const char *label, enum dialect dialect,
			  char out[TEMPLATE_REF_SIZE], struct problem *problem)
{
	size_t team_len = text && dialect != DIALECT_V1 ? strcspn(text, "/:") : 0;

	if (team_len > 0 && text[team_len] == '/')
		text += team_len + 1;
	return field_copy(text, label, out, TEMPLATE_REF_SIZE, problem);
}

int reference_field(const json_t *object, const char *field, enum dialect dialect,
		    char out[TEMPLATE_REF_SIZE], struct problem *problem)
{
	const json_t *value = field_of(object, field);

	out[0] = '\0';
	return value ? take_reference(field_string(value), field, dialect, out, problem) : 0;
}

static int decode_segment(struct span segment, char text[LONG_REF_SIZE], struct problem *problem)
{
	if (url_decode(segment, text, LONG_REF_SIZE) == 0)
		return 0;
	return problem_invalid(problem,
			       "a name in the path is over %d bytes, or has a NUL or a bad escape",
			       TEMPLATE_REF_SIZE - 1);
}

int reference_segment(struct span segment, enum dialect dialect, char out[TEMPLATE_REF_SIZE],
		      struct problem *problem)
{
	char text[LONG_REF_SIZE];

	return decode_segment(segment, text, problem) ?:
		       take_reference(text, "the name in the path", dialect, out, problem);
}

static int add_tag(struct template_form *form, const char *tag, struct problem *problem)
{
	struct span *tags = &form->request.tags;
	size_t count = 0;

	if (tag && tags_have(*tags, tag))
		return 0;
	for (size_t i = 0; i < tags->len; i++)
		count += !form->tags[i];
	if (count == TAGS_MAX)
		return problem_invalid(problem, "there are over %d tags", TAGS_MAX);
	if (field_copy(tag, "a tag", form->tags + tags->len, TAG_SIZE, problem) < 0)
		return -EINVAL;
	tags->len += strlen(form->tags + tags->len) + 1;
	return 0;
}

static int read_tags(struct template_form *form, const json_t *body, struct problem *problem)
{
	const json_t *list = field_of(body, "tags");
	int r = 0;

	if (list && !json_is_array(list))
		return problem_invalid(problem, "tags must be a list of strings");
	for (size_t i = 0; r == 0 && i < json_array_size(list); i++)
		r = add_tag(form, field_string(json_array_get(list, i)), problem);
	return r;
}

static int require_name(struct template_form *form, const json_t *body, const char *field,
			enum dialect dialect, struct problem *problem)
{
	if (!field_of(body, field))
		return problem_invalid(problem, "%s is required", field);
	return reference_field(body, field, dialect, form->request.name, problem);
}

/* A build's name may bring its first tag. */
static int split_off_tag(struct template_form *form, struct problem *problem)
{
	char *colon = strchr(form->request.name, ':');

	if (!colon)
		return 0;
	if (colon == form->request.name || !colon[1])
		return problem_invalid(problem, "a name is NAME or NAME:TAG, not \"%s\"",
				       form->request.name);
	*colon = '\0';
	return add_tag(form, colon + 1, problem);
}

static int read_size(struct template_size *size, const json_t *body, struct problem *problem)
{
	uint64_t cpus = 0, warm = WARM_UNSTATED;

	if (field_number(field_of(body, "cpus"), "cpus", 1, SANDBOX_CPUS_MAX, &cpus, problem) < 0 ||
	    field_number(field_of(body, "memory_bytes"), "memory_bytes", SANDBOX_MEMORY_MIN,
			 SANDBOX_MEMORY_MAX, &size->memory_bytes, problem) < 0 ||
	    field_number(field_of(body, "disk_bytes"), "disk_bytes", SANDBOX_DISK_MIN,
			 SANDBOX_DISK_MAX, &size->disk_bytes, problem) < 0 ||
	    field_number(field_of(body, "warm"), "warm", 0, SLOTS_MAX, &warm, problem) < 0)
		return -EINVAL;
	size->cpus = cpus;
	size->warm = warm;
	return 0;
}

static int check_not_resizable(const json_t *body, const char *most, const char *usual,
			       struct problem *problem)
{
	if (!field_of(body, most) || json_equal(field_of(body, most), field_of(body, usual)))
		return 0;
	return problem_set(problem, PROBLEM_NOT_SUPPORTED,
			   "%s is not supported unless it equals %s: a sandbox keeps its size",
			   most, usual);
}

static int read_e2b_size(struct template_size *size, const json_t *body, struct problem *problem)
{
	uint64_t cpus = 0, memory_mb = 0, free_mb = 0;

	if (field_number(field_of(body, "cpuCount"), "cpuCount", 1, SANDBOX_CPUS_MAX, &cpus,
			 problem) < 0 ||
	    field_number(field_of(body, "memoryMB"), "memoryMB", SANDBOX_MEMORY_MIN / MIB,
			 SANDBOX_MEMORY_MAX / MIB, &memory_mb, problem) < 0 ||
	    field_number(field_of(body, "minFreeDiskMb"), "minFreeDiskMb", 0,
			 SANDBOX_DISK_MAX / MIB, &free_mb, problem) < 0 ||
	    check_not_resizable(body, "maxCpuCount", "cpuCount", problem) < 0 ||
	    check_not_resizable(body, "maxMemoryMB", "memoryMB", problem) < 0)
		return -EINVAL;

	uint64_t disk_bytes = ALIGN_UP((free_mb + free_mb / DISK_OVERHEAD_SHARE) * MIB, GIB);

	size->cpus = cpus;
	size->memory_bytes = memory_mb * MIB;
	if (free_mb > 0)
		size->disk_bytes = MIN(MAX(disk_bytes, TEMPLATE_DISK_DEFAULT), SANDBOX_DISK_MAX);
	return 0;
}

void template_form_init(struct template_form *form, enum template_action action)
{
	form->request = (struct template_request){
		.action = action,
		.tags = span_of(form->tags, 0),
		.size.warm = WARM_UNSTATED,
	};
}

int template_form_read_target(struct template_form *form, const json_t *body,
			      struct problem *problem)
{
	template_form_init(form, TEMPLATE_BUILD_NEW);
	if (require_name(form, body, "name", DIALECT_V1, problem) < 0 ||
	    split_off_tag(form, problem) < 0 || read_tags(form, body, problem) < 0 ||
	    field_flag(body, "shared", &form->request.shared, problem) < 0)
		return -EINVAL;
	return read_size(&form->request.size, body, problem);
}

/* The segment after so many slashes. */
static struct span segment_at(struct span path, size_t slashes)
{
	size_t start = 0, end;

	while (slashes > 0 && start < path.len)
		slashes -= path.data[start++] == '/';
	for (end = start; end < path.len && path.data[end] != '/';)
		end++;
	return span_of(path.data + start, end - start);
}

/* /v1/templates/NAME/tags/TAG, /templates/aliases/NAME or /templates/NAME, as far as each goes. */
static int read_name(struct template_form *form, enum template_api api, struct span path,
		     const json_t *body, struct problem *problem)
{
	char *name = form->request.name, tag[LONG_REF_SIZE];

	switch (api) {
	case TEMPLATE_E2B_EXISTS:
		return reference_segment(segment_at(path, 3), DIALECT_E2B, name, problem);
	case TEMPLATE_E2B_REMOVE:
		return reference_segment(segment_at(path, 2), DIALECT_E2B, name, problem);
	case TEMPLATE_E2B_TAG:
		return require_name(form, body, "target", DIALECT_E2B, problem);
	case TEMPLATE_E2B_UNTAG:
		return require_name(form, body, "name", DIALECT_E2B, problem);
	case TEMPLATE_E2B_NEW:
		/* Older SDKs call it an alias. */
		return require_name(form, body, field_of(body, "alias") && !field_of(body, "name") ? "alias" : "name", DIALECT_E2B, problem) ?:
			       split_off_tag(form, problem);
	case TEMPLATE_V1_UNTAG:
		if (decode_segment(segment_at(path, 5), tag, problem) < 0 ||
		    add_tag(form, tag, problem) < 0)
			return -EINVAL;
		break;
	default:
		break;
	}
	return reference_segment(segment_at(path, 3), DIALECT_V1, name, problem);
}

int template_form_read(struct template_form *form, enum template_api api, struct span path,
		       struct span query, json_t *body, struct problem *problem)
{
	static const struct {
		enum template_action action;
		const char *parameters[2], *names[10];
	} forms[TEMPLATE_APIS] = {
		[TEMPLATE_V1_SHOW] = { .action = TEMPLATE_SHOW },
		[TEMPLATE_V1_RESIZE] = { TEMPLATE_RESIZE, { "shared" }, { SIZE_FIELDS } },
		[TEMPLATE_V1_REMOVE] = { TEMPLATE_REMOVE, .parameters = { "shared" } },
		[TEMPLATE_V1_TAG] = { TEMPLATE_TAG, { "shared" }, { "tags" } },
		[TEMPLATE_V1_UNTAG] = { TEMPLATE_UNTAG, .parameters = { "shared" } },
		[TEMPLATE_E2B_EXISTS] = { .action = TEMPLATE_SHOW },
		[TEMPLATE_E2B_REMOVE] = { .action = TEMPLATE_REMOVE },
		[TEMPLATE_E2B_TAG] = { TEMPLATE_TAG, .names = { "target", "tags" } },
		[TEMPLATE_E2B_UNTAG] = { TEMPLATE_UNTAG, .names = { "name", "tags" } },
		[TEMPLATE_E2B_NEW] = { TEMPLATE_BUILD_NEW,
				       .names = { "name", "alias", "teamID", "tags", "cpuCount",
						  "memoryMB", "minFreeDiskMb", "maxCpuCount",
						  "maxMemoryMB" } },
	};
	struct template_request *q = &form->request;

	template_form_init(form, forms[api].action);
	/* After the first two of these, what this form lacks is known to be absent. */
	if (query_check(query, forms[api].parameters, problem) < 0 ||
	    json_check_members(body, forms[api].names, "the request", problem) < 0 ||
	    query_flag(query, "shared", &q->shared, problem) < 0 ||
	    read_name(form, api, path, body, problem) < 0 || read_tags(form, body, problem) < 0 ||
	    (api == TEMPLATE_E2B_NEW ? read_e2b_size : read_size)(&q->size, body, problem) < 0)
		return -EINVAL;
	if ((q->action == TEMPLATE_TAG || q->action == TEMPLATE_UNTAG) && q->tags.len == 0)
		return problem_invalid(problem, "tags must be a list of one tag or more");
	/* A bare name exists even if no version of it has the default tag. */
	if (api == TEMPLATE_E2B_EXISTS && !strchr(q->name, ':')) {
		q->action = TEMPLATE_LIST;
		q->limit = 1;
	}
	q->or_checkpoint = api == TEMPLATE_E2B_REMOVE;
	return 0;
}
