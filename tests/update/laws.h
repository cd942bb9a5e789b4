/* What holds for any bytes that are offered as an update. */
#pragma once

#include "lib/update/update_signature.h"

#define law(condition)            \
	do {                      \
		if (!(condition)) \
			abort();  \
	} while (0)

static inline void check_update(struct span bytes)
{
	struct span parts[UPDATE_PARTS];
	static struct pki_info signer;
	struct update_head head;
	struct error err;

	if (update_head_parse(bytes, &head, &err) < 0) {
		law(strncmp(err.text, "it", 2) == 0);
		return;
	}

	const struct update_manifest *m = &head.manifest;
	size_t len = head.len;

	law(len == head.text.len + head.signature.len + 2 &&
	    len <= MIN(bytes.len, UPDATE_HEAD_MAX));
	law(version_is_sound(m->release.version) &&
	    strlen(m->release.build) == RELEASE_BUILD_SIZE - 1);
	law(m->part_count == 2 || m->part_count == UPDATE_PARTS);
	for (uint32_t i = 0; i < m->part_count; i++)
		len += m->parts[i].bytes;
	law(len <= UPDATE_BYTES_MAX);
	law((update_split(&head, bytes, parts, &err) == 0) == (len == bytes.len));
	law(update_check_files(&head, bytes, &err) < 0 || len == bytes.len);
	law(update_signer(&head, &signer, &err) < 0 || head.signature.len > 0);
}
