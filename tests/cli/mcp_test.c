#include <stdio.h>

#include "tests/cli/mcp_laws.h"
#include "tests/support/test.h"

#define CALL                                                                                         \
	"{\"jsonrpc\":\"2.0\",\"id\":7,\"method\":\"tools/call\",\"params\":{\"name\":\"run_code\"," \
	"\"arguments\":{\"language\":\"python\",\"code\":\"1\",\"timeout_s\":5,\"images\":[\"a\"]}}}"

static json_int_t fault_code(const char *line)
{
	cleanup_json json_t *reply = NULL;

	assert_int_equal(rpc_parse(span_text(line), &reply), RPC_FAULT);
	return json_integer_value(json_object_get(json_object_get(reply, "error"), "code"));
}

static void lines_are_told_apart(void **state)
{
	(void)state;
	assert_int_equal(check_line(span_text(CALL)), RPC_REQUEST);
	assert_int_equal(check_line(span_text("\xef\xbb\xbf" CALL "\r")), RPC_REQUEST);
	assert_int_equal(check_line(span_text(" \r")), RPC_NOTHING);
	assert_int_equal(check_line(span_text("{\"id\":1,\"result\":{}}")), RPC_NOTHING);
	assert_int_equal(check_line(span_text("{\"jsonrpc\":\"2.0\",\"method\":\"a\"}")),
			 RPC_NOTIFICATION);
	assert_int_equal(fault_code("{"), RPC_PARSE_ERROR);
	assert_int_equal(fault_code("[" CALL "]"), RPC_INVALID_REQUEST);
	assert_int_equal(fault_code("{\"id\":1,\"method\":\"a\"}"), RPC_INVALID_REQUEST);
	assert_int_equal(fault_code("{\"jsonrpc\":\"2.0\",\"id\":null,\"method\":\"a\"}"),
			 RPC_INVALID_REQUEST);
}

static void cut_and_mangled_lines_keep_the_laws(void **state)
{
	(void)state;
	for (size_t len = 1; len < strlen(CALL); len++)
		assert_int_equal(check_line(span_of(CALL, len)), RPC_FAULT);
	for (int i = 0; i < 5000; i++) {
		char line[] = CALL;

		line[random_below(sizeof(line) - 1)] = line[random_below(sizeof(line))];
		check_line(span_of(line, sizeof(line) - 1));
	}
}

static const char *refusal(const char *tool, const char *text)
{
	cleanup_json json_t *arguments = json_loads(text, JSON_ALLOW_NUL, NULL);
	static struct error err;

	assert_non_null(arguments);
	return tool_check(tool_named(tool), arguments, &err) < 0 ? err.text : "";
}

static void arguments_are_refused_by_name(void **state)
{
	(void)state;
	assert_contains(refusal("run_code", "{\"code\":\"1\"}"), "needs the argument language");
	assert_contains(refusal("run_code", "{\"language\":\"c\"}"), "one of: python, javascript");
	assert_contains(refusal("run_command", "{\"policy\":{}}"), "no argument \"policy\"");
	assert_contains(refusal("run_command", "{\"command\":\"a\\u0000\"}"), "no NUL");
	assert_contains(refusal("run_command", "{\"timeout_s\":3601}"), "from 1 to 3600");
	assert_contains(refusal("run_command", "{\"timeout_s\":1.5}"), "a whole number");
	assert_string_equal(refusal("run_command", "{\"command\":\"a\",\"timeout_s\":30.0}"), "");
	assert_string_equal(
		refusal("run_command", "{\"command\":\"a\",\"timeout_s\":3600,\"cwd\":null}"), "");
	assert_string_equal(refusal("write_file", "{\"path\":\"a\",\"content\":\"\"}"), "");
	assert_contains(refusal("rollback", "{\"name\":\"../a\"}"), "1 to 64 letters");
	assert_contains(refusal("spawn_sandbox", "{\"name\":\"a\",\"policy\":{\"children\":{}}}"),
			"each key of policy must be one of: commands, files");
}

static void names_and_lists_are_taken_up_to_their_limits(void **state)
{
	char text[512];

	(void)state;
	for (int past = 0; past < 2; past++) {
		char *end = stpcpy(text, "{\"name\":\"a\",\"allow\":[\"a\"");

		for (int i = 1; i < 64 + past; i++)
			end = stpcpy(end, ",\"a\"");
		stpcpy(end, "]}");
		assert_string_equal(refusal("spawn_sandbox", text),
				    past ? "allow must be a list of at most 64 strings" : "");
		snprintf(text, sizeof(text), "{\"name\":\"%0*d\"}", 64 + past, 0);
		assert_int_equal(strstr(refusal("checkpoint", text), "1 to 64 letters") != NULL,
				 past);
	}
}

static void excerpt_keeps_both_ends_however_it_comes(void **state)
{
	(void)state;
	for (int round = 0; round < 500; round++) {
		uint8_t text[300];
		size_t len = random_below(sizeof(text)), max = 2 + random_below(200);
		cleanup_excerpt struct excerpt e = excerpt_new(max);

		random_fill(text, len);
		for (size_t at = 0, n; at < len; at += n) {
			n = 1 + random_below(len - at);
			excerpt_add(&e, span_of(text + at, n));
		}
		assert_int_equal(e.head.len + e.tail.len, MIN(len, max));
		assert_int_equal(e.omitted, len - MIN(len, max));
		assert_true(span_equal(buf_span(&e.head), span_of(text, e.head.len)));
		assert_true(span_equal(buf_span(&e.tail),
				       span_of(text + len - e.tail.len, e.tail.len)));
	}
}

static void cut_falls_between_characters(void **state)
{
	cleanup_content struct content c = content_new();
	cleanup_excerpt struct excerpt e = excerpt_new(6);

	(void)state;
	excerpt_add(&e, span_text("ééééé"));
	content_quote(&c, "stderr", &e);
	assert_true(span_equal(buf_span(&c.text),
			       span_text("[stderr]\né\n[... 6 bytes omitted ...]\né")));
}

static void images_are_bounded_in_size_and_number(void **state)
{
	static uint8_t image[CONTENT_IMAGE_MAX + 1] = "GIF89a";
	cleanup_content struct content c = content_new();

	(void)state;
	content_image(&c, "text", span_text("GIF8"));
	content_image(&c, "large", span_of(image, sizeof(image)));
	assert_int_equal(json_array_size(c.images), 0);
	content_image(&c, "largest", span_of(image, CONTENT_IMAGE_MAX));
	for (int i = 0; i < CONTENT_IMAGES_MAX; i++)
		content_image(&c, "small", span_of(image, 6));
	assert_int_equal(json_array_size(c.images), CONTENT_IMAGES_MAX);
	assert_int_equal(buf_put(&c.text, "", 1), 0);
	assert_contains((char *)c.text.data, "[large is left out: an image may have 3750000 bytes");
	assert_contains((char *)c.text.data, "[image 8: small]\n[small is left out");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(lines_are_told_apart),
		cmocka_unit_test(cut_and_mangled_lines_keep_the_laws),
		cmocka_unit_test(arguments_are_refused_by_name),
		cmocka_unit_test(names_and_lists_are_taken_up_to_their_limits),
		cmocka_unit_test(excerpt_keeps_both_ends_however_it_comes),
		cmocka_unit_test(cut_falls_between_characters),
		cmocka_unit_test(images_are_bounded_in_size_and_number),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
