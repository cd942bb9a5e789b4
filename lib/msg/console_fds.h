/*
 * What kiln-console starts with. Standard input is the log's pipe, standard output is the kernel's
 * console, for saying why it cannot start, and its root is the directory of the log in memory.
 */
#pragma once

#include "lib/msg/core_msg.h"

#define CONSOLE_SERIALS_MAX 3

/* Those that the machine lacks are closed. The terminals can only be written to, and block. */
enum console_fd {
	CONSOLE_FD_KERNEL = SERVICE_FD_CORE + 1, /* /dev/kmsg */
	CONSOLE_FD_SCREEN,
	CONSOLE_FD_FIRST_SERIAL,
	CONSOLE_FD_END = CONSOLE_FD_FIRST_SERIAL + CONSOLE_SERIALS_MAX,
};
