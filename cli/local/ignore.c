#include "cli/local/ignore.h"

#include <sys/socket.h>

#include "lib/util.h"

#define INDEX_NAMES_MAX (256 * MIB)

enum {
	FIELD_SOURCE,
	FIELD_LINE,
	FIELD_PATTERN,
	FIELD_PATH,
	FIELDS
};

int ignore_open(struct ignore *ignore, const struct git_place *place, struct error *err)
{
	return git_start(&ignore->git, place,
			 GIT_WORDS("check-ignore", "--no-index", "--stdin", "-z", "--verbose",
				   "--non-matching"),
			 -1, err);
}

int ignore_read_index(struct ignore *ignore, const struct git_place *place, struct error *err)
{
	cleanup_buf struct buf names = BUF_INIT(INDEX_NAMES_MAX);
	int r = git_run(place,
			GIT_WORDS("ls-files", "-z", "--cached", "--ignored", "--exclude-standard"),
			-1, &names, err);
	struct cursor rest = cursor_of(buf_span(&names));

	ignore->tracked = json_object();
	for (const char *path; r == 0 && cursor_string(&rest, &path) == 0;) {
		for (const char *end = path; r == 0 && *end;) {
			end = strchrnul(end + 1, '/');
			if (json_object_setn_new_nocheck(ignore->tracked, path, end - path,
							 json_true()) < 0)
				r = fail(err, -ENOMEM, "out of memory");
		}
	}
	return r;
}

void ignore_done(struct ignore *ignore)
{
	git_done(&ignore->git);
	json_decref(ignore->tracked);
	ignore->tracked = NULL;
}

int ignore_check(struct ignore *ignore, const char *path, struct error *err)
{
	FILE *git = ignore->git.output;
	char question[PATH_MAX + 2];
	bool ignored = false;

	if (!ignore->git.pid || json_object_get(ignore->tracked, path))
		return 0;

	/* The "./" keeps a name that starts with a colon from meaning more. */
	snprintf(question, sizeof(question), "./%s", path);
	send(fileno(git), question, strlen(question) + 1, MSG_NOSIGNAL);
	for (int field = 0; field < FIELDS; field++) {
		int c = getc(git);

		ignored |= field == FIELD_PATTERN && c != '\0' && c != '!';
		while (c > 0)
			c = getc(git);
		if (c == EOF)
			return git_finish(&ignore->git, err) ?:
				       fail(err, -ECHILD, "git check-ignore has ended too soon");
	}
	return ignored;
}
