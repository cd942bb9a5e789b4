/*
 * An update file: its manifest, an empty line, its signature, an empty line, and the files that the
 * manifest lists. docs/updates.md has the format. Nothing here does I/O or trusts the bytes.
 */
#pragma once

#include "lib/msg/plan.h"
#include "lib/update/system_status.h"

/* The manifest and the signature together. */
#define UPDATE_HEAD_MAX (32 * KIB)
/* The files together. They fit in a slot. */
#define UPDATE_FILES_BYTES_MAX (60 * MIB)
#define UPDATE_BYTES_MAX (UPDATE_HEAD_MAX + UPDATE_FILES_BYTES_MAX)

/* The last two are GRUB's signatures, for Secure Boot. An update has both or neither. */
enum update_part {
	PART_KERNEL,
	PART_INITRAMFS,
	PART_KERNEL_SIG,
	PART_INITRAMFS_SIG,
	UPDATE_PARTS
};

extern const char *const update_part_names[UPDATE_PARTS];

struct update_manifest {
	struct release release;
	uint32_t part_count;
	struct {
		uint32_t bytes;
		char digest[DIGEST_SIZE];
	} parts[UPDATE_PARTS];
};

/* The spans borrow the file's bytes. */
struct update_head {
	struct update_manifest manifest;
	struct span text;      /* of the manifest, which is what is signed */
	struct span signature; /* PEM; empty if there is none */
	size_t len;	       /* the files start here */
};

/* Each returns 0, or -EINVAL with a message that starts with "it" or "its". */

int update_manifest_parse(struct span text, struct update_manifest *manifest, struct error *err);
/* start is the file's first UPDATE_HEAD_MAX bytes or more, or all of a shorter one. */
int update_head_parse(struct span start, struct update_head *head, struct error *err);
/* Finds the files in the whole update. Their digests are not checked. */
int update_split(const struct update_head *head, struct span whole, struct span parts[UPDATE_PARTS],
		 struct error *err);

/* One to four numbers, with dots between them. */
bool version_is_sound(const char *version);
/* As strcmp(), by their numbers. One that is left out counts as 0. */
int version_compare(const char *a, const char *b);

static inline bool release_opens(const struct release *release, uint32_t format)
{
	return release->oldest_format <= format && format <= release->newest_format;
}
