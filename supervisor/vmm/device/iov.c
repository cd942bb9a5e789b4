#include "supervisor/vmm/device/iov.h"

#include <string.h>

#include "lib/util.h"

static int consume(struct iov *iov, uint8_t *to, const uint8_t *from, size_t len)
{
	if (len > iov->bytes)
		return -EBADMSG;
	iov->bytes -= len;
	for (size_t done = 0; done < len;) {
		struct iovec *piece = iov->at;
		size_t n = MIN(len - done, piece->iov_len);

		if (to)
			memcpy(to + done, piece->iov_base, n);
		if (from)
			memcpy(piece->iov_base, from + done, n);
		done += n;
		piece->iov_base = (uint8_t *)piece->iov_base + n;
		piece->iov_len -= n;
		if (piece->iov_len == 0) {
			iov->at++;
			iov->count--;
		}
	}
	return 0;
}

int iov_take(struct iov *iov, void *to, size_t len)
{
	return consume(iov, to, NULL, len);
}

int iov_give(struct iov *iov, const void *from, size_t len)
{
	return consume(iov, NULL, from, len);
}

int iov_skip(struct iov *iov, size_t len)
{
	return consume(iov, NULL, NULL, len);
}

void iov_zero(const struct iov *iov)
{
	for (int i = 0; i < iov->count; i++)
		memset(iov->at[i].iov_base, 0, iov->at[i].iov_len);
}

void iov_limit(struct iov *iov, size_t len)
{
	while (iov->bytes > len) {
		struct iovec *last = &iov->at[iov->count - 1];
		size_t n = MIN(iov->bytes - len, last->iov_len);

		iov->bytes -= n;
		last->iov_len -= n;
		if (last->iov_len == 0)
			iov->count--;
	}
}
