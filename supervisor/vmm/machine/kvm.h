/* Calling KVM. */
#pragma once

#include <errno.h>
#include <linux/kvm.h>
#include <sys/ioctl.h>

#include "lib/error.h"

/* The ioctl's result, or a negative errno with a message that names the request. */
#define kvm_call(fd, request, argument, err) \
	kvm_checked(ioctl(fd, (int)(request), argument), #request, err)

static inline int kvm_checked(int result, const char *request, struct error *err)
{
	return result < 0 ? fail(err, -errno, "%s: %m", request) : result;
}
