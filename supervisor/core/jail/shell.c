#include "supervisor/core/jail/shell.h"

#include <fcntl.h>
#include <stdio.h>

#include "lib/util.h"

static struct shell vacant[SHELLS_MAX];
/* Room is set aside at the claim: to close the last hold on a mount namespace would block core. */
static size_t vacant_count, claimed;

static int open_namespace(pid_t pid, const char *kind)
{
	char path[40];

	snprintf(path, sizeof(path), "/proc/%d/ns/%s", pid, kind);
	return open(path, O_RDONLY | O_CLOEXEC);
}

struct shell shell_claim(pid_t vmm)
{
	struct shell shell = NO_SHELL;

	if (vacant_count + claimed == SHELLS_MAX)
		return shell;
	shell.network = open_namespace(vmm, "net");
	shell.mounts = shell.network < 0 ? -1 : open_namespace(vmm, "mnt");
	if (shell.mounts < 0)
		shell_done(&shell);
	else
		claimed++;
	return shell;
}

void shell_put(struct shell *shell)
{
	if (shell->mounts < 0)
		return;
	claimed--;
	vacant[vacant_count++] = *shell;
	*shell = NO_SHELL;
}

struct shell shell_take(void)
{
	return vacant_count > 0 ? vacant[--vacant_count] : NO_SHELL;
}

void shell_done(struct shell *shell)
{
	close_fd(&shell->mounts);
	close_fd(&shell->network);
}
