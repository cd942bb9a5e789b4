#include "supervisor/broker/policy/terms.h"

#include <fnmatch.h>
#include <stdio.h>

/*
 * A caller chooses the variable for a secret's placeholder. As BASH_ENV or PYTHONPATH, that would name a
 * file which the caller can write.
 */
static const char *const inert_names[] = { "*KEY",	"*KEY_ID",     "*TOKEN", "*SECRET",
					   "*PASSWORD", "AWS_*REGION", "E2B_*",	 "KILN_URL" };

uint32_t terms_feeds(const struct authority *a, struct ruling *why)
{
	static const struct deed input = { .kind = DEED_INPUT },
				 terminal = { .kind = DEED_TERMINAL };

	if (!policy_has_commands(a)) {
		*why = (struct ruling){ VERDICT_ALLOW, "" };
		return FEEDS_ALL;
	}

	struct ruling piped = policy_judge_deed(a, &input), typed = policy_judge_deed(a, &terminal);

	*why = piped.verdict != VERDICT_ALLOW ? piped : typed;
	return (piped.verdict == VERDICT_ALLOW ? FEEDS_PIPE : 0) |
	       (typed.verdict == VERDICT_ALLOW ? FEEDS_TERMINAL : 0) |
	       (typed.verdict != VERDICT_DENY ? FEEDS_APPROVED_TERMINAL : 0);
}

static bool is_same(const struct terms_layer *layer, const struct span paths[ACCESSES])
{
	for (int access = 0; access < ACCESSES; access++)
		if (!span_equal(layer->paths[access], paths[access]))
			return false;
	return true;
}

struct drafting {
	struct terms terms;
	struct buf paths; /* it never moves, as it has its full size from the start */
};

static int add_layer(void *arg, const struct span paths[ACCESSES])
{
	struct drafting *d = arg;
	struct terms *t = &d->terms;

	for (uint32_t i = 0; i < t->layer_count; i++)
		if (is_same(&t->layers[i], paths))
			return 0;
	if (t->layer_count == TERMS_LAYERS_MAX)
		return -EMSGSIZE;

	int r = buf_reserve(&d->paths, d->paths.max - d->paths.len);

	for (int access = 0; r == 0 && access < ACCESSES; access++) {
		t->layers[t->layer_count].paths[access] = span_of(d->paths.data + d->paths.len,
								  paths[access].len);
		r = buf_put(&d->paths, paths[access].data, paths[access].len);
	}
	t->layer_count++;
	return r;
}

static bool is_inert(const char *variable)
{
	char name[SECRET_NAME_SIZE];

	snprintf(name, sizeof(name), "%.*s", (int)strcspn(variable, "="), variable);
	for (size_t i = 0; i < ARRAY_LEN(inert_names); i++)
		if (fnmatch(inert_names[i], name, 0) == 0)
			return true;
	return false;
}

static int put_inert(struct span variables, struct buf *out)
{
	struct cursor rest = cursor_of(variables);
	const char *variable;
	int r = 0;

	while (r == 0 && cursor_string(&rest, &variable) == 0)
		if (is_inert(variable))
			r = buf_put_string(out, variable);
	return r;
}

static int encode(const struct authority *a, const struct deed *deed, struct span variables,
		  struct terms *t, struct buf *out)
{
	cleanup_buf struct buf passed = BUF_INIT(TERMS_BYTES_MAX),
			       inert = BUF_INIT(TERMS_BYTES_MAX);
	struct ruling why;
	int r = 0;

	if (t->pinned && deed->kind <= DEED_TERMINAL)
		r = policy_passed_variables(a, &passed) ?: put_inert(variables, &inert);
	if (t->pinned && deed->kind <= DEED_SCRIPT && !deed->cut)
		t->argv = deed->words;
	t->passed = buf_span(&passed);
	t->variables = buf_span(&inert);
	t->feeds = terms_feeds(a, &why);
	memcpy(t->feeds_rule, why.rule, sizeof(t->feeds_rule));
	return r ?: wire_encode(terms_fields, t, out);
}

bool terms_make(const struct authority *a, const struct deed *deed, bool approved,
		struct span variables, struct span *out, struct refusal *obstacle)
{
	static struct buf encoded = { .max = TERMS_BYTES_MAX };
	struct drafting d = { .terms = { .pinned = policy_has_commands(a), .approved = approved },
			      .paths = BUF_INIT(TERMS_BYTES_MAX) };
	int r = policy_each_files(a, add_layer, &d);

	encoded.len = 0;
	if (r == 0 && (d.terms.pinned || d.terms.layer_count > 0))
		r = encode(a, deed, variables, &d.terms, &encoded);
	buf_done(&d.paths);
	*out = buf_span(&encoded);
	if (r == -ENOMEM)
		return refuse_no_memory(obstacle);
	return r == 0 ||
	       refuse(obstacle, REFUSED_BY_POLICY,
		      "its policies have over %d different `files`, or their paths and variables "
		      "and the command are over %llu KiB together",
		      TERMS_LAYERS_MAX, TERMS_BYTES_MAX / KIB);
}
