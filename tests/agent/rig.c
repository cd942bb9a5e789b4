#include "tests/agent/rig.h"

#include <signal.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "guest/agent/boot/services.h"

#define ROOM_BYTES (2 * COLLECT_BYTES_MAX)

struct rig rig;
static struct buf unread;
static struct buf *const buffers[] = { &rig.out, &rig.err, &rig.files, &rig.story };
static int children, fds_before;
static bool told; /* the story has been returned, and the next frame starts another */

int rig_start(void **state)
{
	int ends[2];
	sigset_t set;

	fds_before = count_open_fds();
	if (temp_dir_enter(state) < 0 ||
	    socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0, ends) < 0)
		return -1;
	signal(SIGPIPE, SIG_IGN);
	sigemptyset(&set);
	sigaddset(&set, SIGCHLD);
	sigprocmask(SIG_BLOCK, &set, NULL);
	children = signalfd(-1, &set, SFD_NONBLOCK | SFD_CLOEXEC);
	rig = (struct rig){ .host = ends[0], .defaults = CONTEXT_INIT };
	rig.unsent = rig.out = rig.err = rig.files = rig.story = unread = BUF_INIT(ROOM_BYTES);
	rig.defaults.account = (struct account){ "tester", "", "/bin/sh", getuid(),
						 .gid = getgid() };
	strcpy(rig.defaults.account.home, *state);
	strcpy(rig.defaults.cwd, *state);
	rig.session = session_new(ends[1], &rig.defaults);
	return 0;
}

int rig_stop(void **state)
{
	session_free(rig.session);
	services_clear();
	processes_clear();
	while (wait(NULL) > 0)
		;
	context_done(&rig.defaults);
	close_fd(&rig.host);
	close_fd(&children);
	buf_done(&rig.unsent);
	buf_done(&unread);
	for (size_t i = 0; i < ARRAY_LEN(buffers); i++)
		buf_done(buffers[i]);
	return temp_dir_leave(state) ?: count_open_fds() - fds_before;
}

void rig_reconnect(void)
{
	int ends[2];

	buf_flush(&rig.unsent, rig.host);
	close_fd(&rig.host);
	rig_until(!rig.session);
	buf_done(&rig.unsent);
	buf_done(&unread);
	for (size_t i = 0; i < ARRAY_LEN(buffers); i++)
		buf_done(buffers[i]);
	assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0, ends),
			 0);
	rig.host = ends[0];
	rig.session = session_new(ends[1], &rig.defaults);
}

void rig_send(const struct agent_msg *m)
{
	assert_int_equal(agent_put(&rig.unsent, m), 0);
}

void rig_data(struct span bytes)
{
	assert_int_equal(agent_put_data(&rig.unsent, AGENT_DATA, bytes), 0);
}

void rig_end(void)
{
	assert_int_equal(agent_put_mark(&rig.unsent, AGENT_END), 0);
}

void rig_put(const char *path, mode_t mode, struct span contents)
{
	struct agent_msg m = { AGENT_PUT, .file.mode = mode };

	strcpy(m.file.path, path);
	rig_send(&m);
	rig_data(contents);
	rig_end();
}

void rig_exec(const char *script, struct span collect)
{
	cleanup_buf struct buf argv = BUF_INIT(AGENT_STRINGS_MAX);

	buf_put(&argv, "sh\0-c", sizeof("sh\0-c"));
	buf_put_string(&argv, script);
	rig_send(&(struct agent_msg){ AGENT_EXEC, .exec = { buf_span(&argv), collect } });
}

static void note_process(struct span bytes, char *line)
{
	struct process_msg m;

	assert_int_equal(wire_decode(process_msg_fields, &m, bytes), 0);
	if (m.type == PROCESS_STARTED) {
		rig.pid = m.started.pid;
		sprintf(line, "started %llu %llu\n", (unsigned long long)m.started.offsets[0],
			(unsigned long long)m.started.offsets[1]);
	} else {
		assert_int_equal(m.type, PROCESS_ENDED);
		sprintf(line, "ended %u %u\n", m.end.code, m.end.signal);
	}
}

static void note(const struct agent_msg *m)
{
	char line[2 * PATH_MAX] = "";
	struct buf *stream = m->type == AGENT_STDOUT ? &rig.out :
			     m->type == AGENT_STDERR ? &rig.err :
						       &rig.files;

	if (m->type == AGENT_STDOUT || m->type == AGENT_STDERR || m->type == AGENT_DATA)
		assert_int_equal(buf_put(stream, m->data.data, m->data.len), 0);
	else if (m->type == AGENT_HELLO)
		sprintf(line, "hello %u", m->version);
	else if (m->type == AGENT_EXIT)
		sprintf(line, "exit %u %u\n", m->exit.code, m->exit.signal);
	else if (m->type == AGENT_PROCESS)
		note_process(m->data, line);
	else if (m->type == AGENT_FILE)
		sprintf(line, "file %s %o", m->file.path, m->file.mode);
	else if (m->type == AGENT_END)
		sprintf(line, "\n");
	else if (m->type == AGENT_SKIPPED)
		sprintf(line, "skipped %s: %s\n", m->problem.path, m->problem.text);
	else if (m->type == AGENT_DENIED)
		sprintf(line, "%s %s %u\n", m->denied.failed ? "unreachable" : "denied",
			m->denied.host, m->denied.count);
	else if (m->type == AGENT_FAILED)
		sprintf(line, "failed: %s", m->problem.text);
	else if (m->type == AGENT_DONE)
		sprintf(line, "done");
	else if (m->type != AGENT_OOM) /* here that would count the whole machine's */
		fail_msg("the agent sent a frame of type %u", m->type);
	buf_put(&rig.story, line, strlen(line));
	rig.finished = m->type == AGENT_HELLO || m->type == AGENT_DONE || m->type == AGENT_FAILED;
}

static void take_frames(void)
{
	struct agent_msg m;
	int len = 0;

	for (size_t i = 0; told && i < ARRAY_LEN(buffers); i++)
		buf_drop(buffers[i], buffers[i]->len);
	told = false;
	while (!rig.finished && (len = agent_take(buf_span(&unread), &m)) > 0) {
		note(&m);
		buf_drop(&unread, len);
	}
	assert_true(len >= 0);
}

bool rig_turn(int timeout_ms)
{
	static struct pollfd polls[3 + PROCESS_POLLS_MAX];
	struct pollfd *host = &polls[0], *exits = &polls[1], *session = &polls[2];
	int agent_ms = services_wait_ms(), count = 3 + processes_poll(&polls[3], &agent_ms);
	bool timed = agent_ms >= 0 && agent_ms <= timeout_ms;
	struct signalfd_siginfo info;

	assert_non_null(rig.session);
	*host = (struct pollfd){ rig.host, (rig.deaf ? 0 : POLLIN) | (rig.unsent.len ? POLLOUT : 0),
				 0 };
	*exits = (struct pollfd){ children, POLLIN, 0 };
	session_poll(rig.session, session);

	int ready = poll(polls, count, timed ? agent_ms : timeout_ms);

	if (ready == 0 && !timed)
		return false;
	if (exits->revents && read(children, &info, sizeof(info)) > 0)
		processes_reap();

	/* The agent gets no turn that its own poll() would not give it, so a lost wake-up shows. */
	bool woken = ready == 0 || ready > (host->revents != 0);

	if (woken) {
		processes_advance();
		services_advance();
	}
	if (woken && session_advance(rig.session, session) < 0) {
		session_free(rig.session);
		rig.session = NULL;
	}
	if (host->revents & POLLOUT)
		buf_flush(&rig.unsent, rig.host);
	if (host->revents & POLLIN)
		buf_read(&unread, rig.host, MIB);
	take_frames();
	return true;
}

const char *rig_finish(void)
{
	take_frames();
	rig_until(rig.finished);
	for (size_t i = 0; i < ARRAY_LEN(buffers); i++) {
		buf_put(buffers[i], "", 1);
		buffers[i]->len--;
	}
	rig.finished = false;
	told = true;
	return (const char *)rig.story.data;
}

const char *rig_run(const char *script, struct span collect)
{
	rig_exec(script, collect);
	rig_end();
	return rig_finish();
}
