#include "guest/agent/boot/interpreter.h"

#include "lib/msg/run_code.h"
#include "tests/support/temp_dir.h"

#define STRINGS(text) span_of(text, sizeof(text))

static struct error err;

static void install_runner(void)
{
	write_file("usr/lib/kiln/run-code", "");
	assert_int_equal(chmod("usr/lib/kiln/run-code", 0755), 0);
}

static void only_python_code_is_diverted_and_only_to_a_runner(void **state)
{
	cleanup_buf struct buf argv = BUF_INIT(MIB), collect = BUF_INIT(MIB);
	struct agent_msg m = { .exec = { STRINGS("python3\0.kiln-code.py"), STRINGS("out") } };
	struct agent_msg other = { .exec.argv = STRINGS("python3\0.kiln-code.py\0more") };

	(void)state;
	assert_int_equal(interpreter_divert(".", &m, &argv, &collect, &err), 0);
	install_runner();
	assert_int_equal(interpreter_divert(".", &other, &argv, &collect, &err), 0);
	assert_int_equal(interpreter_divert(".", &m, &argv, &collect, &err), 1);
	assert_true(span_equal(buf_span(&argv),
			       STRINGS("./usr/lib/kiln/run-code\0python3\0.kiln-code.py")));
	assert_true(span_equal(buf_span(&collect), STRINGS(RUN_RESULTS_PATH "\0out")));
}

static void the_defaults_are_written_only_for_an_interpreter(void **state)
{
	static const char start[] = "/work\0A=2";
	static struct context c = { .cwd = "/work", .env.max = CONTEXT_ENV_MAX };
	cleanup_buf struct buf text = BUF_INIT(MIB);

	(void)state;
	assert_int_equal(mkdir("run", 0755), 0);
	assert_int_equal(context_add_env(&c, STRINGS("A=1\0A=2")), 0);
	assert_int_equal(interpreter_tell(".", &c, &err), 0);
	assert_int_equal(count_entries("run"), 0);
	install_runner();
	assert_int_equal(interpreter_tell(".", &c, &err), 0);
	assert_int_equal(count_entries("run"), 1);
	assert_int_equal(file_read(AT_FDCWD, "run/kiln-defaults", &text), 0);
	assert_memory_equal(text.data, start, sizeof(start));
	assert_null(memmem(text.data, text.len, "A=1", 3));
	context_done(&c);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		temp_dir_test(only_python_code_is_diverted_and_only_to_a_runner),
		temp_dir_test(the_defaults_are_written_only_for_an_interpreter),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
