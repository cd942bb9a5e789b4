#include "tests/agent/tree.h"

#include <assert.h>
#include <fnmatch.h>

#include "guest/agent/file/match.h"
#include "tests/support/temp_dir.h"

/* "l" is a link to the directory "d/e", and "f" one to the file "a". */
static const char *const files[] = {
	"a",	"b.t",	 ".h",	      "a[b]", "ab", "d/a", "d/b.t",
	"d/.h", "d/e/a", "d/e/d/b.t", ".g/a", "f",  "l/a", "l/d/b.t",
};
#define LINKED_FILES 3

struct findings {
	int dir;
	int calls;
	uint32_t files; /* a bit for each of files[] */
	bool unknown;
};

void tree_plant(void)
{
	for (size_t i = 0; i < ARRAY_LEN(files) - LINKED_FILES; i++)
		write_file(files[i], "");
	assert_int_equal(mkdir("empty", 0755), 0);
	assert_int_equal(symlink("d/e", "l"), 0);
	assert_int_equal(symlink("a", "f"), 0);
	assert_int_equal(symlink("absent", "dangling"), 0);
}

/* Copies the first part, and returns the rest. */
static const char *split(const char *path, char part[TREE_PATTERN_MAX + 1])
{
	size_t len = strcspn(path, "/");

	snprintf(part, TREE_PATTERN_MAX + 1, "%.*s", (int)len, path);
	return path + len + strspn(path + len, "/");
}

static bool has_part(const char *path, const char *wanted)
{
	char part[TREE_PATTERN_MAX + 1] = "";

	while (*path && strcmp(part, wanted) != 0)
		path = split(path, part);
	return strcmp(part, wanted) == 0;
}

static bool model_matches(const char *pattern, const char *path, bool literal)
{
	char part[TREE_PATTERN_MAX + 1], name[TREE_PATTERN_MAX + 1];
	const char *rest = split(pattern, part), *below = split(path, name);
	bool is_link = strcmp(name, "l") == 0;

	if (!*pattern)
		return !is_link;
	if (!*path)
		return false;
	if (strcmp(part, "**") == 0)
		return model_matches(rest, path, literal) ||
		       (!is_link && name[0] != '.' && model_matches(pattern, below, literal));
	if (literal || !strpbrk(part, "*?["))
		return strcmp(part, name) == 0 && model_matches(rest, below, literal);
	return fnmatch(part, name, FNM_PERIOD) == 0 && (*rest || !is_link) &&
	       model_matches(rest, below, literal);
}

static int note(const char *path, void *argument)
{
	struct findings *found = argument;
	struct stat st;
	int r = fstatat(found->dir, path, &st, 0);
	uint32_t bit = 0;

	assert(r == 0 && S_ISREG(st.st_mode));
	for (size_t i = 0; i < ARRAY_LEN(files); i++)
		bit |= (uint32_t)(strcmp(files[i], path) == 0) << i;
	found->files |= bit;
	found->unknown |= !bit;
	found->calls++;
	return 0;
}

int tree_check(int dir, const char *pattern)
{
	struct findings found = { .dir = dir };
	uint32_t expected = 0;
	struct error err;

	/* These would search the machine. */
	if (pattern[0] == '/' || has_part(pattern, ".."))
		return 0;

	int r = match_files(dir, pattern, note, &found, &err);
	bool literal = faccessat(dir, pattern, F_OK, 0) == 0;

	assert(r == found.calls);
	/* These give other spellings of the same files. */
	if (has_part(pattern, ".") || (literal && strstr(pattern, "//")))
		return r;
	for (size_t i = 0; *pattern && i < ARRAY_LEN(files); i++)
		expected |= (uint32_t)model_matches(pattern, files[i], literal) << i;
	if (found.files != expected || found.unknown) {
		fprintf(stderr, "\"%s\" found %#x, not %#x\n", pattern, found.files, expected);
		abort();
	}
	return r;
}
