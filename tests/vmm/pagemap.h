#pragma once

#include "tests/support/test.h"

#include <fcntl.h>
#include <linux/fs.h>
#include <sys/ioctl.h>

/* This process's, which stays open. It skips the test on a kernel before 6.7; a node's is later. */
static inline int pagemap_or_skip(void)
{
	static int fd = -1;

	if (fd < 0)
		fd = open("/proc/self/pagemap", O_RDONLY | O_CLOEXEC);
	if (ioctl(fd, PAGEMAP_SCAN, &(struct pm_scan_arg){ .size = sizeof(struct pm_scan_arg) }) <
	    0) {
		print_message("this kernel has no PAGEMAP_SCAN\n");
		skip();
	}
	return fd;
}
