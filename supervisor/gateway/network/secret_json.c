#include "supervisor/gateway/network/secret_json.h"

#include <ctype.h>

#include "lib/text/json_strings.h"
#include "lib/text/json_time.h"
#include "supervisor/gateway/sandbox/life_json.h"

json_t *secret_json(const struct secret *s)
{
	if (s->damaged)
		return json_pack("{s:s,s:b}", "name", s->name, "damaged", true);
	return json_pack("{s:s,s:s,s:I,s:o,s:s?,s:s?,s:o,s:o,s:o,s:o,s:b,s:b}", "name", s->name,
			 "id", s->id, "version", (json_int_t)s->version, "hosts",
			 json_from_strings(s->hosts), "header", s->header[0] ? s->header : NULL,
			 "aws_role", s->role[0] ? s->role : NULL, "created_at",
			 json_time(s->created_ms), "updated_at", json_time(s->updated_ms),
			 "expires_at", s->expires_ms ? json_time(s->expires_ms) : json_null(),
			 "metadata", metadata_json(s->metadata), "managed", s->managed, "damaged",
			 false);
}

json_t *e2b_secret_json(const struct secret *s, bool with_placeholder)
{
	char name[SECRET_NAME_SIZE],
		placeholder[sizeof(REFERENCE_START REFERENCE_RANDOM "}") + SECRET_NAME_SIZE];

	for (size_t i = 0; i <= strlen(s->name); i++)
		name[i] = (char)tolower((unsigned char)s->name[i]);
	snprintf(placeholder, sizeof(placeholder), REFERENCE_START "%s%s}",
		 s->token[0] ? REFERENCE_RANDOM : "", s->token[0] ? s->token : name);
	/* A damaged one has lost its id, and its name is as good wherever an id is taken. */
	return json_pack("{s:s,s:s,s:I,s:o,s:o,s:o,s:b,s:s*}", "secretID",
			 s->damaged ? name : s->id, "name", name, "currentVersion",
			 (json_int_t)s->version, "metadata", metadata_json(s->metadata),
			 "createdAt", json_time(s->created_ms), "updatedAt",
			 json_time(s->updated_ms), "randomizedPlaceholder", s->token[0] != '\0',
			 "placeholder", with_placeholder ? placeholder : NULL);
}
