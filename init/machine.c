#include "init/machine.h"

#include <cpuid.h>
#include <dirent.h>
#include <fcntl.h>
#include <sched.h>
#include <stdio.h>
#include <sys/sysinfo.h>
#include <sys/utsname.h>

#include "lib/file.h"
#include "lib/linux/emulated.h"

#define CPU_DIR "/sys/devices/system/cpu"
#define SMT_CONTROL CPU_DIR "/smt/control"
#define CPUID_BRAND 0x80000002

/* cli/dev/qemu.c tells what goes wrong there. */
void machine_spare_first_cpu(void)
{
	cpu_set_t others;

	memset(&others, 0xff, sizeof(others));
	CPU_CLR(0, &others);
	/* With one CPU this fails, and none is there to harm it. */
	if (cpu_is_emulated())
		sched_setaffinity(0, sizeof(others), &others);
}

int machine_set_smt(bool on, struct error *err)
{
	char now[16] = "";

	file_read_line(AT_FDCWD, SMT_CONTROL, now, sizeof(now));
	if (strcmp(now, on ? "off" : "on") != 0)
		return 0;

	int r = file_set(AT_FDCWD, SMT_CONTROL, on ? "on" : "off");

	return r < 0 ? fail(err, r, "turn SMT %s: %s", on ? "on" : "off", strerror(-r)) : 0;
}

uint32_t machine_cpus_with_smt(const struct machine_status *now, bool on)
{
	if (strcmp(now->smt, on ? "off" : "on") != 0)
		return now->cpus;
	return on ? 2 * now->cpus : (now->cpus + 1) / 2;
}

static void name_cpu(char *name, size_t size)
{
	unsigned int words[13] = { 0 };

	for (size_t i = 0; i < 3; i++)
		__get_cpuid(CPUID_BRAND + i, &words[4 * i], &words[4 * i + 1], &words[4 * i + 2],
			    &words[4 * i + 3]);

	const char *text = (const char *)words + strspn((const char *)words, " ");
	size_t len = strlen(text);

	while (len > 0 && text[len - 1] == ' ')
		len--;
	snprintf(name, size, "%.*s", (int)len, text);
}

static void list_vulnerabilities(struct machine_status *status)
{
	cleanup_close int dir = open(CPU_DIR "/vulnerabilities", O_PATH | O_CLOEXEC);
	struct dirent **names = NULL;
	int count = scandir(CPU_DIR "/vulnerabilities", &names, NULL, alphasort);

	for (int i = 0; i < count; i++) {
		char state[ERROR_SIZE];

		if (status->vulnerability_count < VULNERABILITIES_MAX &&
		    file_read_line(dir, names[i]->d_name, state, sizeof(state)) == 0) {
			typeof(&status->vulnerabilities[0]) v =
				&status->vulnerabilities[status->vulnerability_count++];

			snprintf(v->name, sizeof(v->name), "%.*s", (int)sizeof(v->name) - 1,
				 names[i]->d_name);
			snprintf(v->state, sizeof(v->state), "%.*s", (int)sizeof(v->state) - 1,
				 state);
		}
		free(names[i]);
	}
	free(names);
}

void machine_describe(struct machine_status *status)
{
	struct utsname system = {};
	struct sysinfo memory = {};

	uname(&system);
	sysinfo(&memory);
	*status = (struct machine_status){
		.cpus = get_nprocs(),
		.memory_bytes = (uint64_t)memory.totalram * memory.mem_unit,
	};
	name_cpu(status->cpu, sizeof(status->cpu));
	snprintf(status->kernel, sizeof(status->kernel), "%s", system.release);
	file_read_line(AT_FDCWD, SMT_CONTROL, status->smt, sizeof(status->smt));
	list_vulnerabilities(status);
}
