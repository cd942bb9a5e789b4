#include "tests/cli/dockerfile_laws.h"

#include <assert.h>
#include <stdio.h>

#include "cli/template/dockerfile.h"
#include "cli/template/dockerignore.h"
#include "cli/template/registry.h"
#include "lib/build/recipe.h"

void dockerfile_laws_compose(struct span script, struct buf *text)
{
	static const char *const pieces[] = {
		"\nRUN ",
		"\nCOPY a ",
		"\nENV A=",
		"\nARG B=",
		"\nUSER u",
		"\nWORKDIR /",
		"\nCMD x",
		"\nENTRYPOINT ",
		"\nHEALTHCHECK CMD x",
		"\nCOPY --chown=",
		"\nCOPY $B",
		"\nENV A ",
		"[\"a\", \"b\"]",
		" <<E\n",
		"<<-'E'",
		"\nE",
		"#!",
		"\\\n",
		"\n#",
		" ",
		"\t",
		"a",
		"b/",
		"..",
		"**",
		"!",
		"$A",
		"${B:-",
		"${A:+x}",
		"}",
		"$",
		"\\",
		"'",
		"\"",
		"=",
		"\xc3\xa9",
		"'a b'",
		"\"$A \\\"\"",
		"$((1<<2))",
		"\nARG B",
	};

	buf_put(text, "FROM x\nRUN x", strlen("FROM x\nRUN x"));
	for (size_t i = 0; i < script.len; i++) {
		const char *piece = pieces[script.data[i] % ARRAY_LEN(pieces)];

		buf_put(text, piece, strlen(piece));
	}
}

static json_t *as_recipe(const struct dockerfile *file)
{
	return json_pack("{s:{s:b},s:O,s:O*,s:O*}", "from", "scratch", true, "steps", file->steps,
			 "start", file->start, "ready", file->ready);
}

/* A node takes all that we do, and no source leads out of the context. */
static void check_result(const struct dockerfile *file)
{
	cleanup_json json_t *document = as_recipe(file);
	struct recipe recipe;
	struct error err;
	uint32_t line = file->from_line + 1;

	assert(recipe_read(document, &recipe, &err) == 0);
	for (uint32_t i = 0; i < recipe.step_count; i++) {
		const json_t *sources = recipe.steps[i].sources;

		assert(recipe.steps[i].line >= line);
		line = recipe.steps[i].line;
		for (size_t k = 0; k < json_array_size(sources); k++) {
			char path[PATH_MAX + 2];

			snprintf(path, sizeof(path), "/%s/",
				 json_string_value(json_array_get(sources, k)));
			assert(!strstr(path, "/../") && !strstr(path, "//"));
		}
	}
	recipe_done(&recipe);
}

/* As Windows saves it, it means the same. */
static void check_windows(struct span text, const struct dockerfile *file)
{
	cleanup_buf struct buf saved = BUF_INIT(2 * text.len + 3);
	cleanup_dockerfile struct dockerfile other = {};
	struct error err;

	if (text.data[0] == 0xef || memchr(text.data, '\r', text.len))
		return;
	buf_put(&saved, "\xef\xbb\xbf", 3);
	for (size_t i = 0; i < text.len; i++) {
		buf_put(&saved, "\r", text.data[i] == '\n');
		buf_put(&saved, &text.data[i], 1);
	}
	assert(dockerfile_parse(&other, "f", buf_span(&saved), NULL, &err) == 0);

	cleanup_json json_t *ours = as_recipe(file), *theirs = as_recipe(&other);

	assert(json_equal(ours, theirs) && json_equal(file->from, other.from));
}

/* What is ignored wholly may be passed by unseen. */
static void check_ignore(struct span text)
{
	static const char *const paths[] = { "a", "a/b", "a/b/a", "b", "b/a", "b/a/a" };
	struct dockerignore ignore = {};
	struct error err;

	if (dockerignore_parse(&ignore, "f", text, &err) < 0)
		assert(strncmp(err.text, "f, line ", 8) == 0);
	else
		for (size_t i = 0; i < ARRAY_LEN(paths); i++)
			if (i % 3 < 2 && dockerignore_check(&ignore, paths[i]) == IGNORED_WHOLLY)
				assert(dockerignore_check(&ignore, paths[i + 1]) == IGNORED_WHOLLY);
	dockerignore_done(&ignore);
}

bool dockerfile_laws_check(struct span text)
{
	cleanup_dockerfile struct dockerfile file = {};
	cleanup_json json_t *from = json_object();
	struct error err;

	check_ignore(text);
	if (registry_find_login(text, span_text("a"), from, &err) > 0)
		assert(json_object_size(from) == 2);
	if (dockerfile_parse(&file, "f", text, NULL, &err) < 0) {
		assert(strncmp(err.text, "f, line ", 8) == 0 && err.text[8] != '0');
		return false;
	}
	check_result(&file);
	check_windows(text, &file);
	return true;
}
