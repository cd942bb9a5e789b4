/* Each stand-in of cli/portable.h, beside the C library's own. */
#include "tests/support/test.h"

#include <netinet/in.h>
#include <poll.h>

#include "cli/portable.h"
#include "lib/util.h"

#define ROUNDS 5000

static void random_text(char *text, size_t size)
{
	size_t len = random_below(size);

	for (size_t i = 0; i < len; i++)
		text[i] = "aAb/\xe9"[random_below(5)];
	text[len] = '\0';
}

static void searches_agree_with_the_library(void **state)
{
	char text[12], part[4], copy[sizeof(text)];

	(void)state;
	for (int round = 0; round < ROUNDS; round++) {
		random_text(text, sizeof(text));
		random_text(part, sizeof(part));
		assert_ptr_equal(memrchr(text, part[0], strlen(text)),
				 (memrchr)(text, part[0], strlen(text)));
		assert_ptr_equal(strchrnul(text, part[0]), (strchrnul)(text, part[0]));
		assert_ptr_equal(strcasestr(text, part), (strcasestr)(text, part));

		char *ours = text, *theirs = memcpy(copy, text, sizeof(text));

		while (theirs)
			assert_string_equal(strsep(&ours, part), (strsep)(&theirs, part));
		assert_null(strsep(&ours, part));
	}
}

static void dates_agree_with_the_library(void **state)
{
	(void)state;
	for (int round = 0; round < ROUNDS; round++) {
		struct tm ours = { .tm_year = (round < 50 ? 0 : (int)random_below(10000)) - 1900,
				   .tm_mon = (int)random_below(12),
				   .tm_mday = 1 + (int)random_below(31),
				   .tm_hour = (int)random_below(24),
				   .tm_min = (int)random_below(60),
				   .tm_sec = (int)random_below(61) };
		struct tm theirs = ours;

		assert_int_equal(timegm(&ours), (timegm)(&theirs));
		assert_int_equal(ours.tm_mday, theirs.tm_mday);
	}
}

static void wiping_zeroes_just_those_bytes(void **state)
{
	char text[] = "key!";

	(void)state;
	explicit_bzero(text, 3);
	assert_memory_equal(text, "\0\0\0!", sizeof(text));
}

__attribute__((format(printf, 1, 2))) static const char *formatted(const char *format, ...)
{
	static char text[2 * PORTABLE_FORMAT_SIZE];
	va_list args;

	va_start(args, format);
	errno = ENOENT;
	vsnprintf(text, sizeof(text), format, args);
	va_end(args);
	return text;
}

static void errno_is_spelled_out_only_where_it_is_asked_for(void **state)
{
	char format[PORTABLE_FORMAT_SIZE + 16] = "%m%s";

	(void)state;
	assert_string_equal(formatted("%.*s: %m; %d%%m %s", 1, "ab", 5, "%m"),
			    "a: No such file or directory; 5%m %m");
	assert_string_equal(formatted("%llum", 5ULL), "5m");

	/* The library would know "%m" too, but would not cut this. */
	memset(format + strlen(format), 'x', PORTABLE_FORMAT_SIZE);
	assert_int_equal(strlen(formatted(format, "ab")), PORTABLE_FORMAT_SIZE - 1);
}

static void assert_flags(int fd, bool wanted)
{
	assert_int_equal(fcntl(fd, F_GETFD), wanted ? FD_CLOEXEC : 0);
	assert_int_equal(fcntl(fd, F_GETFL) & O_NONBLOCK, wanted ? O_NONBLOCK : 0);
	close(fd);
}

static void descriptors_get_the_flags_that_were_asked_for(void **state)
{
	(void)state;
	for (int wanted = 0; wanted < 2; wanted++) {
		struct sockaddr_in at = { .sin_family = AF_INET,
					  .sin_addr.s_addr = htonl(INADDR_LOOPBACK) };
		struct sockaddr *address = (struct sockaddr *)&at;
		int flags = wanted ? SOCK_CLOEXEC | SOCK_NONBLOCK : 0, ends[4];
		int listener = socket(AF_INET, SOCK_STREAM | flags, 0);
		cleanup_close int caller = socket(AF_INET, SOCK_STREAM, 0);

		assert_int_equal(pipe2(ends, wanted ? O_CLOEXEC | O_NONBLOCK : 0), 0);
		assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM | flags, 0, ends + 2), 0);
		for (size_t i = 0; i < ARRAY_LEN(ends); i++)
			assert_flags(ends[i], wanted);
		assert_int_equal(bind(listener, address, sizeof(at)), 0);
		assert_int_equal(listen(listener, 1), 0);
		assert_int_equal(getsockname(listener, address, &(socklen_t){ sizeof(at) }), 0);
		assert_int_equal(connect(caller, address, sizeof(at)), 0);
		assert_int_equal(poll(&(struct pollfd){ listener, POLLIN, 0 }, 1, 10000), 1);
		assert_flags(accept4(listener, NULL, NULL, flags), wanted);
		assert_flags(listener, wanted);
	}
	assert_int_equal(accept4(-1, NULL, NULL, SOCK_CLOEXEC), -1);
	assert_int_equal(errno, EBADF);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(searches_agree_with_the_library),
		cmocka_unit_test(dates_agree_with_the_library),
		cmocka_unit_test(wiping_zeroes_just_those_bytes),
		cmocka_unit_test(errno_is_spelled_out_only_where_it_is_asked_for),
		cmocka_unit_test(descriptors_get_the_flags_that_were_asked_for),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
