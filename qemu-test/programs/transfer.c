/*
 * usage: transfer HOST PORT ROUNDS down|up BYTES
 * Each round connects to the server of bench/egress.py and moves that many bytes. Prints the
 * microseconds that each took. The name is looked up once, beforehand.
 */
#include <netdb.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>

#include "lib/clock.h"
#include "lib/util.h"

static char block[256 * KIB];

static bool move(const struct addrinfo *server, const char *direction, uint64_t bytes)
{
	cleanup_close int fd = socket(server->ai_family, SOCK_STREAM | SOCK_CLOEXEC, 0);
	bool up = strcmp(direction, "up") == 0;

	if (fd < 0 || connect(fd, server->ai_addr, server->ai_addrlen) < 0 ||
	    dprintf(fd, "%s %llu\n", direction, (unsigned long long)bytes) < 0)
		return false;
	while (bytes > 0) {
		size_t len = MIN(bytes, sizeof(block));
		ssize_t moved = up ? write(fd, block, len) : read(fd, block, len);

		if (moved <= 0)
			return false;
		bytes -= moved;
	}
	return !up || read(fd, block, 1) == 1;
}

int main(int argc, char **argv)
{
	const struct addrinfo hints = { .ai_family = AF_INET, .ai_socktype = SOCK_STREAM };
	struct addrinfo *server;

	if (argc != 6 || getaddrinfo(argv[1], argv[2], &hints, &server) != 0)
		return 2;
	for (long rounds = strtol(argv[3], NULL, 10); rounds > 0; rounds--) {
		uint64_t began_us = monotonic_us();

		if (!move(server, argv[4], strtoull(argv[5], NULL, 10))) {
			perror("transfer");
			return 1;
		}
		printf("%llu\n", (unsigned long long)(monotonic_us() - began_us));
	}
	return 0;
}
