/* The channel by which a guest's calls reach egress: each as one end of a new socket pair. */
#pragma once

#include "supervisor/vmm/device/streams.h"

struct hatch {
	int fd;	   /* -1 until the sandbox is handed over */
	int epoll; /* watches each call's socket, as it does those from the door */
};

/* Answers a request from that port. Returns its stream, or NULL with a reset queued. */
struct stream *hatch_pass(const struct hatch *hatch, struct streams *all, uint32_t guest_port);
