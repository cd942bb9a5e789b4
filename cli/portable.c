#include "cli/portable.h"

#include "lib/util.h"

#define SOCK_FLAGS (SOCK_CLOEXEC | SOCK_NONBLOCK)
#define DAYS_FROM_YEAR_0_TO_1970 719468

void *portable_memrchr(const void *bytes, int wanted, size_t len)
{
	const unsigned char *start = bytes;

	while (len-- > 0)
		if (start[len] == (unsigned char)wanted)
			return (void *)(start + len);
	return NULL;
}

char *portable_strchrnul(const char *text, int wanted)
{
	return strchr(text, wanted) ?: strchr(text, '\0');
}

char *portable_strsep(char **rest, const char *marks)
{
	char *part = *rest;

	*rest = part ? strpbrk(part, marks) : NULL;
	if (*rest)
		*(*rest)++ = '\0';
	return part;
}

char *portable_strcasestr(const char *text, const char *part)
{
	for (size_t len = strlen(part); strncasecmp(text, part, len) != 0; text++)
		if (!*text)
			return NULL;
	return (char *)text;
}

void portable_explicit_bzero(void *bytes, size_t len)
{
	/* The compiler cannot know what this calls, and so cannot leave it out. */
	static void *(*const volatile fill)(void *, int, size_t) = memset;

	fill(bytes, 0, len);
}

/* For a month from 0 to 11, of a year that is not negative. */
time_t portable_timegm(struct tm *parts)
{
	/* Years that start in March have their leap day last. One more cycle of 400 keeps them positive. */
	int64_t year = parts->tm_year + 1900 + 400 - (parts->tm_mon < 2),
		month = (parts->tm_mon + 10) % 12;
	int64_t days = (year - 400) * 365 + year / 4 - year / 100 + year / 400 - 97 +
		       (153 * month + 2) / 5 + parts->tm_mday - 1 - DAYS_FROM_YEAR_0_TO_1970;
	time_t when = ((days * 24 + parts->tm_hour) * 60 + parts->tm_min) * 60 + parts->tm_sec;

	gmtime_r(&when, parts);
	return when;
}

/* Copies the format with each "%m" spelled out, and returns whether it has any. */
static bool spell_errno(const char *format, char spelled[PORTABLE_FORMAT_SIZE])
{
	const char *cause = strerror(errno);
	bool found = false;
	size_t len = 0;

	/* A step writes no conversion by halves. */
	while (*format) {
		bool is_errno = strncmp(format, "%m", 2) == 0;
		size_t step = *format == '%' ? 1 + strspn(format + 1, "#0123456789-+ .*hlzjt") : 0;

		step += format[step] != '\0';
		if (len + (is_errno ? 2 * strlen(cause) : step) >= PORTABLE_FORMAT_SIZE)
			break;
		for (const char *c = cause; is_errno && *c; c++) {
			spelled[len++] = *c;
			if (*c == '%')
				spelled[len++] = '%';
		}
		if (!is_errno) {
			memcpy(spelled + len, format, step);
			len += step;
		}
		found |= is_errno;
		format += step;
	}
	spelled[len] = '\0';
	return found;
}

int portable_vsnprintf(char *out, size_t size, const char *format, va_list args)
{
	char spelled[PORTABLE_FORMAT_SIZE];

	return (vsnprintf)(out, size, spell_errno(format, spelled) ? spelled : format, args);
}

/* Passes a failure on. On a new descriptor neither call can fail. */
static int with_flags(int fd, int sock_flags)
{
	if (fd >= 0 && (sock_flags & SOCK_CLOEXEC))
		fcntl(fd, F_SETFD, FD_CLOEXEC);
	if (fd >= 0 && (sock_flags & SOCK_NONBLOCK))
		fcntl(fd, F_SETFL, O_NONBLOCK);
	return fd;
}

static int both_with_flags(int result, const int ends[2], int sock_flags)
{
	for (int i = 0; result == 0 && i < 2; i++)
		with_flags(ends[i], sock_flags);
	return result;
}

int portable_pipe2(int ends[2], int flags)
{
	return both_with_flags(pipe(ends), ends,
			       (flags & O_CLOEXEC ? SOCK_CLOEXEC : 0) |
				       (flags & O_NONBLOCK ? SOCK_NONBLOCK : 0));
}

int portable_socket(int family, int type, int protocol)
{
	return with_flags((socket)(family, type & ~SOCK_FLAGS, protocol), type);
}

int portable_socketpair(int family, int type, int protocol, int ends[2])
{
	return both_with_flags((socketpair)(family, type & ~SOCK_FLAGS, protocol, ends), ends,
			       type);
}

int portable_accept4(int listener, struct sockaddr *peer, socklen_t *len, int flags)
{
	return with_flags(accept(listener, peer, len), flags);
}
