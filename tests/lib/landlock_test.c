#include "lib/linux/landlock.h"

#include <fcntl.h>
#include <linux/landlock.h>
#include <netinet/in.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/un.h>
#include <sys/wait.h>

#include "lib/file.h"
#include "lib/util.h"
#include "tests/support/temp_dir.h"
#include "tests/support/test.h"

#define ABI_WITH_SCOPES 6

static const struct path_grant grants[] = {
	{ ".", .use = PATH_LIST },	 { "read", .use = PATH_READ },
	{ "link", .use = PATH_LINK },	 { "write", .use = PATH_WRITE },
	{ "keys", .use = PATH_SYMLINK }, { "absent", .use = PATH_WRITE },
};

static struct sockaddr_in tcp;
static struct sockaddr_un abstract;
static socklen_t abstract_len;

static int read_file(const char *path)
{
	return open(path, O_RDONLY);
}

static int make_file(const char *path)
{
	return open(path, O_WRONLY | O_CREAT, 0600);
}

static int make_symlink(const char *path)
{
	return symlink("file", path) ?: unlink(path);
}

static int link_out(const char *path)
{
	return link(path, "write/linked") ?: unlink("write/linked");
}

static int move_and_return(const char *path)
{
	return rename(path, "write/moved") ?: rename("write/moved", path);
}

static int reach(const char *what)
{
	const struct sockaddr_in any_port = { AF_INET, .sin_addr = tcp.sin_addr };

	if (strcmp(what, "signal") == 0)
		return kill(getppid(), 0);
	if (strcmp(what, "abstract") == 0)
		return connect(socket(AF_UNIX, SOCK_STREAM, 0), (void *)&abstract, abstract_len);
	if (strcmp(what, "bind") == 0)
		return bind(socket(AF_INET, SOCK_STREAM, 0), (void *)&any_port, sizeof(any_port));
	return connect(socket(AF_INET, SOCK_STREAM, 0), (void *)&tcp, sizeof(tcp));
}

static const struct attempt {
	int (*run)(const char *what);
	const char *what;
	int strictly, loosely; /* the errno under each scope */
} attempts[] = {
	{ read_file, "other", 0, 0 },
	{ read_file, "other/file", EACCES, 0 },
	{ read_file, "read/file", 0, 0 },
	{ make_file, "read/file", EACCES, 0 },
	{ link_out, "read/file", EXDEV, 0 },
	{ link_out, "link/file", 0, 0 },
	{ make_file, "link/new", EACCES, 0 },
	{ move_and_return, "link/file", EACCES, 0 },
	{ make_file, "write/new", 0, 0 },
	{ move_and_return, "write/file", 0, 0 },
	{ make_symlink, "write/symlink", EACCES, 0 },
	{ make_symlink, "keys/symlink", 0, 0 },
	{ reach, "signal", EPERM, EPERM },
	{ reach, "abstract", EPERM, EPERM },
	{ reach, "bind", EACCES, EACCES },
	{ reach, "connect", EACCES, 0 },
};

static int enter(struct landlock_scope scope)
{
	struct error err;
	int ruleset = landlock_new(scope, &err), r = MIN(ruleset, 0);

	for (size_t i = 0; r == 0 && !scope.any_path && i < ARRAY_LEN(grants); i++)
		r = landlock_grant(ruleset, &grants[i], &err);
	return r ?: prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) ?: landlock_enter(ruleset, &err);
}

static int outcome_of(const struct attempt *a, const struct landlock_scope *scope)
{
	pid_t child = fork();
	int status;

	if (child == 0) {
		if (scope && enter(*scope) < 0)
			_exit(UINT8_MAX);
		_exit(a->run(a->what) < 0 ? errno : 0);
	}
	assert_int_equal(waitpid(child, &status, 0), child);
	assert_true(WIFEXITED(status));
	return WEXITSTATUS(status);
}

/* The kernel chooses the port or the name. */
static int listen_at(void *address, socklen_t given_len, socklen_t *len)
{
	int fd = socket(((struct sockaddr *)address)->sa_family, SOCK_STREAM | SOCK_CLOEXEC, 0);

	assert_true(fd >= 0 && bind(fd, address, given_len) == 0 && listen(fd, 8) == 0);
	assert_int_equal(getsockname(fd, address, len), 0);
	return fd;
}

static void only_what_is_granted_stays_possible(void **state)
{
	static const char *const folders[] = { "other", "read", "link", "write", "keys" };
	const struct landlock_scope strict = { false, false }, loose = { true, true };

	(void)state;
	if (syscall(SYS_landlock_create_ruleset, NULL, 0, LANDLOCK_CREATE_RULESET_VERSION) <
	    ABI_WITH_SCOPES) {
		print_message("this machine's kernel lacks the Landlock of Linux 6.12\n");
		skip();
	}
	for (size_t i = 0; i < ARRAY_LEN(folders); i++) {
		assert_int_equal(mkdir(folders[i], 0700), 0);

		cleanup_close int folder = open(folders[i], O_PATH);

		assert_int_equal(file_write(folder, "file", span_text("text"), 0600), 0);
	}
	tcp = (struct sockaddr_in){ AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK) };
	abstract.sun_family = AF_UNIX;
	abstract_len = sizeof(abstract);

	cleanup_close int port = listen_at(&tcp, sizeof(tcp), &(socklen_t){ sizeof(tcp) });
	cleanup_close int name = listen_at(&abstract, sizeof(sa_family_t), &abstract_len);

	for (const struct attempt *a = attempts; a < attempts + ARRAY_LEN(attempts); a++) {
		assert_int_equal(outcome_of(a, &strict), a->strictly);
		assert_int_equal(outcome_of(a, &loose), a->loosely);
		assert_int_equal(outcome_of(a, NULL), 0);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		temp_dir_test(only_what_is_granted_stays_possible),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
