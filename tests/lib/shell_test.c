/* Plain commands, scripts, and the deeds that are made of them. */
#include <fcntl.h>

#include "lib/file.h"
#include "tests/lib/shell_check.h"
#include "tests/support/temp_dir.h"

#define STRINGS(literal) span_of(literal, sizeof(literal))

static const char *shown(struct span words)
{
	static char text[256];

	assert_true(words.len < sizeof(text));
	for (size_t i = 0; i < words.len; i++)
		text[i] = (char)(words.data[i] ?: '|');
	text[words.len] = '\0';
	return text;
}

static void plain_commands_become_their_words(void **state)
{
	static const char *const cases[][2] = {
		{ "git status", "git|status|" },
		{ "\n\t git  log HEAD~1 a#b --x=y !z \n\n", "git|log|HEAD~1|a#b|--x=y|!z|" },
		{ "git commit -m 'a; $(b)\n' ''", "git|commit|-m|a; $(b)\n||" },
		{ "g\"i\"'t' \"\\$a \\\" \\n *\" \\; a\\ b", "git|$a \" \\n *|;|a b|" },
		{ "/bin/echo \xc3\xa9", "/bin/echo|\xc3\xa9|" },
	};

	(void)state;
	for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
		cleanup_buf struct buf words = BUF_INIT(KIB);

		assert_int_equal(shell_split_command(span_text(cases[i][0]), &words), 0);
		assert_string_equal(shown(buf_span(&words)), cases[i][1]);
	}
}

static void all_else_is_a_script(void **state)
{
	static const char *const scripts[] = {
		"",	    " ",	"a; b",	  "a && b",	 "a | b",      "a &",	    "a\nb",
		"a >b",	    "a <b",	"a $b",	  "a \"$b\"",	 "a `b`",      "a \"`b`\"", "(a)",
		"a *",	    "a ?",	"a [b]",  "a {b,c}",	 "a ~",	       "a b=~",	    "a #b",
		"a 'b",	    "a \"b",	"a \\",	  "a \\\nb",	 "a\r",	       "A=b c",	    "cd /",
		". ./a",    "eval a",	"exec a", "command a",	 "time a",     "! a",	    "'' a",
		"export A", "source a", "%1",	  "a \"\\\nb\"", "a $'\\x3b'",
	};
	cleanup_buf struct buf words = BUF_INIT(KIB);

	(void)state;
	for (size_t i = 0; i < ARRAY_LEN(scripts); i++)
		if (shell_split_command(span_text(scripts[i]), &words) != -EINVAL || words.len > 0)
			fail_msg("\"%s\" passed for a command", scripts[i]);
	assert_int_equal(shell_split(STRINGS("a"), &words), -EINVAL);
	assert_int_equal(shell_split_pattern(span_text("a *.c **"), &words), 0);
	assert_string_equal(shown(buf_span(&words)), "a|*.c|**|");
}

static size_t random_text(char *text, size_t size)
{
	static const char alphabet[] = "aab  ''\"\"\\\\=:~#!%^,-/\t\n$*{};\xc3";
	size_t len = 1 + random_below(size);

	for (size_t i = 0; i < len; i++)
		text[i] = alphabet[random_below(sizeof(alphabet) - 1)];
	return len;
}

static void bash_makes_the_same_words(void **state)
{
	static const char start[] = "printf '%s\\0' x ";
	cleanup_buf struct buf script = BUF_INIT(MIB), ours = BUF_INIT(MIB), theirs = BUF_INIT(MIB);
	char text[sizeof(start) + 12];

	(void)state;
	memcpy(text, start, sizeof(start));
	for (int plain = 0; plain < 5000;) {
		cleanup_buf struct buf words = BUF_INIT(KIB);
		size_t len = strlen(start) + random_text(text + strlen(start), 12);
		size_t own = sizeof("printf") + sizeof("%s\\0");

		if (shell_split_command(span_of(text, len), &words) < 0)
			continue;
		buf_put(&ours, words.data + own, words.len - own);
		buf_put(&script, text, len);
		buf_put(&script, "\n", 1);
		plain++;
	}
	assert_int_equal(file_write(AT_FDCWD, "script", buf_span(&script), 0600), 0);
	/* NOLINTNEXTLINE(cert-env33-c,bugprone-command-processor): the shell is what is compared. */
	assert_int_equal(system("LC_ALL=C bash script >words"), 0);
	assert_int_equal(file_read(AT_FDCWD, "words", &theirs), 0);
	assert_int_equal(theirs.len, ours.len);
	assert_memory_equal(theirs.data, ours.data, ours.len);
}

static void random_texts_keep_the_laws(void **state)
{
	char text[40];

	(void)state;
	check_shell(span_of("", 0));
	for (int i = 0; i < 20000; i++) {
		size_t len = random_text(text, sizeof(text));

		if (i % 4 == 0)
			random_fill(text, len);
		check_shell(span_of(text, len));
	}
}

static void assert_deed(struct span argv, enum deed_kind kind, const char *words)
{
	cleanup_buf struct buf store = BUF_INIT(argv.len);
	struct deed deed = { 0 };

	assert_int_equal(deed_set_command(&deed, argv, &store), 0);
	assert_string_equal(shown(deed.words), words);
	assert_int_equal(deed.kind, kind);
}

static void shell_with_one_plain_command_gives_way_to_it(void **state)
{
	(void)state;
	assert_deed(STRINGS("git\0status"), DEED_COMMAND, "git|status|");
	assert_deed(STRINGS("/bin/bash\0-l\0-c\0git status"), DEED_COMMAND, "git|status|");
	assert_deed(STRINGS("bash\0-lc\0sh -c 'rm x'"), DEED_COMMAND, "rm|x|");
	assert_deed(STRINGS("/bin/bash\0-l\0-c\0ls; rm x"), DEED_SCRIPT, "/bin/bash|-c|ls; rm x|");
	assert_deed(STRINGS("sh\0-c\0bash x.sh"), DEED_SCRIPT, "bash|x.sh|");
	assert_deed(STRINGS("sh\0-c\0ls\0name"), DEED_SCRIPT, "sh|-c|ls|name|");
	assert_deed(STRINGS("sh\0-i\0-c\0ls"), DEED_SCRIPT, "sh|-i|-c|ls|");
	assert_deed(STRINGS("/usr/bin/dash"), DEED_SCRIPT, "/usr/bin/dash|");
}

static void long_lists_of_paths_give_way_before_a_deed_is_cut(void **state)
{
	static char many[DEED_BYTES_MAX];
	struct deed deed = { .words = STRINGS("ls"), .puts = span_of(many, sizeof(many)) };

	(void)state;
	deed_fit(&deed);
	assert_false(deed.cut);
	assert_string_equal(shown(deed.puts), DEED_MANY_PATHS "|");
	deed = (struct deed){ .words = span_of(many, sizeof(many)) };
	deed_fit(&deed);
	assert_false(deed.cut);
	deed.cwd = STRINGS("");
	deed_fit(&deed);
	assert_true(deed.cut);
	assert_int_equal(deed.words.len, DEED_BYTES_MAX - 1);
}

static void each_field_changes_the_digest(void **state)
{
	const struct deed deeds[] = {
		{ 0 },
		{ .kind = DEED_SCRIPT },
		{ .words = STRINGS("a") },
		{ .words = STRINGS("a\0") },
		{ .port = 1 },
		{ .cut = true },
		{ .user = "a" },
		{ .cwd = STRINGS("a") },
		{ .env = STRINGS("a") },
		{ .has_input = true },
		{ .puts = STRINGS("a") },
		{ .collects = STRINGS("a") },
		{ .contents = "a" },
	};
	char digests[ARRAY_LEN(deeds)][DIGEST_SIZE];

	(void)state;
	for (size_t i = 0; i < ARRAY_LEN(deeds); i++) {
		deed_digest(&deeds[i], digests[i]);
		for (size_t earlier = 0; earlier < i; earlier++)
			assert_string_not_equal(digests[earlier], digests[i]);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(plain_commands_become_their_words),
		cmocka_unit_test(all_else_is_a_script),
		temp_dir_test(bash_makes_the_same_words),
		cmocka_unit_test(random_texts_keep_the_laws),
		cmocka_unit_test(shell_with_one_plain_command_gives_way_to_it),
		cmocka_unit_test(long_lists_of_paths_give_way_before_a_deed_is_cut),
		cmocka_unit_test(each_field_changes_the_digest),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
