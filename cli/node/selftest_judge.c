#include "cli/node/selftest.h"

#include <stdarg.h>

#include "lib/sha256.h"

/* These leave room for an emulator on a busy machine. Broken timers are late by seconds. */
#define SHORT_LATE_US 800000
#define LONG_LATE_US 2000000
#define WALL_CLOCK_OFF_US 2000000
#define RATE_OFF 0.02
/* Beyond any clock, and small enough to subtract. */
#define NUMBER_MAX (1LL << 60)
#define RANDOM_DIGITS 32

/* Each check writes its figures, and returns 0 if it has passed. */
#define FAILED (-1)

struct value {
	char text[256];
};

/* What follows those words on the first line that starts with them; "" if none does. */
__attribute__((format(printf, 2, 3))) static struct value value_of(
	const struct selftest_clone *clone, const char *format, ...)
{
	struct span text = buf_span(&clone->output);
	struct value key, value = { "" };
	va_list args;

	va_start(args, format);
	size_t len = vsnprintf(key.text, sizeof(key.text), format, args);
	va_end(args);
	for (size_t at = 0; at < text.len;) {
		const uint8_t *line = text.data + at, *end = memchr(line, '\n', text.len - at);

		if (!end)
			break;
		if ((size_t)(end - line) > len && memcmp(line, key.text, len) == 0 &&
		    line[len] == ' ') {
			snprintf(value.text, sizeof(value.text), "%.*s",
				 (int)(end - line - len - 1), line + len + 1);
			break;
		}
		at = end + 1 - text.data;
	}
	return value;
}

static bool sane(int64_t number)
{
	return number > -NUMBER_MAX && number < NUMBER_MAX;
}

/* Whether it is exactly so many whole numbers. */
static bool numbers_of(struct value value, int64_t *numbers, size_t count)
{
	char *at = value.text;

	for (size_t i = 0; i < count; i++) {
		const char *start = at;

		numbers[i] = strtoll(start, &at, 10);
		if (at == start || !sane(numbers[i]))
			return false;
	}
	return !*at;
}

static bool is_hex(const char *text, size_t digits)
{
	return strlen(text) == digits && strspn(text, "0123456789abcdef") == digits;
}

static double ms(int64_t us)
{
	return (double)us / 1000;
}

static int check_file(const struct selftest *test, const char *path, struct error *figures)
{
	struct value saved = value_of(&test->clones[0], "saved %s", path);

	for (size_t i = 0; i < ARRAY_LEN(test->clones); i++) {
		struct value found = value_of(&test->clones[i], "found %s", path);

		if (!is_hex(saved.text, DIGEST_SIZE - 1) || !found.text[0])
			return fail(figures, FAILED, "no answer from clone %zu", i + 1);
		if (!test->clones[i].restored)
			return fail(figures, FAILED, "clone %zu was booted, not restored", i + 1);
		if (strcmp(saved.text, found.text) != 0)
			return fail(figures, FAILED, "saved as %.16s, but clone %zu has %.16s",
				    saved.text, i + 1, found.text);
	}
	return fail(figures, 0, "random bytes came back intact in both clones");
}

static int check_memory(const struct selftest *test, struct error *figures)
{
	return check_file(test, "/dev/shm/selftest", figures);
}

static int check_disk(const struct selftest *test, struct error *figures)
{
	return check_file(test, "/selftest", figures);
}

static int check_randomness(const struct selftest *test, struct error *figures)
{
	struct value a = value_of(&test->clones[0], "random"),
		     b = value_of(&test->clones[1], "random");

	if (!is_hex(a.text, RANDOM_DIGITS) || !is_hex(b.text, RANDOM_DIGITS))
		return fail(figures, FAILED, "no answer");
	if (strcmp(a.text, b.text) == 0)
		return fail(figures, FAILED, "both clones drew the same bytes");
	return fail(figures, 0, "the clones drew different bytes");
}

/* How far a clock is ahead of ours: the middle of what it can be, and half of that range. */
static int64_t lead_us(const struct reading *reading)
{
	return reading->theirs_us - (reading->asked_us + reading->answered_us) / 2;
}

static int64_t doubt_us(const struct reading *reading)
{
	return (reading->answered_us - reading->asked_us) / 2;
}

static int check_wall_clock(const struct selftest *test, struct error *figures)
{
	const struct reading *node = &test->node_clock;
	int64_t worst_us = INT64_MIN;

	if (node->theirs_us <= 0 || !sane(node->theirs_us))
		return fail(figures, FAILED, "the node does not tell its time");
	for (size_t i = 0; i < ARRAY_LEN(test->clones); i++) {
		const struct reading *guest = &test->clones[i].clock[0];

		if (test->clones[i].readings == 0 || !sane(guest->theirs_us))
			return fail(figures, FAILED, "no answer from clone %zu", i + 1);

		int64_t off_us = lead_us(guest) - lead_us(node);
		int64_t within_us = doubt_us(guest) + doubt_us(node);

		if (llabs(off_us) - within_us > worst_us) {
			worst_us = llabs(off_us) - within_us;
			fail(figures, 0, "%+.0f ms from the node's, give or take %.0f (limit %.0f)",
			     ms(off_us), ms(within_us), ms(WALL_CLOCK_OFF_US));
		}
	}
	return worst_us > WALL_CLOCK_OFF_US ? FAILED : 0;
}

/* The guest's clock could be wrong in step with its timers, so ours judges the long sleep too. */
static int check_clock_rate(const struct selftest *test, struct error *figures)
{
	const struct reading *from = &test->clones[0].clock[0], *to = from + 1;

	if (test->clones[0].readings < 2 || !sane(from->theirs_us) || !sane(to->theirs_us))
		return fail(figures, FAILED, "no answer");

	double theirs = ms(to->theirs_us - from->theirs_us);
	double least = ms(to->asked_us - from->answered_us),
	       most = ms(to->answered_us - from->asked_us);
	bool right = theirs >= least * (1 - RATE_OFF) && theirs <= most * (1 + RATE_OFF);

	return fail(figures, right ? 0 : FAILED, "%.0f ms in the guest took %.0f to %.0f here",
		    theirs, least, most);
}

static int compare_numbers(const void *a, const void *b)
{
	int64_t x = *(const int64_t *)a, y = *(const int64_t *)b;

	return (x > y) - (x < y);
}

/* None may end early. A busy machine delays some, and a fault all: so the median is what counts. */
static int check_sleeps(const struct selftest *test, const char *kind, size_t count,
			int64_t wanted_us, int64_t late_us, struct error *figures)
{
	int64_t least_us = INT64_MAX, most_us = 0, median_us = 0;

	for (uint32_t cpu = 0; cpu < test->cpus; cpu++) {
		int64_t took_us[SELFTEST_SHORT_COUNT];

		if (!numbers_of(value_of(&test->clones[0], "%s %u", kind, cpu), took_us, count))
			return fail(figures, FAILED, "no answer from vCPU %u", cpu);
		qsort(took_us, count, sizeof(took_us[0]), compare_numbers);
		if (took_us[0] < wanted_us || took_us[count / 2] > wanted_us + late_us)
			return fail(figures, FAILED, "%.0f ms took %.0f on vCPU %u (limit %.0f)",
				    ms(wanted_us),
				    ms(took_us[took_us[0] < wanted_us ? 0 : count / 2]), cpu,
				    ms(wanted_us + late_us));
		least_us = MIN(least_us, took_us[0]);
		most_us = MAX(most_us, took_us[count - 1]);
		median_us = MAX(median_us, took_us[count / 2]);
	}
	return fail(figures, 0, "%.0f ms took %.0f to %.0f; worst vCPU's median %.0f (limit %.0f)",
		    ms(wanted_us), ms(least_us), ms(most_us), ms(median_us),
		    ms(wanted_us + late_us));
}

static int check_short_sleeps(const struct selftest *test, struct error *figures)
{
	return check_sleeps(test, "short", SELFTEST_SHORT_COUNT, SELFTEST_SHORT_US, SHORT_LATE_US,
			    figures);
}

static int check_long_sleep(const struct selftest *test, struct error *figures)
{
	return check_sleeps(test, "long", 1, SELFTEST_LONG_US, LONG_LATE_US, figures);
}

static struct value right_answer(uint32_t cpu)
{
	struct value answer;
	struct sha256 sha;

	sha256_init(&sha);
	for (uint32_t n = cpu; n <= SELFTEST_LAST_NUMBER; n++)
		sha256_add(&sha, answer.text,
			   snprintf(answer.text, sizeof(answer.text), "%u\n", n));
	sha256_finish(&sha, answer.text + snprintf(answer.text, sizeof(answer.text), "%u ", cpu));
	return answer;
}

static int check_cpus(const struct selftest *test, struct error *figures)
{
	struct value online = value_of(&test->clones[0], "online"), all;

	snprintf(all.text, sizeof(all.text), "0-%u", test->cpus - 1);
	if (strcmp(online.text, all.text) != 0)
		return fail(figures, FAILED, "online: \"%.32s\", not %s", online.text, all.text);
	for (uint32_t cpu = 0; cpu < test->cpus; cpu++) {
		struct value given = value_of(&test->clones[0], "compute %u", cpu);
		struct value right = right_answer(cpu);

		if (strcmp(given.text, right.text) != 0)
			return fail(figures, FAILED, "vCPU %u gave \"%.20s\", not \"%.20s\"", cpu,
				    given.text, right.text);
	}
	return fail(figures, 0, "%u online, and each computed the right digest at once",
		    test->cpus);
}

static int check_order(const struct selftest *test, struct error *figures)
{
	int64_t least_us = INT64_MAX;

	for (uint32_t cpu = 1; cpu < test->cpus; cpu++) {
		int64_t step_us;

		if (!numbers_of(value_of(&test->clones[0], "order %u", cpu), &step_us, 1))
			return fail(figures, FAILED, "no answer from vCPU %u", cpu);
		if (step_us < 0)
			return fail(figures, FAILED,
				    "time went back %lld us between vCPUs 0 and %u",
				    (long long)-step_us, cpu);
		least_us = MIN(least_us, step_us);
	}
	return fail(figures, 0, "never back between vCPUs; the least step was %lld us",
		    (long long)least_us);
}

void selftest_judge(const struct selftest *test, struct verdict verdicts[SELFTEST_CHECKS])
{
	static const struct {
		const char *name;
		int (*check)(const struct selftest *test, struct error *figures);
	} checks[SELFTEST_CHECKS] = {
		{ "memory", check_memory },
		{ "disk", check_disk },
		{ "randomness", check_randomness },
		{ "wall clock", check_wall_clock },
		{ "short sleeps", check_short_sleeps },
		{ "long sleep", check_long_sleep },
		{ "clock rate", check_clock_rate },
		{ "vCPUs", check_cpus },
		{ "monotonic time", check_order },
	};

	for (size_t i = 0; i < SELFTEST_CHECKS; i++) {
		verdicts[i].name = checks[i].name;
		verdicts[i].passed = checks[i].check(test, &verdicts[i].figures) == 0;
	}
}
