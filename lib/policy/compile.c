/* Turns a policy's document, which is not trusted, into clauses. */
#include <stdio.h>
#include <strings.h>

#include "lib/policy/item.h"
#include "lib/policy/preset.h"
#include "lib/text/json_bytes.h"

static int check_map(const struct config_value *map, enum clause_key key)
{
	const char *names[CLAUSE_KEYS] = {};
	size_t count = 0;
	struct error err;

	for (enum clause_key k = key + 1; k < CLAUSE_KEYS; k++)
		if (clause_kinds[k].parent == key && clause_kinds[k].shape != SHAPE_MARK)
			names[count++] = clause_name(k);
	if (config_map(map, names, &err) < 0)
		return -EINVAL;
	if (key == CLAUSE_CHILDREN && !config_member(map, "max").node)
		return config_fail(map, &err, "say how many, as in {max: 3}");
	return 0;
}

static int compile_choice(const struct config_value *value, const struct clause_kind *kind,
			  struct buf *out)
{
	struct wire w = { .out = out };
	struct error err, known = { "" };
	const char *text = "";

	if (config_text(value, &text, &err) < 0)
		return -EINVAL;
	for (uint64_t i = 0; i <= kind->max; i++) {
		if (!kind->choices[i])
			continue;
		if (strcasecmp(text, kind->choices[i]) == 0) {
			wire_u64(&w, &i);
			return w.error;
		}
		fail(&known, 0, "%s%s%s", known.text, i > 0 ? " or " : "", kind->choices[i]);
	}
	return config_fail(value, &err, "expected %s, but found \"%.48s\"", known.text, text);
}

static int compile_preset(const struct config_value *value, struct buf *out);

static int compile_list(const struct config_value *list, enum clause_key key, bool has_lines,
			struct buf *out)
{
	cleanup_buf struct buf bytes = BUF_INIT(POLICY_BYTES_MAX);
	struct error err;

	if (config_list(list, policy_list_example(clause_kinds[key].shape), &err) < 0)
		return -EINVAL;
	if (config_count(list) > clause_items_max(key))
		return config_fail(list, &err, "a list has at most %zu items",
				   clause_items_max(key));
	for (size_t i = 0; i < config_count(list); i++) {
		struct config_value item = config_item(list, i);

		bytes.len = 0;

		int r = policy_item_compile(&item, key, &bytes);

		r = r	  ?:
			    clause_put(out, &(struct clause){ key, has_lines ? item.line : 0,
							      buf_span(&bytes) });
		if (r < 0 && r != -EINVAL)
			return r;
	}
	return 0;
}

static int compile_value(const struct config_value *value, enum clause_key key, bool has_lines,
			 struct buf *out)
{
	switch (clause_kinds[key].shape) {
	case SHAPE_MAP:
		return check_map(value, key);
	case SHAPE_PRESET:
		return compile_preset(value, out);
	case SHAPE_NUMBER:
		return policy_number_compile(value, key, out);
	case SHAPE_CHOICE:
		return compile_choice(value, &clause_kinds[key], out);
	default:
		return compile_list(value, key, has_lines, out);
	}
}

/* Returns 0 or -ENOMEM. Each mistake is noted, and the rest is still read. */
static int compile_clauses(const struct config_value *root, bool has_lines, struct buf *out)
{
	cleanup_buf struct buf bytes = BUF_INIT(POLICY_BYTES_MAX);
	struct config_value maps[CLAUSE_KEYS] = { [CLAUSE_ROOT] = *root };
	struct error err;

	if (check_map(root, CLAUSE_ROOT) < 0)
		return 0;
	for (enum clause_key key = CLAUSE_PRESET; key < CLAUSE_KEYS; key++) {
		struct config_value value = config_member(&maps[clause_kinds[key].parent],
							  clause_name(key));

		if (!value.node)
			continue;
		bytes.len = 0;

		int r = compile_value(&value, key, has_lines, &bytes);

		r = r	  ?:
			    clause_put(out, &(struct clause){ key, has_lines ? value.line : 0,
							      buf_span(&bytes) });
		if (r == 0)
			maps[key] = value;
		if (r == -EMSGSIZE)
			config_fail(&value, &err,
				    "with this the rules pass %llu KiB; shorten the lists",
				    POLICY_BYTES_MAX / KIB);
		if (r == -EMSGSIZE || r == -ENOMEM)
			return r == -ENOMEM ? r : 0;
	}
	return 0;
}

static int compile_document(yaml_document_t *document, bool has_lines, struct buf *out,
			    struct config_mistakes *mistakes, struct error *err)
{
	cleanup_free struct config_mistakes *own = mistakes ? NULL : malloc(sizeof(*own));
	cleanup_buf struct buf policy = BUF_INIT(POLICY_BYTES_MAX);
	struct config_value root = config_root(document);

	root.mistakes = mistakes ?: own;
	if (!root.mistakes)
		return fail(err, -ENOMEM, "out of memory");
	root.mistakes->count = 0;

	int r = compile_clauses(&root, has_lines, &policy);

	/* What is not text is all on line 1, which would only mislead. */
	if (r == 0 && root.mistakes->count > 0)
		return fail(err, -EINVAL, "%s",
			    root.mistakes->at[0].text + (has_lines ? 0 : strlen("line 1: ")));
	r = r ?: buf_put(out, policy.data, policy.len);
	return r < 0 ? fail(err, -ENOMEM, "keep the policy: %s", strerror(-r)) : 0;
}

static int compile_preset(const struct config_value *value, struct buf *out)
{
	struct error err, known = { "" };
	const char *name = "";

	if (config_text(value, &name, &err) < 0)
		return -EINVAL;
	for (const struct policy_preset *preset = policy_presets; preset->name; preset++) {
		if (strcasecmp(name, preset->name) == 0)
			return buf_put_string(out, preset->name) ?:
				       policy_compile(span_text(preset->text), out, NULL, &err) <
					       0 ?
				       -ENOMEM :
				       0;
		fail(&known, 0, "%s%s%s", known.text, known.text[0] ? ", " : "", preset->name);
	}
	return config_fail(value, &err, "there is no preset \"%.48s\"; there is %s", name,
			   known.text);
}

int policy_compile(struct span text, struct buf *out, struct config_mistakes *mistakes,
		   struct error *err)
{
	cleanup_document yaml_document_t document = {};
	int r = text.len > POLICY_TEXT_MAX ?
			fail(err, -EINVAL, "a policy has at most %llu KiB", POLICY_TEXT_MAX / KIB) :
			config_document_load(text, &document, err);

	if (r == 0)
		return compile_document(&document, true, out, mistakes, err);
	if (mistakes) {
		mistakes->count = 0;
		config_note(mistakes, 0, err);
	}
	return r == -ENOMEM ? r : -EINVAL;
}

/* Returns the node's index, or a negative errno. Each node and byte comes out of *room. */
static int add_node(yaml_document_t *document, const json_t *value, int depth, size_t *room);

static int add_scalar(yaml_document_t *document, struct span text, bool plain, size_t *room)
{
	if (text.len >= *room)
		return -EMSGSIZE;
	*room -= text.len + 1;
	return yaml_document_add_scalar(document, NULL, text.data, (int)text.len, plain ? YAML_PLAIN_SCALAR_STYLE : YAML_DOUBLE_QUOTED_SCALAR_STYLE) ?:
		       -ENOMEM;
}

static int add_list(yaml_document_t *document, const json_t *list, int depth, size_t *room)
{
	int node = yaml_document_add_sequence(document, NULL, YAML_ANY_SEQUENCE_STYLE) ?: -ENOMEM;

	for (size_t i = 0; node > 0 && i < json_array_size(list); i++) {
		int item = add_node(document, json_array_get(list, i), depth, room);

		if (item < 0 || !yaml_document_append_sequence_item(document, node, item))
			return item < 0 ? item : -ENOMEM;
	}
	return node;
}

static int add_map(yaml_document_t *document, const json_t *map, int depth, size_t *room)
{
	int node = yaml_document_add_mapping(document, NULL, YAML_ANY_MAPPING_STYLE) ?: -ENOMEM;

	for (void *at = json_object_iter((json_t *)map); node > 0 && at;
	     at = json_object_iter_next((json_t *)map, at)) {
		int key =
			add_scalar(document,
				   span_of(json_object_iter_key(at), json_object_iter_key_len(at)),
				   false, room);
		int member = key < 0 ? key :
				       add_node(document, json_object_iter_value(at), depth, room);

		if (member < 0 || !yaml_document_append_mapping_pair(document, node, key, member))
			return member < 0 ? member : -ENOMEM;
	}
	return node;
}

static int add_node(yaml_document_t *document, const json_t *value, int depth, size_t *room)
{
	char text[64];

	if (depth > CONFIG_DEPTH_MAX || *room == 0)
		return -EMSGSIZE;
	--*room;
	if (json_is_object(value))
		return add_map(document, value, depth + 1, room);
	if (json_is_array(value))
		return add_list(document, value, depth + 1, room);
	if (json_is_string(value))
		return add_scalar(document, json_span(value), false, room);

	/* The gateway reads every number as a real, and 2.0 is no count. */
	size_t len = json_is_real(value) ?
			     (size_t)snprintf(text, sizeof(text), "%.17g", json_real_value(value)) :
			     json_dumpb(value, text, sizeof(text), JSON_ENCODE_ANY);

	return add_scalar(document, span_of(text, MIN(len, sizeof(text))), true, room);
}

int policy_compile_json(const json_t *value, struct buf *out, struct error *err)
{
	cleanup_document yaml_document_t document = {};
	size_t room = POLICY_TEXT_MAX;

	if (json_is_string(value))
		return policy_compile(json_span(value), out, NULL, err);
	if (!json_is_object(value))
		return fail(err, -EINVAL, "a policy is an object, or its YAML as a string");

	int r = yaml_document_initialize(&document, NULL, NULL, NULL, 1, 1) ?
			add_node(&document, value, 0, &room) :
			-ENOMEM;

	if (r == -EMSGSIZE)
		return fail(err, -EINVAL,
			    "a policy has at most %llu KiB, and is nested at most %d deep",
			    POLICY_TEXT_MAX / KIB, CONFIG_DEPTH_MAX);
	if (r < 0)
		return fail(err, r, "out of memory");
	return compile_document(&document, false, out, NULL, err);
}
