/* Templates and builds as each API shows them. JSON is a new reference, or NULL for lack of memory. */
#pragma once

#include "lib/msg/template_msg.h"
#include "lib/text/json_bytes.h"

json_t *version_json(const struct template_version *version);
json_t *build_json(const struct build_status *build);

/* What E2B calls a template: all the versions of one name. Its id is that name. */
struct template_family {
	struct template_version
		main; /* the default version, or else the newest; without its tags */
	bool has_default;
	uint32_t count;
	uint64_t first_ms, last_ms;
};

/* A family starts as zeros. */
void family_add(struct template_family *family, const struct template_version *version);

/* For a list, and for info. */
json_t *e2b_family_json(const struct template_family *family);
json_t *e2b_family_detail_json(const struct template_family *family);
json_t *e2b_alias_json(const struct template_version *version);
/* What E2B calls a build that is ready. */
json_t *e2b_version_json(const struct template_version *version);
const char *e2b_version_status(const struct template_version *version);
json_t *e2b_tag_json(const struct template_version *version, const char *tag);
json_t *e2b_new_build_json(const struct build_status *build);
/* Without its log. */
json_t *e2b_build_json(const struct build_status *build);
