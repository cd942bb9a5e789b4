/* Scattered guest buffers as one run of bytes, however the guest chose to split it. */
#pragma once

#include <stddef.h>
#include <sys/uio.h>

struct iov {
	struct iovec *at;
	int count;
	size_t bytes;
};

/* Each consumes len bytes at the front. Returns 0, or -EBADMSG with none consumed if too short. */
int iov_take(struct iov *iov, void *to, size_t len);
int iov_give(struct iov *iov, const void *from, size_t len);
int iov_skip(struct iov *iov, size_t len);

/* Fills it with zeros, and consumes nothing. */
void iov_zero(const struct iov *iov);

/* Keeps at most the first len bytes. */
void iov_limit(struct iov *iov, size_t len);
