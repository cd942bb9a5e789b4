#include "guest/agent/listeners.h"

#include <netinet/tcp.h>
#include <stdio.h>
#include <string.h>

#include "lib/util.h"

#define LINE_SIZE 512
#define WORD_DIGITS 8
#define HEX "[0-9A-F]"

/* The kernel prints each 32 bits of an address as a number, in the machine's own order. */
static void read_words(const char *hex, uint8_t *address)
{
	for (; *hex; hex += WORD_DIGITS, address += sizeof(uint32_t)) {
		char digits[WORD_DIGITS + 1] = "";
		uint32_t word = strtoul(memcpy(digits, hex, WORD_DIGITS), NULL, 16);

		memcpy(address, &word, sizeof(word));
	}
}

bool listener_in_line(const char *line, uint16_t port, union socket_address *out)
{
	char host[4 * WORD_DIGITS + 1], its_port[5], state[3];

	if (sscanf(line, " %*[0-9]: %32" HEX ":%4" HEX "%*[ ]%*" HEX ":%*" HEX " %2" HEX, host,
		   its_port, state) != 3 ||
	    strtoul(state, NULL, 16) != TCP_LISTEN || strtoul(its_port, NULL, 16) != port)
		return false;
	if (strlen(host) == 2 * sizeof(out->v4.sin_addr)) {
		out->v4 = (struct sockaddr_in){ .sin_family = AF_INET, .sin_port = htons(port) };
		read_words(host, (uint8_t *)&out->v4.sin_addr);
	} else if (strlen(host) == 2 * sizeof(out->v6.sin6_addr)) {
		out->v6 = (struct sockaddr_in6){ .sin6_family = AF_INET6,
						 .sin6_port = htons(port) };
		read_words(host, (uint8_t *)&out->v6.sin6_addr);
	} else {
		return false;
	}
	return true;
}

static bool find_in(const char *path, uint16_t port, union socket_address *out)
{
	FILE *table = fopen(path, "re");
	char line[LINE_SIZE];
	bool found = false;

	if (!table)
		return false;
	while (!found && fgets(line, sizeof(line), table))
		found = listener_in_line(line, port, out);
	fclose(table);
	return found;
}

bool listener_find(uint16_t port, union socket_address *out)
{
	return find_in("/proc/net/tcp", port, out) || find_in("/proc/net/tcp6", port, out);
}
