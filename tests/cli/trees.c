#include "tests/cli/trees.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>

#include "lib/file.h"
#include "tests/support/test.h"

void sh(const char *format, ...)
{
	char command[8192];
	va_list args;
	int len =
		snprintf(command, sizeof(command),
			 "set -e; unset GIT_DIR GIT_INDEX_FILE GIT_WORK_TREE; git() { command git "
			 "-c user.name=a -c user.email=a@example -c init.defaultBranch=main "
			 "-c protocol.file.allow=always \"$@\"; }; ");

	va_start(args, format);
	vsnprintf(command + len, sizeof(command) - len, format, args);
	va_end(args);
	if (system(command) != 0)
		fail_msg("this failed: %s", command + len);
}

// NOLINTNEXTLINE(misc-no-recursion): depth bounds it
void tree_at_random(const char *path, int depth)
{
	static const char *const names[] = { "a", "a.o",    "b",      "a b", "-x", ":(top)a",
					     "*", "\"\\\n", "\xff\t", "é",   "!a", "#a" };
	static const struct span contents[] = {
		{ (const uint8_t *)"", 0 },	      { (const uint8_t *)"one\ntwo\n", 8 },
		{ (const uint8_t *)"one\ntwo", 7 },   { (const uint8_t *)"one\r\ntwo\r\n", 10 },
		{ (const uint8_t *)"\0\1\2\xff", 4 }, { (const uint8_t *)"--- a/b\n", 8 },
	};
	char inner[PATH_MAX];

	assert_int_equal(mkdir(path, 0755), 0);
	for (size_t i = 0; i < ARRAY_LEN(names); i++) {
		uint32_t kind = random_below(12);

		snprintf(inner, sizeof(inner), "%s/%s", path, names[i]);
		if (kind < 4)
			assert_int_equal(file_write(AT_FDCWD, inner,
						    contents[random_below(ARRAY_LEN(contents))],
						    kind ? 0644 : 0755),
					 0);
		else if (kind == 4)
			assert_int_equal(symlink(random_below(2) ? "nowhere" : "..", inner), 0);
		else if (kind < 7 && depth > 0)
			tree_at_random(inner, depth - 1);
	}
}

const char *paths_of(const struct inventory *inventory)
{
	static char text[64 * KIB];
	size_t len = 0;

	text[0] = '\0';
	for (size_t i = 0; i < inventory->count && len < sizeof(text); i++)
		len += snprintf(text + len, sizeof(text) - len, "%s%s ", inventory->items[i].path,
				inventory->items[i].type == TREE_DIRECTORY ? "/" : "");
	return text;
}
