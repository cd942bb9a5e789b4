/*
 * The last step of a jail. Core gives a program its own user, cgroup, namespaces and empty root;
 * the program then names the system calls that it needs, and any other kills it.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/mman.h>
#include <sys/syscall.h>

#include "lib/error.h"

/* A call is allowed if (argument & mask) == value; with no mask, always. */
struct syscall_rule {
	int number;
	unsigned int argument;
	uint32_t mask;
	uint32_t value;
	uint32_t next_value; /* unless 0, the argument after that one must be this */
};

#define ALLOW(call) { .number = SYS_##call }
#define ALLOW_IF(call, index, bits, equal) \
	{ .number = SYS_##call, .argument = (index), .mask = (bits), .value = (uint32_t)(equal) }
#define ALLOW_IOCTL(request) ALLOW_IF(ioctl, 1, UINT32_MAX, request)
#define ALLOW_OPTION(call, level, name) \
	{ .number = SYS_##call,         \
	  .argument = 1,                \
	  .mask = UINT32_MAX,           \
	  .value = (level),             \
	  .next_value = (name) }

/* What malloc() and free() need. No new memory can be executable. */
#define ALLOW_HEAP                                                                        \
	ALLOW(brk), ALLOW_IF(mmap, 2, PROT_EXEC, 0), ALLOW_IF(mprotect, 2, PROT_EXEC, 0), \
		ALLOW(mremap), ALLOW(munmap), ALLOW(madvise)

/* Binds the calling thread, and those that it starts later. A caller that gets an error exits. */
int confine_syscalls(const struct syscall_rule *rules, size_t count, struct error *err);
/* Also binds the threads that already run. */
int confine_all_threads(const struct syscall_rule *rules, size_t count, struct error *err);
