#include "init/power.h"

#include <fcntl.h>
#include <linux/input.h>
#include <signal.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <sys/mount.h>
#include <sys/reboot.h>
#include <sys/wait.h>
#include <termios.h>

#include "lib/msg/disks_msg.h"
#include "lib/clock.h"
#include "lib/log.h"
#include "lib/util.h"

#define INPUT_DEVICES_MAX 32
#define EXIT_WAIT_MS 20000
#define POLL_US 10000

static bool has_power_key(int fd)
{
	uint8_t keys[KEY_MAX / 8 + 1] = { 0 };

	return ioctl(fd, (int)EVIOCGBIT(EV_KEY, sizeof(keys)), keys) >= 0 &&
	       (keys[KEY_POWER / 8] & (1 << KEY_POWER % 8));
}

int power_open_buttons(int fds[POWER_BUTTONS_MAX])
{
	char path[32];
	int count = 0;

	for (int i = 0; i < INPUT_DEVICES_MAX && count < POWER_BUTTONS_MAX; i++) {
		snprintf(path, sizeof(path), "/dev/input/event%d", i);

		cleanup_close int fd = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);

		if (fd >= 0 && has_power_key(fd))
			fds[count++] = take_fd(&fd);
	}
	return count;
}

int power_button_pressed(int fd)
{
	struct input_event event;
	bool pressed = false;

	while (read(fd, &event, sizeof(event)) == sizeof(event))
		pressed |= event.type == EV_KEY && event.code == KEY_POWER && event.value == 1;
	return pressed || errno == EAGAIN ? pressed : -errno;
}

void power_off(bool then_boot)
{
	uint64_t deadline_ms = monotonic_ms() + EXIT_WAIT_MS;
	pid_t reaped;

	/* No process holds anything that it has not written, so none needs notice. */
	kill(-1, SIGKILL);
	while ((reaped = waitpid(-1, NULL, WNOHANG)) >= 0 && monotonic_ms() < deadline_ms)
		if (reaped == 0)
			usleep(POLL_US);
	sync();
	if (umount(STATE_DIR) == 0)
		log_line("the state disk is unmounted");
	else if (errno != EINVAL)
		log_line("the state disk is written out, but would not unmount: %m");
	tcdrain(STDERR_FILENO);
	reboot(then_boot ? RB_AUTOBOOT : RB_POWER_OFF);
	log_line("cannot cut the power: %m. It is safe to switch the machine off.");
}
