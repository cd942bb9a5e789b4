#include "supervisor/gateway/template/build_request.h"

#include "lib/build/recipe.h"
#include "supervisor/gateway/json/field.h"
#include "supervisor/gateway/json/json_digest.h"
#include "supervisor/gateway/json/json_load.h"
#include "supervisor/gateway/template/recipe_e2b.h"

#define DUMP_FLAGS (JSON_COMPACT | JSON_SORT_KEYS)

/* The gateway reads every number as a real. One that is not whole is left to be refused. */
static int make_lines_integers(const json_t *steps, struct problem *problem)
{
	int r = 0;

	for (size_t i = 0; r == 0 && i < json_array_size(steps); i++) {
		json_t *step = json_array_get(steps, i), *value = field_of(step, "line");
		uint64_t line = 0;

		if (value && field_number(value, "line", 0, INT32_MAX, &line, problem) == 0)
			r = json_object_set_new(step, "line", json_integer((json_int_t)line));
	}
	return field_check_room(r, problem);
}

static json_t *recipe_from_v1(json_t *body, struct template_form *target, struct problem *problem)
{
	static const char *const names[] = { TARGET_FIELDS, RECIPE_KEYS, NULL };
	static const char *const others[] = { TARGET_FIELDS };

	if (json_check_members(body, names, "the request", problem) < 0 ||
	    template_form_read_target(target, body, problem) < 0 ||
	    make_lines_integers(field_of(body, "steps"), problem) < 0)
		return NULL;
	for (size_t i = 0; i < ARRAY_LEN(others); i++)
		json_object_del(body, others[i]);
	return json_incref(body);
}

static int check(json_t *document, struct problem *problem)
{
	struct recipe recipe;
	struct error err;
	int r = recipe_read(document, &recipe, &err);

	if (r < 0)
		return r == -ENOMEM ? problem_no_memory(problem) :
				      problem_invalid(problem, "%s", err.text);
	recipe_done(&recipe);
	return 0;
}

/* All at once, as a buffer that grows leaves copies behind. */
static int put_text(struct buf *text, const json_t *document, struct problem *problem)
{
	size_t len = json_dumpb(document, NULL, 0, DUMP_FLAGS);

	if (len > text->max)
		return problem_set(problem, PROBLEM_TOO_LARGE, "the recipe is over %zu bytes",
				   text->max);
	if (len == 0 || buf_reserve(text, len) < 0 ||
	    json_dumpb(document, (char *)text->data, len, DUMP_FLAGS) != len)
		return problem_no_memory(problem);
	text->len = len;
	return 0;
}

/* Takes the password out first: the digest outlives the build, and would let anyone test a guess. */
static int put_digest(char digest[DIGEST_SIZE], json_t *document, struct problem *problem)
{
	json_object_del(json_object_get(document, "from"), "password");
	return field_check_room(json_digest(document, digest), problem);
}

static int read_body(struct build_form *form, struct template_form *target, enum dialect dialect,
		     struct span text, struct problem *problem)
{
	cleanup_json json_t *body = json_load_object(text.len > 0 ? text : span_text("{}"),
						     "the request", problem);

	if (!body)
		return -EINVAL;

	cleanup_json json_t *document = dialect == DIALECT_V1 ?
						recipe_from_v1(body, target, problem) :
						recipe_from_e2b(body, problem);

	if (!document || check(document, problem) < 0 ||
	    put_text(&form->recipe, document, problem) < 0)
		return -EINVAL;
	return put_digest(form->digest, document, problem);
}

int build_form_read(struct build_form *form, struct template_form *target, enum dialect dialect,
		    struct span body, struct problem *problem)
{
	form->recipe = BUF_INIT(RECIPE_BYTES_MAX);
	json_be_discreet(true);

	int r = read_body(form, target, dialect, body, problem);

	json_be_discreet(false);
	return r;
}

void build_form_done(struct build_form *form)
{
	buf_wipe(&form->recipe);
}
