#include "cli/dev/dev_doctor.h"

#include "cli/dev/dev_image.h"
#include "cli/dev/qemu.h"
#include "lib/node.h"

void dev_doctor(struct findings *f, bool node_runs)
{
	const char *no_kvm = qemu_why_not_kvm();
	struct dev_image image;
	struct error err;

	if (qemu_is_installed(&err))
		findings_add(f, GOOD, "qemu", "it is installed");
	else
		findings_add(f, BAD, "qemu", "%s", err.text);
	if (no_kvm)
		findings_add(
			f, DOUBTFUL, "kvm",
			"%s. A dev node is then emulated, which works but is tens of times slower. Turn on "
			"VT-x or SVM in the firmware, or nested virtualisation in a virtual machine",
			no_kvm);
	else
		findings_add(f, GOOD, "kvm", "a dev node can use this machine's");
	if (dev_image_find(&image, &err) < 0)
		findings_add(f, BAD, "image", "%s", err.text);
	else
		findings_add(f, GOOD, "image", "%s", image.path);
	if (node_runs)
		return;

	int port = qemu_try_port(NODE_PORT);

	if (port < 0)
		findings_add(
			f, DOUBTFUL, "port",
			"%d cannot be used: %s. `ss -ltnp sport = %d` shows by what; `kiln dev up` takes "
			"a free one, or that of --port",
			NODE_PORT, strerror(-port), NODE_PORT);
	else
		findings_add(f, GOOD, "port", "%d is free", NODE_PORT);
}
