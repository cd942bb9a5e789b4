/*
 * `make client` puts this ahead of every file. The sources use a few names that POSIX.1-2008 or macOS
 * lacks, and here each becomes POSIX. Other builds take them from the C library.
 */
#pragma once

/* All that declare those names, before they are redefined. */
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#ifdef __APPLE__
#include <sys/random.h> /* getentropy */
#define st_mtim st_mtimespec
#define st_ctim st_ctimespec
#define TCP_KEEPIDLE TCP_KEEPALIVE
#endif

/* Only our own functions return these, so any numbers that the system has not taken will do. */
#ifndef EKEYREJECTED
#define EKEYREJECTED 1001
#define EKEYEXPIRED 1002
#define EKEYREVOKED 1003
#define ENOKEY 1004
#define ENOPKG 1005
#define EREMOTEIO 1006
#define EUCLEAN 1007
#endif
#ifndef ENODATA
#define ENODATA 1008
#endif

#ifndef SOCK_CLOEXEC
#define SOCK_CLOEXEC 0x10000000
#define SOCK_NONBLOCK 0x20000000
#endif

extern char **environ;

void *portable_memrchr(const void *bytes, int wanted, size_t len);
char *portable_strchrnul(const char *text, int wanted);
char *portable_strsep(char **rest, const char *marks);
char *portable_strcasestr(const char *text, const char *part);
void portable_explicit_bzero(void *bytes, size_t len);
time_t portable_timegm(struct tm *parts);

/* With "%m". A format that has it is cut to PORTABLE_FORMAT_SIZE. */
#define PORTABLE_FORMAT_SIZE 2048
int portable_vsnprintf(char *out, size_t size, const char *format, va_list args)
	__attribute__((format(printf, 3, 0)));

/* These set the flags afterwards. No child slips in between, as only one thread starts any. */
int portable_pipe2(int ends[2], int flags);
int portable_socket(int family, int type, int protocol);
int portable_socketpair(int family, int type, int protocol, int ends[2]);
int portable_accept4(int listener, struct sockaddr *peer, socklen_t *len, int flags);

/* (NAME)(...) is still the system's. */
#undef vsnprintf
#define memrchr(...) portable_memrchr(__VA_ARGS__)
#define strchrnul(...) portable_strchrnul(__VA_ARGS__)
#define strsep(...) portable_strsep(__VA_ARGS__)
#define strcasestr(...) portable_strcasestr(__VA_ARGS__)
#define explicit_bzero(...) portable_explicit_bzero(__VA_ARGS__)
#define timegm(...) portable_timegm(__VA_ARGS__)
#define vsnprintf(...) portable_vsnprintf(__VA_ARGS__)
#define pipe2(...) portable_pipe2(__VA_ARGS__)
#define socket(...) portable_socket(__VA_ARGS__)
#define socketpair(...) portable_socketpair(__VA_ARGS__)
#define accept4(...) portable_accept4(__VA_ARGS__)
