#include "guest/agent/identity.h"

#include <fcntl.h>
#include <linux/random.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/ioctl.h>

#include "lib/clock.h"
#include "lib/file.h"
#include "lib/text/hex.h"

/* So many of the seed's bytes are shown, and not counted as entropy. */
#define RECEIPT_BYTES 8
#define HOSTS "/etc/hosts"
#define HOSTS_MAX (16 * MIB)

static struct identity current;

/* In place, so that it needs no room on a full disk. A FIFO in its place holds nothing up. */
static int overwrite(const char *path, struct span text, struct error *err)
{
	const int flags = O_WRONLY | O_CREAT | O_NONBLOCK | O_CLOEXEC;
	cleanup_close int fd = open(path, flags, 0644);

	/* An image may have a link here, to where its own init would have put the file. */
	if (fd < 0 && errno == ENOENT && unlink(path) == 0)
		fd = open(path, flags, 0644);

	int r = fd < 0 ? -errno : pwrite_all(fd, text.data, text.len, 0);

	if (r == 0 && ftruncate(fd, (off_t)text.len) < 0)
		r = -errno;
	return r < 0 ? fail(err, r, "write %s: %s", path, strerror(-r)) : 0;
}

__attribute__((format(printf, 3, 4))) static int write_text(const char *path, struct error *err,
							    const char *format, ...)
{
	char text[256];
	va_list args;

	va_start(args, format);
	vsnprintf(text, sizeof(text), format, args);
	va_end(args);
	return overwrite(path, span_text(text), err);
}

static int rekey(const uint8_t entropy[AGENT_SEED_BYTES], struct error *err)
{
	cleanup_close int fd = open("/dev/urandom", O_WRONLY | O_NONBLOCK | O_CLOEXEC);
	struct {
		int bits;
		int bytes;
		uint8_t data[AGENT_SEED_BYTES];
	} pool = { .bits = 8 * (AGENT_SEED_BYTES - RECEIPT_BYTES), .bytes = AGENT_SEED_BYTES };

	memcpy(pool.data, entropy, sizeof(pool.data));
	/* Added entropy only waits in the pool until the second call makes a new key from it. */
	if (fd < 0 || ioctl(fd, RNDADDENTROPY, &pool) < 0 || ioctl(fd, RNDRESEEDCRNG, 0) < 0)
		return fail(err, -errno, "reseed the kernel's generator: %m");
	return 0;
}

/* The kernel also reseeds by the clock, so its output alone does not show that it was rekeyed. */
static int write_receipt(const uint8_t entropy[AGENT_SEED_BYTES], struct error *err)
{
	char receipt[HEX_SIZE(RECEIPT_BYTES)];

	hex_encode(receipt, entropy, RECEIPT_BYTES);
	return write_text("/run/kiln-seed", err, "%s\n", receipt);
}

int identity_reseed(const struct agent_msg *m, struct error *err)
{
	int r = rekey(m->seed.entropy, err);

	if (r == 0)
		write_receipt(m->seed.entropy, err);
	return r;
}

const struct identity *identity_now(void)
{
	return &current;
}

int identity_assume(const struct identity *identity, struct error *err)
{
	if (sethostname(identity->hostname, strlen(identity->hostname)) < 0)
		return fail(err, -errno, "set the host name: %m");
	current = *identity;
	return 0;
}

static int assume_seeds(const struct agent_msg *m, struct error *err)
{
	struct identity identity;

	memcpy(identity.hostname, m->seed.hostname, sizeof(identity.hostname));
	memcpy(identity.machine_id, m->seed.machine_id, sizeof(identity.machine_id));
	return identity_assume(&identity, err);
}

static int write_names(struct error *err)
{
	char machine_id[HEX_SIZE(sizeof(current.machine_id))];

	hex_encode(machine_id, current.machine_id, sizeof(current.machine_id));

	int r = write_text("/etc/machine-id", err, "%s\n", machine_id);

	return write_text("/etc/hostname", err, "%s\n", current.hostname) ?: r;
}

int identity_seed(const struct agent_msg *m, struct error *err)
{
	int r;

	if ((r = assume_seeds(m, err)) < 0 || (r = rekey(m->seed.entropy, err)) < 0 ||
	    (r = write_receipt(m->seed.entropy, err)) < 0 || (r = write_names(err)) < 0)
		return r;
	return write_text(HOSTS, err,
			  "127.0.0.1\tlocalhost\n127.0.1.1\t%s\n::1\tlocalhost ip6-localhost\n",
			  current.hostname);
}

static void rename_in_hosts(struct span old, struct span new, struct error *err)
{
	cleanup_close int fd = open(HOSTS, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
	cleanup_buf struct buf before = BUF_INIT(HOSTS_MAX), after = BUF_INIT(HOSTS_MAX);
	const uint8_t *found;
	int r = 0;

	if (old.len == 0 || read_all(fd, &before) < 0)
		return;
	while (r == 0 && (found = memmem(before.data, before.len, old.data, old.len))) {
		r = buf_put(&after, before.data, found - before.data) ?:
			    buf_put(&after, new.data, new.len);
		buf_drop(&before, found - before.data + old.len);
	}
	if (r == 0 && after.len > 0 && buf_put(&after, before.data, before.len) == 0)
		overwrite(HOSTS, buf_span(&after), err);
}

int identity_rename(const struct agent_msg *m, struct error *err)
{
	const struct identity was = current;
	int r = assume_seeds(m, err) ?: identity_reseed(m, err);

	if (r < 0)
		return r;
	write_names(err);
	rename_in_hosts(span_text(was.hostname), span_text(current.hostname), err);
	return 0;
}

int identity_set_clock(uint64_t realtime_ns, struct error *err)
{
	struct timespec now = {
		.tv_sec = (time_t)(realtime_ns / NS_PER_S),
		.tv_nsec = (long)(realtime_ns % NS_PER_S),
	};

	return clock_settime(CLOCK_REALTIME, &now) < 0 ? fail(err, -errno, "set the clock: %m") : 0;
}
