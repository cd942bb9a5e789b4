#include "tests/support/test.h"

#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>

void assert_contains_at(const char *text, const char *part, const char *file, int line)
{
	if (text && strstr(text, part))
		return;
	print_error("\"%s\" lacks \"%s\"\n", text ?: "(null)", part);
	_fail(file, line);
}

uint32_t random_below(uint32_t bound)
{
	static bool seeded;

	if (!seeded) {
		const char *given = getenv("KILN_TEST_SEED");
		long seed = given ? strtol(given, NULL, 0) : 1;

		printf("KILN_TEST_SEED=%ld\n", seed);
		srand48(seed);
		seeded = true;
	}
	return (uint32_t)mrand48() % bound;
}

void random_fill(void *data, size_t len)
{
	for (size_t i = 0; i < len; i++)
		((uint8_t *)data)[i] = random_below(256);
}
