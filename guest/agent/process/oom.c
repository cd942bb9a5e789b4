#include "guest/agent/process/oom.h"

#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define COUNTER "oom_kill "

static uint64_t kills_before = UINT64_MAX;

/* Leaves *kills as it is if the kernel does not say. */
static void read_kills(uint64_t *kills)
{
	FILE *file = fopen("/proc/vmstat", "re");
	char line[128];

	if (!file)
		return;
	while (fgets(line, sizeof(line), file))
		if (strncmp(line, COUNTER, strlen(COUNTER)) == 0)
			*kills = strtoull(line + strlen(COUNTER), NULL, 10);
	fclose(file);
}

void oom_start_counting(void)
{
	read_kills(&kills_before);
}

bool oom_has_killed(void)
{
	uint64_t kills = 0;

	read_kills(&kills);
	return kills > kills_before;
}
