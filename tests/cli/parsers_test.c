/* What the command reads from a node or its user: replies, the console, URLs and plain text. */
#include "tests/support/test.h"

#include <fcntl.h>

#include "cli/api/endpoint.h"
#include "cli/api/reply.h"
#include "cli/dev/console.h"
#include "cli/terminal/text.h"
#include "lib/file.h"
#include "lib/util.h"

static const char stream[] =
	"HTTP/1.1 100 Continue\r\n\r\nHTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n"
	"1\r\n \r\nb\r\n{\"n\":1}\n{\"n\r\ne\r\n\":2}\n\n{\"n\":3}\n\r\n0\r\n\r\n";
static struct error err;

static int note_digit(void *context, const json_t *event, struct error *unused)
{
	(void)unused;
	*(json_int_t *)context = *(json_int_t *)context * 10 +
				 json_integer_value(json_object_get(event, "n"));
	return 0;
}

/* Feeds the text in random pieces, then the connection's end. Returns the events' digits or an error. */
static json_int_t feed(const char *text, size_t len)
{
	__attribute__((cleanup(reply_done))) struct reply reply;
	json_int_t digits = 0;
	int r = 0;

	reply_init(&reply, note_digit, &digits);
	for (size_t at = 0, piece; r == 0 && at < len; at += piece) {
		piece = 1 + random_below(MIN(len - at, 40));
		r = reply_feed(&reply, span_of(text + at, piece), &err);
	}
	r = r ?: reply_feed(&reply, span_of(NULL, 0), &err);
	return r < 0 ? r : digits;
}

static void reply_reads_the_same_however_it_is_cut_but_not_if_cut_short(void **state)
{
	(void)state;

	for (int round = 0; round < 500; round++)
		assert_int_equal(feed(stream, strlen(stream)), 123);
	for (size_t len = 0; len < strlen(stream); len++)
		assert_int_equal(feed(stream, len), -ECONNRESET);
}

static void replies_that_are_not_a_nodes_are_named(void **state)
{
	(void)state;

	static char endless[70 * KIB] = "HTTP/1.1 200 OK\r\nA: ";
	const char *const cases[][2] = {
		{ "SSH-2.0\r\n", "not HTTP" },
		{ "HTTP/1.1 502 Bad\r\n\r\n<html>", "HTTP 502, and not as a kiln node does" },
		{ "HTTP/1.1 200 OK\r\n\r\n[]\n", "not a JSON object" },
		{ endless, "over 64 KiB of headers" },
	};

	memset(endless + strlen(endless), 'a', 65 * KIB);
	for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
		assert_true(feed(cases[i][0], strlen(cases[i][0])) < 0);
		assert_contains(err.text, cases[i][1]);
	}
}

static void only_the_start_of_a_console_line_gives_its_meaning(void **state)
{
	(void)state;

	static const struct {
		const char *line;
		enum console_kind kind;
	} cases[] = {
		{ "", CONSOLE_OTHER },
		{ "kiln: baking", CONSOLE_PROGRESS },
		{ "kiln: ready in 2 s", CONSOLE_READY },
		{ "kiln: locked: x", CONSOLE_LOCKED },
		{ "kiln: cannot start: x", CONSOLE_CANNOT_START },
		{ "Kernel panic - x", CONSOLE_PANIC },
		{ "[ 0.5] Kernel panic - x", CONSOLE_PANIC },
		{ "kiln-vmm: [ 0.5] Kernel panic", CONSOLE_OTHER },
		{ "kiln: guest said kiln: cannot start:", CONSOLE_PROGRESS },
	};
	struct span words;

	for (size_t i = 0; i < ARRAY_LEN(cases); i++)
		assert_int_equal(console_classify(span_text(cases[i].line), &words), cases[i].kind);
}

static void console_holds_back_half_a_line_and_loses_nothing(void **state)
{
	(void)state;

	static char text[3 * CONSOLE_LINE_MAX];
	struct span line;
	int ends[2];

	assert_int_equal(pipe2(ends, O_NONBLOCK), 0);

	cleanup_console struct console console = CONSOLE_INIT(ends[0]);
	cleanup_close int writer = ends[1];

	memset(text, 'x', sizeof(text));
	for (int round = 0; round < 200; round++) {
		size_t len = 1 + random_below(sizeof(text)), got = 0;

		assert_int_equal(write_all(writer, text, len), 0);
		for (; console_next(&console, false, &line); got += line.len)
			assert_int_equal(line.len, CONSOLE_LINE_MAX);
		assert_int_equal(write_all(writer, "\r\n", 2), 0);
		while (console_next(&console, false, &line))
			got += line.len;
		assert_int_equal(got, len);
	}
}

static void urls_give_a_host_and_port_or_are_refused(void **state)
{
	(void)state;

	static const char *const cases[][3] = {
		{ "HTTPS://node.example/", "node.example", "443" },
		{ "https://[::1]:65535", "::1", "65535" },
		{ "http://a" },
		{ "a:1" },
		{ "https://" },
		{ "https://a:" },
		{ "https://a:0" },
		{ "https://a:65536" },
		{ "https://a/v1" },
		{ "https://u@a" },
		{ "https://[::1" },
		{ "https://a\r\nX: y" },
	};
	struct endpoint endpoint;

	for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
		assert_int_equal(endpoint_parse_url(&endpoint, cases[i][0]),
				 cases[i][1] ? 0 : -EINVAL);
		if (cases[i][1]) {
			assert_string_equal(endpoint.host, cases[i][1]);
			assert_string_equal(endpoint.port, cases[i][2]);
		}
	}
	for (int round = 0; round < 1000; round++) {
		int host_len = 1 + (int)random_below(2 * ENDPOINT_HOST_SIZE);
		char url[1024];

		snprintf(url, sizeof(url), "https://%0*d:%u", host_len, 0,
			 1 + random_below(UINT16_MAX));
		assert_int_equal(endpoint_parse_url(&endpoint, url),
				 host_len < ENDPOINT_HOST_SIZE ? 0 : -EINVAL);
		if (host_len < ENDPOINT_HOST_SIZE)
			assert_string_equal(endpoint.url, url);
	}
}

static void addresses_default_to_a_nodes_port(void **state)
{
	(void)state;

	static const char *const cases[][2] = {
		{ "node", "https://node:8443" },
		{ "192.0.2.1:9", "https://192.0.2.1:9" },
		{ "2001:db8::1:9", "https://[2001:db8::1:9]:8443" },
		{ "[2001:db8::1]:9", "https://[2001:db8::1]:9" },
		{ "https://node:9/", "https://node:9" },
		{ "http://node" },
		{ "root@node" },
		{ "192.0.2.1/24" },
		{ "../x" },
	};
	struct endpoint endpoint;

	for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
		assert_int_equal(endpoint_parse_address(&endpoint, cases[i][0]),
				 cases[i][1] ? 0 : -EINVAL);
		if (cases[i][1])
			assert_string_equal(endpoint.url, cases[i][1]);
	}
}

static char *harmless(struct span text)
{
	char *shown;
	size_t len;
	FILE *out = open_memstream(&shown, &len);

	text_put_harmless(out, text);
	fclose(out);
	return shown;
}

static void harmless_text_keeps_letters_and_spells_out_controls(void **state)
{
	(void)state;

	cleanup_free char *known =
		harmless(span_text("\xc3\xa9\t\x1b\r\n\x7f\xc2\x9b\xe2\x80\x8f\xff"));

	assert_string_equal(known, "\xc3\xa9\t\\x1b\\x0d\\x0a\\x7f\\xc2\\x9b\\xe2\\x80\\x8f\\xff");
	for (int round = 0; round < 2000; round++) {
		uint8_t bytes[32];

		random_fill(bytes, sizeof(bytes));

		cleanup_free char *shown = harmless(span_of(bytes, sizeof(bytes)));

		assert_true(utf8_valid(span_text(shown)));
		for (const uint8_t *c = (uint8_t *)shown; *c; c++)
			assert_false((*c < ' ' && *c != '\t') || *c == 0x7f ||
				     (*c == 0xc2 && c[1] < 0xa0));
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(reply_reads_the_same_however_it_is_cut_but_not_if_cut_short),
		cmocka_unit_test(replies_that_are_not_a_nodes_are_named),
		cmocka_unit_test(only_the_start_of_a_console_line_gives_its_meaning),
		cmocka_unit_test(console_holds_back_half_a_line_and_loses_nothing),
		cmocka_unit_test(urls_give_a_host_and_port_or_are_refused),
		cmocka_unit_test(addresses_default_to_a_nodes_port),
		cmocka_unit_test(harmless_text_keeps_letters_and_spells_out_controls),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
