/* What must hold for any request about volumes, shared by the property test and the fuzzer. */
#pragma once

#include <assert.h>

#include "supervisor/gateway/json/json_load.h"
#include "supervisor/gateway/storage/mounts_json.h"
#include "supervisor/gateway/storage/volume_request.h"

static inline void check_plain_path(const char *path)
{
	struct tree_entry entry = { .type = TREE_REMOVED };
	struct error err;

	assert(path[0] == '/');
	memcpy(entry.path, path + 1, strlen(path));
	assert(!path[1] || tree_entry_check(&entry, &err) == 0 || strstr(err.text, "has over"));
}

/* Takes the input as a query and as a body. Returns how many readers accept it. */
static inline int check_volume_request(struct span input)
{
	struct volume_msg question = { .type = VOLUME_WRITE };
	struct storage_request request = { 0 };
	struct volume_mounts mounts;
	struct problem problem;
	cleanup_json json_t *body = json_load_object(input, "it", &problem);
	int accepted = volume_push_read(input, &request, &problem) == 0;

	if (volume_content_read(input, NULL, &question, &problem) == 0 && ++accepted)
		check_plain_path(question.ask.path);
	accepted += body && volume_create_read(body, DIALECT_V1, &request, &problem) == 0;
	assert(request.size_bytes <= VOLUME_BYTES_MAX && request.size_bytes % MIB == 0);
	if (!body || mounts_read(body, DIALECT_V1, &mounts, &problem) < 0)
		return accepted;
	for (uint32_t i = 0; i < mounts.count; i++) {
		check_plain_path(mounts.at[i].path);
		assert(mounts.at[i].path[1] && mounts.at[i].mode < VOLUME_MODES);
	}
	return accepted + 1;
}
