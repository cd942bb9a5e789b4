#include "cli/template/shipped.h"

#include <fcntl.h>
#include <glob.h>
#include <libgen.h>
#include <signal.h>
#include <spawn.h>
#include <sys/wait.h>

#include "cli/local/files.h"
#include "cli/local/own_path.h"
#include "cli/terminal/text.h"
#include "lib/config/template_file.h"
#include "lib/file.h"

#define FILE_PATH_SIZE (PATH_MAX + 2 * NAME_MAX)
#define SETTINGS_BYTES_MAX (256 * KIB)
/* Below the build directory. Only the large templates have a folder of files. */
#define RECIPES "../guest/templates"

static int run_make(const char *build, const char *name, struct error *err)
{
	char checkout[FILE_PATH_SIZE], target[NAME_MAX];
	char *argv[] = { "make", "--no-print-directory", "-C", checkout, target, NULL };
	posix_spawn_file_actions_t actions;
	int status = -1;
	pid_t pid;

	snprintf(checkout, sizeof(checkout), "%s/..", build);
	snprintf(target, sizeof(target), "template-%s", name);
	say("running `make %s`, which takes minutes the first time", target);
	if (posix_spawn_file_actions_init(&actions) != 0)
		return fail(err, -ENOMEM, "out of memory");
	/* If our parent left it ignored, no exit status would be kept. */
	signal(SIGCHLD, SIG_DFL);

	int code = posix_spawn_file_actions_adddup2(&actions, STDERR_FILENO, STDOUT_FILENO) ?:
			   posix_spawnp(&pid, "make", &actions, NULL, argv, environ);

	posix_spawn_file_actions_destroy(&actions);
	if (code != 0)
		return fail(err, -code, "cannot run make: %s", strerror(code));
	while (waitpid(pid, &status, 0) < 0 && errno == EINTR)
		;
	return status == 0 ? 0 : fail(err, -ECHILD, "`make %s` failed", target);
}

/* Appends the names of the folders of parent that hold the file. */
static void list_names(const char *build, const char *parent, const char *file, struct error *names)
{
	char pattern[FILE_PATH_SIZE];
	glob_t found = {};

	snprintf(pattern, sizeof(pattern), "%s/%s/*/%s", build, parent, file);
	if (glob(pattern, 0, NULL, &found) != 0)
		return;
	for (size_t i = 0; i < found.gl_pathc; i++)
		fail(names, 0, "%s%s%s", names->text, i ? ", " : "",
		     basename(dirname(found.gl_pathv[i])));
	globfree(&found);
}

int shipped_find(struct shipped *shipped, const char *name, struct error *err)
{
	char self[PATH_MAX], recipe[FILE_PATH_SIZE];
	struct error names = {};
	int r = own_path(self);

	if (r < 0)
		return fail(err, r, "cannot find this program's path: %s; give --from",
			    strerror(-r));

	const char *build = dirname(dirname(self));

	snprintf(shipped->dir, sizeof(shipped->dir), "%s/templates/%s", build, name);
	snprintf(recipe, sizeof(recipe), "%s/" RECIPES "/%s/files", build, name);
	if (files_exist(recipe))
		return run_make(build, name, err);
	if (files_exist(shipped->dir))
		return 0;
	list_names(build, RECIPES, "files", &names);
	if (!names.text[0])
		list_names(build, "templates", "template.yaml", &names);
	if (names.text[0])
		return fail(err, -ENOENT, "%s is not one of the templates to add, which are %s",
			    name, names.text);
	return fail(err, -ENOENT,
		    "there is no %s; run `make template-%s` in a checkout, and give --from",
		    shipped->dir, name);
}

static int read_settings(struct shipped *shipped, const char *path, struct error *err)
{
	cleanup_buf struct buf text = BUF_INIT(SETTINGS_BYTES_MAX);
	struct template_file file;
	int r = files_read(path, &text, err);

	if (r < 0)
		return r;
	r = template_file_parse(buf_span(&text), &file, err);
	if (r < 0)
		return fail(err, r, "%.200s: %s", path, err->text);
	shipped->settings = json_from_lossy(buf_span(&text));
	shipped->sizes = json_pack("{s:I,s:I,s:I,s:I}", "cpus", (json_int_t)file.sizing.cpus.value,
				   "memory_bytes", (json_int_t)file.sizing.memory_bytes.value,
				   "disk_bytes", (json_int_t)file.sizing.disk_bytes.value, "warm",
				   (json_int_t)file.sizing.warm.value);
	template_file_done(&file);
	return shipped->settings && shipped->sizes ? 0 : fail(err, -ENOMEM, "out of memory");
}

int shipped_open(struct shipped *shipped, struct error *err)
{
	char path[FILE_PATH_SIZE], id[2 * DIGEST_SIZE];

	snprintf(path, sizeof(path), "%s/template.yaml", shipped->dir);

	int r = read_settings(shipped, path, err);

	if (r < 0)
		return r;
	snprintf(path, sizeof(path), "%s/root.id", shipped->dir);
	if (file_read_line(AT_FDCWD, path, id, sizeof(id)) == 0 &&
	    strspn(id, "0123456789abcdef") == DIGEST_SIZE - 1)
		memcpy(shipped->root_id, id, DIGEST_SIZE - 1);
	snprintf(path, sizeof(path), "%s/root.erofs", shipped->dir);
	shipped->root = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
	return shipped->root < 0 ? fail(err, -errno, "cannot read %s: %m", path) : 0;
}

void shipped_done(struct shipped *shipped)
{
	close_fd(&shipped->root);
	json_decref(shipped->settings);
	json_decref(shipped->sizes);
}
