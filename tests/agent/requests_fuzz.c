/*
 * A host that sends the agent anything, on two connections at a time. The input is a list of steps: a
 * frame, a hang-up, or something that a command does. The agent's own sessions and errands serve them,
 * in a jail (jail.h). Every reply must be sound, and no descriptor or thread be left.
 */
#include <libgen.h>
#include <netinet/in.h>
#include <pthread.h>
#include <sanitizer/common_interface_defs.h>
#include <semaphore.h>

#include "guest/agent/boot/boot_record.h"
#include "guest/agent/boot/services.h"
#include "guest/agent/file/file_path.h"
#include "guest/agent/file/files.h"
#include "guest/agent/report.h"
#include "guest/agent/session.h"
#include "guest/agent/volume/volumes.h"
#include "lib/msg/agent_port_msg.h"
#include "lib/msg/agent_report_msg.h"
#include "lib/msg/agent_volume_msg.h"
#include "lib/policy/terms.h"
#include "tests/agent/fake_commands.h"
#include "tests/agent/jail.h"
#include "tests/support/improvise.h"
#include "tests/support/temp_dir.h"

#define STEPS_MAX 16
#define CONNECTIONS 2
#define TURNS_MAX 1000
#define SERVER_PORT 1
#define SELF "/proc/self/fd/"
#define PREFIX_FLAG "-artifact_prefix="
#define require(condition) ((condition) ? (void)0 : give_up("not so: " #condition))

/* Those below these send a frame of that type. */
enum step {
	STEP_HANG_UP = AGENT_MSG_TYPES,
	STEP_BYTES,
	STEP_OUTPUT,
	STEP_EXIT,
	STEP_KINDS
};

#define BIT(step) (1ULL << (step))
/* From AGENT_DATA to AGENT_FAILED a frame is refused, or belongs to an earlier one. */
#define READ_ONLY_STEPS                                                                     \
	((BIT(AGENT_KEEP) - BIT(AGENT_DATA)) | BIT(AGENT_CLOCK) | BIT(AGENT_EXEC) |         \
	 BIT(AGENT_PROCESS) | BIT(AGENT_PORT_MSG) | BIT(AGENT_REPORT) | BIT(AGENT_DENIED) | \
	 BIT(AGENT_FREEZE) | BIT(AGENT_FINISH) | BIT(AGENT_VOLUME) | BIT(AGENT_SERVICE) |   \
	 BIT(AGENT_TERMS) | BIT(AGENT_OOM))

static const struct family {
	wire_fn *fields;
	uint32_t types; /* 0 if its messages have none */
} families[AGENT_MSG_TYPES] = {
	[AGENT_PROCESS] = { process_msg_fields, PROCESS_MSG_TYPES },
	[AGENT_FILES] = { files_msg_fields, FILES_MSG_TYPES },
	[AGENT_PORT_MSG] = { port_msg_fields, PORT_MSG_TYPES },
	[AGENT_REPORT] = { report_msg_fields, REPORT_MSG_TYPES },
	[AGENT_VOLUME] = { volume_msg_fields, VOLUME_MSG_TYPES },
	[AGENT_TERMS] = { terms_fields, 0 },
};

union family_msg {
	struct process_msg process;
	struct files_msg files;
	struct port_msg port;
	struct report_msg report;
	struct volume_msg volume;
	struct terms terms;
};

static struct connection {
	int host;		 /* -1 if there is none */
	struct session *session; /* NULL once it is over, or an errand's */
	struct buf heard;
} connections[CONNECTIONS];

static struct span input;
static uint64_t sent = UINT64_MAX; /* a bit for each kind of step */
static sem_t given, played;
static int top, root, volume, own_fds, server, artifacts;
static char artifact[NAME_MAX + 1];
static struct context defaults;
static _Thread_local bool is_agent;
static pthread_t errands[STEPS_MAX];
static uint64_t watchers[STEPS_MAX];
static size_t errand_count, watcher_count;

/* What libFuzzer saves from a jailed thread goes into the jail, and is lost. */
static void save_input(const char *why)
{
	fprintf(stderr, "%s\n", why);
	if (input.data && file_write(artifacts, artifact, input, 0644) == 0)
		fprintf(stderr, "The input is in %s, whatever libFuzzer says.\n", artifact);
}

void __sanitizer_report_error_summary(const char *error_summary)
{
	save_input(error_summary);
}

__attribute__((noreturn)) static void give_up(const char *why)
{
	save_input(why);
	abort();
}

/* An errand is joined instead, so that it ends with its input. */
int pthread_detach(pthread_t th)
{
	if (is_agent)
		errands[errand_count++] = th;
	return 0;
}

/* A /proc would lead out of the jail. These two reach through it only what is in the tmpfs. */
static int through_self(int dir, const char **path)
{
	struct stat file, tmpfs;

	if (strncmp(*path, SELF, strlen(SELF)) != 0)
		return dir;

	const char *number = *path + strlen(SELF);

	if (!number[0] || number[strspn(number, "0123456789")] ||
	    fstatat(own_fds, number, &file, 0) < 0 || fstat(top, &tmpfs) < 0 ||
	    file.st_dev != tmpfs.st_dev)
		return dir;
	*path = number;
	return own_fds;
}

int linkat(int fromfd, const char *from, int tofd, const char *to, int flags)
{
	int dir = through_self(fromfd, &from);

	return (int)syscall(SYS_linkat, dir, from, tofd, to, flags);
}

int chmod(const char *file, mode_t mode)
{
	int dir = through_self(AT_FDCWD, &file);

	return (int)syscall(SYS_fchmodat, dir, file, mode);
}

static void put_number(struct buf *out, uint32_t number)
{
	wire_u32(&(struct wire){ .out = out }, &number);
}

/* With an odd choice it has its terminator, as a list of strings does. */
static void put_word(struct buf *out, uint8_t choice)
{
	static const char *const words[] = {
		"f",  "d",    "d/f",	"l",   "n",	   "n/n",	  "/",	  "/f",	 "/d",
		"/l", "/n/n", "/d/../", "~/d", "**/[f-l]", "PATH=/d:/n/", "user", "7:7",
	};
	static char longest[PATH_MAX];
	size_t index = choice / 2 % (ARRAY_LEN(words) + 1);

	for (size_t i = 0; !longest[PATH_MAX - 2]; i++)
		longest[i] = i % (NAME_MAX + 1) ? 'n' : '/';

	const char *word = index < ARRAY_LEN(words) ? words[index] : longest;

	put_number(out, strlen(word) + choice % 2);
	buf_put(out, word, strlen(word) + choice % 2);
}

/* A byte from 0x80 stands for a whole field: a word, or a small number. 0xff quotes the next. */
static void spell_out(struct span stretch, struct buf *out)
{
	for (struct cursor rest = cursor_of(stretch); rest.left > 0;) {
		uint8_t byte = next_byte(&rest);

		if (byte < 0x80 || byte == 0xff)
			buf_put(out, &(uint8_t){ byte == 0xff ? next_byte(&rest) : byte }, 1);
		else if (byte < 0xe0)
			put_word(out, byte - 0x80);
		else
			put_number(out, byte < 0xf0 ? 0 : byte - 0xf0);
	}
}

/* As next_stretch(), but mostly short: each further byte is likely to spoil a message. */
static struct span next_fields(struct cursor *steps)
{
	uint8_t len = next_byte(steps);
	struct span fields;

	cursor_take(steps, MIN(len < 0xc0 ? len % 8U : len - 0xc0U, steps->left), &fields);
	return fields;
}

static void put_frame(uint32_t type, struct cursor *steps, struct buf *out)
{
	static uint8_t room[IMPROVISED_MAX];
	static union family_msg inner;
	static struct agent_msg m;
	const struct family *family = &families[type];
	cleanup_buf struct buf bytes = BUF_INIT(IMPROVISED_MAX);
	uint32_t inner_type = family->types ? next_byte(steps) % family->types : type;

	if (!family->fields || family->types)
		put_number(&bytes, inner_type);
	if (type == AGENT_VOLUME && inner_type < VOLUME_ENTRY)
		put_number(&bytes, 0); /* the bay */
	spell_out(next_fields(steps), &bytes);
	if (!family->fields) {
		if (improvise(agent_msg_fields, &m, buf_span(&bytes), room).len > 0)
			agent_put(out, &m);
	} else if (bytes.len == 0) {
		agent_put(out, &(struct agent_msg){ type, .data = span_text("") });
	} else if (improvise(family->fields, &inner, buf_span(&bytes), room).len > 0) {
		/* Ids go on counting from one input to the next. */
		if (type == AGENT_FILES && inner.files.type < FILES_CONTENT &&
		    inner.files.ask.watcher < watcher_count)
			inner.files.ask.watcher = watchers[inner.files.ask.watcher];
		agent_put_family(out, type, family->fields, &inner);
	}
}

/* Returns false at the connection's end. */
static bool hear(struct connection *c)
{
	static union family_msg inner;
	static struct agent_msg m;
	int n = buf_read(&c->heard, c->host, 16 * KIB), len;

	while ((len = agent_take(buf_span(&c->heard), &m)) > 0) {
		if (families[m.type].fields)
			require(wire_decode(families[m.type].fields, &inner, m.data) == 0);
		if (m.type == AGENT_FILES && inner.files.type == FILES_WATCHING)
			watchers[watcher_count++] = inner.files.watcher;
		require(m.type != AGENT_FAILED || m.problem.text[0]);
		buf_drop(&c->heard, len);
	}
	require(len == 0);
	return n > 0 || n == -EAGAIN;
}

static struct connection *frozen_or(struct connection *other)
{
	for (struct connection *c = connections; c < connections + CONNECTIONS; c++)
		if (c->session && c->session->frozen)
			return c;
	return other;
}

/* As main.c's, but it does not wait. Returns whether there was anything to do. */
static bool turn(void)
{
	static struct pollfd polls[CONNECTIONS + PROCESS_POLLS_MAX];
	int timeout_ms = services_wait_ms();
	int count = CONNECTIONS + processes_poll(&polls[CONNECTIONS], &timeout_ms);

	for (int i = 0; i < CONNECTIONS; i++) {
		struct connection *c = &connections[i];

		polls[i] = (struct pollfd){ .fd = -1 };
		if (c->session && frozen_or(c) == c)
			session_poll(c->session, &polls[i]);
	}

	bool busy = poll(polls, count, 0) > 0 || timeout_ms == 0;

	if (!frozen_or(NULL)) {
		processes_reap();
		processes_advance();
		services_advance();
	}
	for (int i = 0; i < CONNECTIONS; i++) {
		struct connection *c = &connections[i];

		if (!c->session || frozen_or(c) != c)
			continue;
		if (session_advance(c->session, &polls[i]) < 0) {
			session_free(c->session);
			c->session = NULL;
		} else if (c->session->out.len > 0) {
			busy |= hear(c);
		}
	}
	return busy;
}

static void settle(void)
{
	for (int i = 0; i < TURNS_MAX && turn(); i++)
		;
}

static void serve_visitors(void)
{
	for (int fd; (fd = accept4(server, NULL, NULL, SOCK_NONBLOCK)) >= 0; close(fd))
		(void)!write(fd, "hello", strlen("hello"));
}

/* Whatever the agent was doing for it must then end. If not, libFuzzer reports a timeout. */
static void hang_up(struct connection *c)
{
	struct pollfd polls[] = { { c->host, POLLIN, 0 }, { server, POLLIN, 0 } };

	if (c->host < 0)
		return;
	shutdown(c->host, SHUT_WR);
	while (c->session)
		turn();
	while (hear(c))
		if (poll(polls, ARRAY_LEN(polls), -1) > 0 && polls[1].revents)
			serve_visitors();
	close_fd(&c->host);
	buf_done(&c->heard);
}

static void say(struct connection *c, struct span bytes)
{
	int ends[2];

	if (bytes.len == 0)
		return;
	if (c->host < 0) {
		require(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends) == 0);
		*c = (struct connection){ ends[0], session_new(ends[1], &defaults),
					  BUF_INIT(2 * AGENT_FRAME_MAX) };
	}
	(void)!write(c->host, bytes.data, bytes.len);
}

static void act_as_command(enum step step, uint8_t how, uint8_t which)
{
	static uint8_t bytes[AGENT_DATA_MAX];
	struct fake_command *c = &fake_commands[which % fake_command_count];

	if (step == STEP_EXIT) {
		fake_command_end(c, W_EXITCODE(how, 0));
		return;
	}
	(void)!read(c->ends[0], bytes, sizeof(bytes));
	memset(bytes, which, how * how);
	(void)!write(c->ends[1 + how % OUTPUTS], bytes, how * how);
}

static void take_step(struct cursor *steps)
{
	cleanup_buf struct buf frame = BUF_INIT(AGENT_FRAME_MAX);
	uint8_t byte = next_byte(steps), step = byte / CONNECTIONS % STEP_KINDS;
	struct connection *c = frozen_or(&connections[byte % CONNECTIONS]);

	if (step < AGENT_MSG_TYPES) {
		put_frame(step, steps, &frame);
		if (frame.len == 0)
			return;
		sent |= BIT(step);
		say(c, buf_span(&frame));
	} else if (step == STEP_BYTES) {
		sent |= BIT(step);
		say(c, next_stretch(steps));
	} else if (step == STEP_HANG_UP) {
		hang_up(c);
	} else if (fake_command_count > 0) {
		uint8_t how = next_byte(steps);

		act_as_command(step, how, next_byte(steps));
	}
	settle();
}

/* The tmpfs's few inodes bound its depth. */
static int remove_name(int dir, const char *name, void *unused)
{
	if (unlinkat(dir, name, 0) == 0)
		return 0;

	cleanup_close int below = openat(dir, name, O_DIRECTORY | O_NOFOLLOW);

	return each_name(below, remove_name, unused) ?: unlinkat(dir, name, AT_REMOVEDIR);
}

static void plant(int dir)
{
	require(each_name(dir, remove_name, NULL) == 0 && mkdirat(dir, "d", 0755) == 0 &&
		file_write(dir, "f", span_text("text"), 0755) == 0 &&
		linkat(dir, "f", dir, "d/f", 0) == 0 && symlinkat("d/../n", dir, "l") == 0);
}

static void plant_root(void)
{
	static const char passwd[] = "root:x:0:0::/:\nuser:x:1000:1000::/d:/f\n";

	plant(root);
	require(mkdir("/etc", 0755) == 0 && mkdir("/dev", 0755) == 0 && mkdir("/run", 0755) == 0 &&
		file_write(root, "etc/passwd", span_text(passwd), 0644) == 0 &&
		mknod("/dev/null", S_IFREG | 0666, 0) == 0 &&
		mknod("/dev/urandom", S_IFREG | 0666, 0) == 0);
}

/* Planting takes longer than most inputs, so it is done only after one that may have written. */
static void start_guest(void)
{
	if (sent & ~READ_ONLY_STEPS)
		plant_root();
	if (sent & (BIT(AGENT_VOLUME) | BIT(STEP_BYTES)))
		plant(volume);
	sent = 0;
	defaults = CONTEXT_INIT;
	defaults.account = (struct account){ "root", "/", "/bin/sh", .uid = 0 };
	strcpy(defaults.cwd, "/");
	trust_recall(span_text(""));
	identity_assume(&(struct identity){ .hostname = "old" }, &(struct error){ "" });
}

static void end_guest(void)
{
	hang_up(frozen_or(connections));
	for (int i = 0; i < CONNECTIONS; i++)
		hang_up(frozen_or(&connections[i]));
	while (watcher_count > 0)
		files_watcher_stop(NULL,
				   &(struct files_ask){ .watcher = watchers[--watcher_count] },
				   &(struct error){ "" });
	while (errand_count > 0)
		pthread_join(errands[--errand_count], NULL);
	serve_visitors();
	services_clear();
	processes_clear();
	fake_commands_clear();
	context_done(&defaults);
}

/* What the agent cannot undo is there from the start: a log, and a volume in the first bay. */
static void boot(void)
{
	const struct sockaddr_in address = { AF_INET, htons(SERVER_PORT), .sin_addr.s_addr = 0 };
	struct error err;

	write_file("/sys/bus/platform/drivers/virtio-mmio/bind", "");
	write_file("/sys/bus/platform/devices/virtio-mmio.4/virtio0/block/vdc", "");
	require(volumes_mount(0, &(struct volume_mount){ "v", .path = "/v" }, &err) == 0);
	/* Out of the root, so that no request can remove it. */
	require(renameat(top, "root/v", top, "volume") == 0);
	volume = volumes_root(0, &err);
	require(boot_record_open(top, &err) == 0 && report_begin(&err) == 0);
	server = socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK, 0);
	require(bind(server, (const struct sockaddr *)&address, sizeof(address)) == 0 &&
		listen(server, STEPS_MAX) == 0);
	for (int i = 0; i < CONNECTIONS; i++)
		connections[i].host = -1;
}

static void await(sem_t *event)
{
	while (sem_wait(event) < 0)
		;
}

__attribute__((noreturn)) static void *be_agent(void *unused)
{
	sigset_t others;

	(void)unused;
	/* libFuzzer's, for its own thread. */
	sigemptyset(&others);
	sigaddset(&others, SIGALRM);
	sigaddset(&others, SIGINT);
	sigaddset(&others, SIGTERM);
	pthread_sigmask(SIG_BLOCK, &others, NULL);
	jail_enter(root);
	is_agent = true;
	boot();
	for (;;) {
		sem_post(&played);
		await(&given);

		struct cursor steps = cursor_of(input);

		start_guest();
		for (int i = 0; i < STEPS_MAX && steps.left > 0; i++)
			take_step(&steps);
		end_guest();
	}
}

static void find_artifacts(char **argv)
{
	char path[PATH_MAX] = "crash-jailed";

	for (; *argv; argv++)
		if (strncmp(*argv, PREFIX_FLAG, strlen(PREFIX_FLAG)) == 0)
			snprintf(path, sizeof(path), "%scrash-jailed", *argv + strlen(PREFIX_FLAG));
	snprintf(artifact, sizeof(artifact), "%.*s", NAME_MAX, basename(path));
	artifacts = open(dirname(path), O_PATH | O_DIRECTORY | O_CLOEXEC);
}

int LLVMFuzzerInitialize(int *argc, char ***argv)
{
	pthread_t thread;
	char name[64];

	(void)argc;
	top = jail_make();
	find_artifacts(*argv);
	own_fds = open(SELF, O_PATH | O_DIRECTORY | O_CLOEXEC);
	require(mkdirat(top, "root", 0755) == 0);
	root = openat(top, "root", O_DIRECTORY | O_CLOEXEC);
	signal(SIGPIPE, SIG_IGN);
	/* Starts the symbolizer, which a report from the jail could not. */
	__sanitizer_symbolize_pc(__builtin_return_address(0), "%f", name, sizeof(name));
	require(sem_init(&given, 0, 0) == 0 && sem_init(&played, 0, 0) == 0 &&
		pthread_create(&thread, NULL, be_agent, NULL) == 0);
	await(&played);
	return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	static int open_fds;

	open_fds = open_fds ?: count_open_fds();
	input = span_of(data, size);
	sem_post(&given);
	await(&played);
	require(count_open_fds() == open_fds);
	input = span_of(NULL, 0);
	return 0;
}
