#include "guest/agent/usage.h"

#include <pthread.h>
#include <stdio.h>
#include <sys/statvfs.h>
#include <sys/timerfd.h>
#include <sys/wait.h>

#include "lib/clock.h"

struct cpu_ticks {
	unsigned long long busy, all;
};

static struct {
	pthread_mutex_t lock;
	struct usage_sample samples[SAMPLES_MAX];
	uint64_t count;		/* ever taken of this sandbox */
	struct cpu_ticks ticks; /* at the last of them */
	int timer;
	uint32_t gap_ms;
	uint32_t holds;
	uint64_t releases;
	bool resting;
	uint64_t rest_began_ms;
} usage = { .lock = PTHREAD_MUTEX_INITIALIZER };

/* The first line of /proc/stat: user, nice, system, idle, iowait, irq, softirq and steal. */
static struct cpu_ticks read_ticks(void)
{
	struct cpu_ticks ticks = { 0, 0 };
	FILE *file = fopen("/proc/stat", "re");
	char line[256] = "cpu", *at = line + strlen(line);

	if (!file)
		return ticks;
	(void)!fgets(line, sizeof(line), file);
	fclose(file);
	for (int column = 0; column < 8; column++) {
		unsigned long long value = strtoull(at, &at, 10);

		ticks.all += value;
		ticks.busy += column == 3 || column == 4 ? 0 : value;
	}
	return ticks;
}

static void read_memory(struct usage_sample *sample)
{
	FILE *file = fopen("/proc/meminfo", "re");
	uint64_t available_bytes = 0;
	char line[128];

	if (!file)
		return;
	while (fgets(line, sizeof(line), file)) {
		char *value = line;
		const char *name = strsep(&value, ":");
		uint64_t bytes = value ? strtoull(value, NULL, 10) * KIB : 0;

		if (strcmp(name, "MemTotal") == 0)
			sample->memory_bytes = bytes;
		else if (strcmp(name, "MemAvailable") == 0)
			available_bytes = bytes;
		else if (strcmp(name, "Cached") == 0)
			sample->memory_cache_bytes = bytes;
	}
	fclose(file);
	sample->memory_used_bytes = sample->memory_bytes -
				    MIN(available_bytes, sample->memory_bytes);
}

static struct usage_sample measure(struct cpu_ticks *last)
{
	struct usage_sample sample = { .time_ms = realtime_ms() };
	struct cpu_ticks now = read_ticks();
	struct statvfs disk;

	if (now.all > last->all && now.busy > last->busy)
		sample.cpu_used = MIN((now.busy - last->busy) * 10000 / (now.all - last->all),
				      10000);
	*last = now;
	read_memory(&sample);
	if (statvfs("/", &disk) == 0) {
		sample.disk_bytes = disk.f_blocks * disk.f_frsize;
		sample.disk_used_bytes = (disk.f_blocks - disk.f_bfree) * disk.f_frsize;
	}
	return sample;
}

static void keep(struct usage_sample sample)
{
	usage.samples[usage.count++ % SAMPLES_MAX] = sample;
}

static struct timespec timespec_of(uint64_t ms)
{
	return (struct timespec){ (time_t)(ms / 1000), (long)(ms % 1000 * 1000000) };
}

/* 0 stops it. */
static void set_timer(uint64_t first_ms)
{
	const struct itimerspec due = { timespec_of(first_ms ? usage.gap_ms : 0),
					timespec_of(first_ms) };

	timerfd_settime(usage.timer, 0, &due, NULL);
}

/* We adopt every orphan, so without a child of ours the guest has no other process. */
static bool is_alone(void)
{
	siginfo_t child;

	return waitid(P_ALL, 0, &child, WEXITED | WNOHANG | WNOWAIT | __WALL) < 0 &&
	       errno == ECHILD;
}

/* No sample is taken under the lock, which would make a reader wait for a slow /proc or disk. */
static void take_sample(void)
{
	pthread_mutex_lock(&usage.lock);

	struct cpu_ticks ticks = usage.ticks;
	uint64_t releases = usage.releases;

	pthread_mutex_unlock(&usage.lock);

	struct usage_sample sample = measure(&ticks);

	pthread_mutex_lock(&usage.lock);
	usage.ticks = ticks;
	keep(sample);
	if (usage.holds == 0 && usage.releases == releases && is_alone()) {
		usage.resting = true;
		usage.rest_began_ms = monotonic_ms();
		set_timer(0);
	}
	pthread_mutex_unlock(&usage.lock);
}

__attribute__((noreturn)) static void *sample_forever(void *unused)
{
	struct cpu_ticks ticks = read_ticks();
	uint64_t gaps;

	(void)unused;
	pthread_mutex_lock(&usage.lock);
	usage.ticks = ticks;
	pthread_mutex_unlock(&usage.lock);
	for (;;)
		if (read(usage.timer, &gaps, sizeof(gaps)) > 0)
			take_sample();
}

int usage_start(uint32_t gap_ms, struct error *err)
{
	pthread_t thread;

	usage.gap_ms = gap_ms;
	usage.timer = timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC);
	if (usage.timer < 0)
		return fail(err, -errno, "make a timer: %m");
	set_timer(gap_ms);

	int r = pthread_create(&thread, NULL, sample_forever, NULL);

	return r ? fail(err, -r, "start a thread: %s", strerror(r)) : 0;
}

/* Nothing ran, so each sample that was left out is the last one again. */
static void end_rest(void)
{
	uint64_t rested_ms = monotonic_ms() - usage.rest_began_ms, gaps = rested_ms / usage.gap_ms;
	struct usage_sample sample = usage.samples[(usage.count - 1) % SAMPLES_MAX];
	uint64_t last_ms = sample.time_ms;

	sample.cpu_used = 0;
	for (uint64_t gap = gaps - MIN(gaps, SAMPLES_MAX) + 1; gap <= gaps; gap++) {
		sample.time_ms = last_ms + gap * usage.gap_ms;
		keep(sample);
	}
	/* The next sample's share of the CPU is of its own gap. */
	usage.ticks.all += gaps * usage.gap_ms * sysconf(_SC_CLK_TCK) / 1000 *
			   sysconf(_SC_NPROCESSORS_ONLN);
	usage.resting = false;
	set_timer(usage.gap_ms - rested_ms % usage.gap_ms);
}

void usage_hold(void)
{
	pthread_mutex_lock(&usage.lock);
	usage.holds++;
	if (usage.resting)
		end_rest();
	pthread_mutex_unlock(&usage.lock);
}

void usage_release(void)
{
	pthread_mutex_lock(&usage.lock);
	usage.holds--;
	usage.releases++;
	pthread_mutex_unlock(&usage.lock);
}

void usage_forget(void)
{
	pthread_mutex_lock(&usage.lock);
	usage.count = 0;
	pthread_mutex_unlock(&usage.lock);
}

static int put_sample(struct buf *out, struct usage_sample sample)
{
	struct report_msg m = { .type = REPORT_SAMPLE, .sample = sample };

	return agent_put_family(out, AGENT_REPORT, report_msg_fields, &m);
}

int usage_read(struct buf *out)
{
	int r = 0;

	pthread_mutex_lock(&usage.lock);

	struct cpu_ticks ticks = usage.ticks;

	for (uint64_t i = usage.count - MIN(usage.count, SAMPLES_MAX); r == 0 && i < usage.count;
	     i++)
		r = put_sample(out, usage.samples[i % SAMPLES_MAX]);
	pthread_mutex_unlock(&usage.lock);
	return r < 0 ? r : put_sample(out, measure(&ticks));
}
