/*
 * The framing of an archive, whose format is in docs/storage.md: a head, then frames that each end with
 * the checksum of all before them. Every failure here is FAIL_BAD_ARCHIVE.
 */
#pragma once

#include "supervisor/depot/depot.h"
#include "supervisor/depot/stream.h"

#define ARCHIVE_MAGIC "kilnarch"
#define ARCHIVE_VERSION 1
/* Part of the format. */
#define FRAME_BYTES_MAX (256 * KIB)

enum frame_type {
	FRAME_MANIFEST = 'M',
	FRAME_FILE = 'F', /* the name of the file that the next data are of */
	FRAME_DATA = 'D',
	FRAME_END = 'E',
};

struct archive_frame {
	uint8_t type;
	uint64_t at; /* of data in their file; else 0 */
	struct span bytes;
};

struct archive {
	struct stream stream;
	uint32_t sum;
	uint64_t moved_bytes;
};

int archive_write_head(struct archive *a, struct error *err);
int archive_write(struct archive *a, struct archive_frame frame, struct error *err);

int archive_read_head(struct archive *a, struct error *err);
/* The frame's bytes are put in room. */
int archive_read(struct archive *a, struct archive_frame *frame, uint8_t room[FRAME_BYTES_MAX],
		 struct error *err);
/* Waits for the stream to end, with nothing more in it. */
int archive_read_end(struct archive *a, struct error *err);
