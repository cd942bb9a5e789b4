/*
 * The files of the audit log. Records go into "log". When that is full it becomes "log.1", "log.1"
 * becomes "log.2" and so on, and the oldest is dropped.
 */
#pragma once

#include "lib/audit/line.h"

#define AUDIT_OLD_FILES 7
#define AUDIT_NAME_SIZE 16

/* The age of "log" is 0. Returns name. */
const char *audit_file_name(int age, char name[AUDIT_NAME_SIZE]);

struct audit_file {
	int fd; /* to read; the caller's */
	int age;
	uint64_t inode, bytes;
};

/* Each returns 0, -ENOENT if there is no such file, or another negative errno. */

/* The one that has the record with that number, or else the oldest. */
int audit_file_with(int dir, uint64_t seq, struct audit_file *out);
/* The one after that of the inode; or if that has been dropped, the oldest. */
int audit_file_after(int dir, uint64_t inode, struct audit_file *out);
