/*
 * What kiln-update does for core. It is one of core's jobs: when it fails, its output says why.
 *
 * "kiln-update check VERSION FORMAT SECURE" gets an operator's stream on standard input: a line with
 * the older version that is asked for, or an empty one, and then an update file. The arguments are
 * the running version, the state's format, and "1" if the boot loader checks signatures. If the node
 * may boot the file, it is copied to UPDATE_FD_PARCEL, and the output is its struct release.
 *
 * "kiln-update exercise CPUS" gets a stream to the agent of a sandbox of SELFTEST_TEMPLATE on standard
 * input, and runs a command there.
 */
#pragma once

enum update_fd {
	UPDATE_FD_PARCEL = 3, /* an empty file in memory */
	UPDATE_FD_TRUST,      /* sealed: struct trust */
};

#define EXERCISE_FD_LEASE 3
