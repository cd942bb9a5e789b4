/* Shared by the boot record's property test and its fuzzer. */
#pragma once

#include <assert.h>

#include "guest/agent/boot/boot_record.h"

#define RECORD_HEADER_BYTES 24

/* The input is a body, which is given a sound envelope. What is read is written back the same. */
static inline int check_record_body(struct span body)
{
	struct __attribute__((packed)) {
		char magic[8];
		uint32_t version;
		uint64_t checksum;
		uint32_t len;
	} header = { { 'k', 'i', 'l', 'n', 'b', 'o', 'o', 't' }, 1, 0xcbf29ce484222325, body.len };
	cleanup_buf struct buf file = BUF_INIT(GIB), again = BUF_INIT(GIB);
	static struct boot_record record;

	for (size_t i = 0; i < body.len; i++)
		header.checksum = (header.checksum ^ body.data[i]) * 0x100000001b3;
	assert(buf_put(&file, &header, sizeof(header)) == 0 &&
	       buf_put(&file, body.data, body.len) == 0);

	int r = boot_record_decode(buf_span(&file), &record);

	assert(r == 0 || r == -EBADMSG || r == -EMSGSIZE);
	assert(r < 0 || (boot_record_encode(&record, &again) == 0 &&
			 span_equal(buf_span(&again), buf_span(&file))));
	return r;
}
