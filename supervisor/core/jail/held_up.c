#include "supervisor/core/jail/held_up.h"

#include <fcntl.h>
#include <stdio.h>

#include "lib/file.h"
#include "lib/util.h"

/* Of /proc/PID/stat, counted from the state. */
#define USER_TICKS_FIELD 11
#define SUSPECTS 256

bool held_up(pid_t pid, bool is_first)
{
	/* Two that share a place only get the benefit of the doubt. */
	static struct suspect {
		pid_t pid;
		uint64_t ticks;
	} suspects[SUSPECTS];
	struct suspect *s = &suspects[pid % SUSPECTS];
	char path[64], line[KIB], *at;

	snprintf(path, sizeof(path), "/proc/%d/task/%d/stat", pid, pid);
	/* Its name, which it can choose, ends at the last bracket. */
	if (file_read_line(AT_FDCWD, path, line, sizeof(line)) < 0 || !(at = strrchr(line, ')')))
		return false;

	char state = at[2];

	for (int i = 0; at && i <= USER_TICKS_FIELD; i++)
		at = strchr(at + 1, ' ');
	if (!at)
		return false;

	uint64_t ticks = strtoull(at, &at, 10);

	ticks += strtoull(at, NULL, 10);
	if (is_first || s->pid != pid)
		*s = (struct suspect){ pid, ticks };
	return state == 'D' ||
	       (state == 'R' && ticks - s->ticks < HELD_UP_SPIN_S * (uint64_t)sysconf(_SC_CLK_TCK));
}
