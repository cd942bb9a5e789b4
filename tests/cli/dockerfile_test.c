/* The files that `kiln template` reads: a Dockerfile, a .dockerignore and Docker's config.json. */
#include "tests/support/test.h"

#include <stdio.h>

#include "cli/template/dockerfile.h"
#include "cli/template/dockerignore.h"
#include "cli/template/registry.h"
#include "lib/build/expand.h"
#include "lib/build/recipe.h"
#include "tests/cli/dockerfile_laws.h"
#include "tests/cli/mock_node.h"

static struct dockerfile file;
static struct error err;

static int parse(const char *text)
{
	cleanup_json json_t *arguments = json_pack("{s:s}", "GIVEN", "$1");

	dockerfile_done(&file);
	return dockerfile_parse(&file, "F", span_text(text), arguments, &err);
}

static void parse_after_from(const char *rest)
{
	char text[1024];

	snprintf(text, sizeof(text), "FROM x\n%s", rest);
	if (parse(text) < 0)
		fail_msg("%s: %s", rest, err.text);
}

/* In wanted, ` stands for a double quote. */
static void assert_value(const json_t *value, const char *wanted)
{
	cleanup_free char *text = strdup(wanted);

	for (char *at = text; (at = strchr(at, '`'));)
		*at = '"';
	assert_json(value ?: json_null(), text);
}

static const json_t *last(const char *key)
{
	return json_object_get(json_array_get(file.steps, json_array_size(file.steps) - 1), key);
}

static void instructions_mean_what_they_do_to_docker(void **state)
{
	static const char *const cases[][3] = {
		{ "run a \\\n  # why\n\n  b \\  \n c", "command", "`a   b  c`" },
		{ "RUN echo a\\\\\nUSER u", "name", "`u`" },
		{ "RUN echo '$A' # not ours", "command", "`echo '$A' # not ours`" },
		{ "RUN [\"a\", \"$b\"]", "argv", "[`a`,`$b`]" },
		{ "RUN [ -f a ]", "command", "`[ -f a ]`" },
		{ "RUN <<E\n# a\n\nb \\\nE", "command", "`# a\\n\\nb \\\\\\n`" },
		{ "RUN <<-\"E\"\n\ta\n\tE \n", "command", "`a\\n`" },
		{ "RUN a <<A >f && b << 'B'\n1\nA\n2\nB", "command",
		  "`a <<A >f && b << 'B'\\n1\\nA\\n2\\nB\\n`" },
		{ "RUN a '<<A' $((1 << 2)) <<<b \\<<c # <<D\nUSER u", "line", "3" },
		{ "ENV A=1 B=\"x $A\"y C='$A' D=a\\ b E=", "values",
		  "[[`A`,`1`],[`B`,`x ${A}y`],[`C`,`\\\\$A`],[`D`,`a b`],[`E`,``]]" },
		{ "ENV A one \"two\"  three", "values", "[[`A`,`one two  three`]]" },
		{ "ENV A=\"$B\"c D=${E:-'a }'} F=\"\\d$\"", "values",
		  "[[`A`,`${B}c`],[`D`,`${E:-a \\\\}}`],[`F`,`\\\\\\\\d\\\\$`]]" },
		{ "ARG A", "values", "[[`A`,null]]" },
		{ "ARG A=1 B=$A", "values", "[[`B`,`${A}`]]" },
		{ "ARG GIVEN=2", "values", "[[`GIVEN`,`\\\\$1`]]" },
		{ "ARG TARGETARCH", "values", "[[`TARGETARCH`,`amd64`]]" },
		{ "WORKDIR /a b/$C", "path", "`/a b/${C}`" },
		{ "COPY --chown=$U:g --chmod=0755 a b", "owner", "`${U}:g`" },
		{ "COPY --chmod=0755 a b", "mode", "`0755`" },
		{ "COPY ./a/ /b/../c . d/**/*.e $X/", "sources", "[`a`,`c`,`.`,`d/*/*.e`]" },
		{ "COPY [\"a b\", \"$C d\"]", "destination", "`${C} d`" },
		{ "ARG A=1 N\nENV A=2 B=$A\nARG A=3\nCOPY $A $B ${N:-4} /", "sources",
		  "[`2`,`1`,`4`]" },
		{ "USER u\nLABEL a=\"b\nEXPOSE 80\nMAINTAINER O'Neil", "type", "`USER`" },
	};

	(void)state;
	for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
		parse_after_from(cases[i][0]);
		assert_value(last(cases[i][1]), cases[i][2]);
	}
}

static void arguments_before_from_reach_only_from_and_a_later_arg(void **state)
{
	(void)state;
	assert_int_equal(parse("# syntax=x\n# escape=`\nARG V=3 GIVEN\nARG I=py:$V\n"
			       "FROM --platform=$BUILDPLATFORM `\n $I$GIVEN$NONE as b\n"
			       "ARG V\nCOPY a\\$V /"),
			 0);
	assert_value(file.from, "`py:3$1`");
	assert_int_equal(file.from_line, 5);
	assert_value(last("sources"), "[`a\\\\3`]");
	assert_int_equal(parse("ARG V=3\nFROM x\nCOPY $V /"), -EINVAL);
}

static void cmd_and_entrypoint_make_the_start_command(void **state)
{
	static const char *const cases[][2] = {
		{ "CMD a\nCMD b $C", "`b $C`" },
		{ "CMD [\"b\"]\nENTRYPOINT [\"a\"]", "[`a`,`b`]" },
		{ "ENTRYPOINT [\"a\"]\nCMD b c", "[`a`,`/bin/sh`,`-c`,`b c`]" },
		{ "ENTRYPOINT a\nCMD [\"b\"]", "`a`" },
		{ "ENTRYPOINT [\"\"]\nCMD [\"b\"]", "[`b`]" },
		{ "CMD a\nCMD []", "null" },
	};

	(void)state;
	for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
		parse_after_from(cases[i][0]);
		assert_value(file.start, cases[i][1]);
	}
	parse_after_from("HEALTHCHECK --interval=5s cmd a || exit 1");
	assert_value(file.ready, "`a || exit 1`");
	parse_after_from("HEALTHCHECK CMD a\nHEALTHCHECK NONE");
	assert_null(file.ready);
}

static void here_document_with_an_interpreter_runs_and_gives_its_status(void **state)
{
	(void)state;
	parse_after_from("RUN <<E\n#!/bin/sh -e\nA=7; (exit $A); exit 1\nE");
	assert_int_equal(system(json_string_value(last("command"))), 7 << 8);
}

static void refusals_name_the_line_and_the_cause(void **state)
{
	static const char *const cases[][2] = {
		{ "", "line 1: the file ends, and has no FROM" },
		{ "\nRUN a", "line 2: RUN comes before FROM" },
		{ "FROM $A", "line 1: FROM's image is empty" },
		{ "FROM a b", "line 1: FROM takes an image" },
		{ "FROM --platform=linux/arm64 a", "line 1: FROM --platform=linux/arm64 is not" },
		{ "# escape=x\nFROM a", "line 1: the escape character" },
		{ "FROM a\n\nfrom b", "line 3: a second FROM" },
		{ "FROM a\nRUN a \\\n b\nadd a b", "line 4: ADD is not supported; use COPY" },
		{ "FROM a\nRUN a\n&& b", "line 3: \"&&\" is not an instruction" },
		{ "FROM a\nRUN --mount=type=cache a", "line 2: RUN --mount is not supported" },
		{ "FROM a\nRUN", "line 2: nothing follows RUN" },
		{ "FROM a\nRUN []", "line 2: RUN's argv: " },
		{ "FROM a\nRUN <<E\n E", "line 2: no later line is just E" },
		{ "FROM a\nCOPY --from=b a b", "line 2: COPY --from is not supported" },
		{ "FROM a\nCOPY --chmod=+x a b", "line 2: COPY --chmod takes an octal mode" },
		{ "FROM a\nCOPY --chown u a b", "line 2: COPY --chown needs = and a value" },
		{ "FROM a\nCOPY a", "line 2: COPY needs a source and a destination" },
		{ "FROM a\nCOPY <<E b\nE", "line 2: COPY from a here-document" },
		{ "FROM a\nCOPY a/../../b c", "line 2: COPY's source a/../../b is outside" },
		{ "FROM a\nENV A=$HOME\nCOPY $A c", "line 3: COPY's source depends on $A," },
		{ "FROM a\nARG A\nCOPY $A c", "line 3: a source of COPY is empty" },
		{ "FROM a\nENV A=b c", "line 2: ENV takes NAME=VALUE, not \"c\"" },
		{ "FROM a\nENV A=\"b", "line 2: a closing \" is missing" },
		{ "FROM a\nENV A=${B%c}", "line 2: \"${B%\" is not one of" },
		{ "FROM a\nENV =b", "line 2: \"\" cannot be a variable's name" },
		{ "FROM a\nUSER a b", "line 2: USER takes one word" },
		{ "FROM a\nHEALTHCHECK a", "line 2: HEALTHCHECK takes CMD" },
		{ "FROM a\n# caf\xe9", "line 2: this is not UTF-8" },
		{ "FROM a\rRUN b\r", "line 1: its lines end in CR alone" },
	};

	(void)state;
	for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
		assert_true(parse(cases[i][0]) < 0);
		assert_contains(err.text, cases[i][1]);
	}
}

static int parse_repeated(const char *start, const char *piece, size_t count)
{
	cleanup_buf struct buf text = BUF_INIT(DOCKERFILE_BYTES_MAX);

	buf_put(&text, start, strlen(start));
	for (size_t i = 0; i < count; i++)
		buf_put(&text, piece, strlen(piece));
	assert_int_equal(buf_put(&text, "", 1), 0);
	return parse((const char *)text.data);
}

static void limits_are_reached_and_not_passed(void **state)
{
	(void)state;
	assert_int_equal(parse_repeated("FROM a", "\nRUN a", RECIPE_STEPS_MAX), 0);
	assert_int_equal(parse_repeated("FROM a", "\nRUN a", RECIPE_STEPS_MAX + 1), -EMSGSIZE);
	assert_contains(err.text, "line 1002: a build may have up to 1000 steps");
	assert_int_equal(parse_repeated("FROM a\nRUN ", "a", RECIPE_COMMAND_MAX), 0);
	assert_int_equal(parse_repeated("FROM a\nRUN ", "a", RECIPE_COMMAND_MAX + 1), -EMSGSIZE);
	assert_int_equal(parse_repeated("FROM a\nCMD ", "a", RECIPE_START_MAX), 0);
	assert_int_equal(parse_repeated("FROM a\nCMD ", "a", RECIPE_START_MAX + 1), -EMSGSIZE);
	assert_int_equal(parse_repeated("FROM a\nARG A=a", "\nARG A=$A$A", 14), 0);
	assert_int_equal(parse_repeated("FROM a\nARG A=a", "\nARG A=$A$A", 15), -EMSGSIZE);
	assert_int_equal(parse_repeated("FROM a\nENV A=", "${A:-\"", 1000), -EINVAL);
	assert_contains(err.text, "nested over 16 deep");
}

/* Any text that is quoted in one of the three ways comes out of the node's expansion as it was. */
static void quoted_values_arrive_unchanged(void **state)
{
	static const char alphabet[] = "a $\\\"'{}#=:-";

	(void)state;
	for (int round = 0; round < 2000; round++) {
		cleanup_buf struct buf result = BUF_INIT(KIB);
		char value[12] = "", text[64] = "ENV A=", *end = text + strlen(text);

		for (uint32_t i = 0, len = random_below(sizeof(value)); i < len; i++) {
			char c = value[i] = alphabet[random_below(sizeof(alphabet) - 1)];
			uint32_t way = random_below(3);

			if (way == 0 && c != '\'')
				end += sprintf(end, "'%c'", c);
			else if (way == 1)
				end += sprintf(end, strchr("$\\\"", c) ? "\"\\%c\"" : "\"%c\"", c);
			else
				end += sprintf(end, "\\%c", c);
		}
		memcpy(end, "''", sizeof("''"));
		parse_after_from(text);

		const json_t *sent = json_array_get(json_array_get(last("values"), 0), 1);

		assert_int_equal(expand(json_string_value(sent), NULL, NULL, &result, &err), 0);
		assert_string_equal((const char *)result.data, value);
	}
}

static void random_and_cut_texts_keep_the_laws(void **state)
{
	int accepted = 0;

	(void)state;
	for (int round = 0; round < 2000; round++) {
		cleanup_buf struct buf text = BUF_INIT(MIB);
		uint8_t script[12];

		random_fill(script, sizeof(script));
		dockerfile_laws_compose(span_of(script, random_below(sizeof(script))), &text);
		accepted += dockerfile_laws_check(buf_span(&text));
		for (size_t len = 0; round < 50 && len < text.len; len++)
			dockerfile_laws_check(span_of(text.data, len));
	}
	assert_in_range(accepted, 400, 1900);
}

static void dockerignore_follows_dockers_rules(void **state)
{
	static const struct {
		const char *text, *path;
		enum ignored verdict;
	} cases[] = {
		{ "\xef\xbb\xbf /a/ \r\n", "a/b", IGNORED_WHOLLY },
		{ "#a\n\n.\n../a", "a", IGNORED_NOT },
		{ "*.o", "a/b.o", IGNORED_NOT },
		{ "*", ".a/b", IGNORED_WHOLLY },
		{ "**/*.o", "b.o", IGNORED_WHOLLY },
		{ "**.o", "a/a/b.o", IGNORED_WHOLLY },
		{ "a/**/c", "a/b/b/c/d", IGNORED_WHOLLY },
		{ "a/**", "a", IGNORED_NOT },
		{ "a/**", "a/b", IGNORED_WHOLLY },
		{ "[^a]?", "bc", IGNORED_WHOLLY },
		{ "*\n!a/b", "a", IGNORED_ITSELF },
		{ "*\n!a/b", "c", IGNORED_WHOLLY },
		{ "*\n! a/b", "a/b/c", IGNORED_NOT },
		{ "!a/b\n*", "a/b", IGNORED_WHOLLY },
	};

	(void)state;
	for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
		struct dockerignore ignore = {};

		assert_int_equal(dockerignore_parse(&ignore, "I", span_text(cases[i].text), &err),
				 0);
		if (dockerignore_check(&ignore, cases[i].path) != cases[i].verdict)
			fail_msg("\"%s\" misjudges %s", cases[i].text, cases[i].path);
		dockerignore_done(&ignore);
	}
}

static void only_the_images_own_registry_gets_a_login(void **state)
{
	static const char config[] =
		"{\"auths\": {\"https://index.docker.io/v1/\": {\"auth\": \"aDpwOnE=\"},"
		"\"r.example:5000\": {\"username\": \"r\", \"password\": \"s\"}, \"kept.example\": {},"
		"\"bad.example\": {\"auth\": \"secret!\"}}}";
	static const struct {
		const char *image, *from;
		int result;
	} cases[] = {
		{ "python:3.13", "{`username`:`h`,`password`:`p:q`}", 1 },
		{ "someone/app", "{`username`:`h`,`password`:`p:q`}", 1 },
		{ "r.example:5000/a", "{`username`:`r`,`password`:`s`}", 1 },
		{ "r.example/a", "{}", 0 },
		{ "localhost/a", "{}", 0 },
		{ "docker.io.example/a", "{}", 0 },
		{ "kept.example/a", "{}", -ENOKEY },
		{ "bad.example/a", "{}", -EINVAL },
	};

	(void)state;
	for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
		cleanup_json json_t *from = json_object();

		assert_int_equal(registry_find_login(span_text(config),
						     registry_host(cases[i].image), from, &err),
				 cases[i].result);
		assert_value(from, cases[i].from);
	}
	assert_null(strstr(err.text, "secret"));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(instructions_mean_what_they_do_to_docker),
		cmocka_unit_test(arguments_before_from_reach_only_from_and_a_later_arg),
		cmocka_unit_test(cmd_and_entrypoint_make_the_start_command),
		cmocka_unit_test(here_document_with_an_interpreter_runs_and_gives_its_status),
		cmocka_unit_test(refusals_name_the_line_and_the_cause),
		cmocka_unit_test(limits_are_reached_and_not_passed),
		cmocka_unit_test(quoted_values_arrive_unchanged),
		cmocka_unit_test(random_and_cut_texts_keep_the_laws),
		cmocka_unit_test(dockerignore_follows_dockers_rules),
		cmocka_unit_test(only_the_images_own_registry_gets_a_login),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
