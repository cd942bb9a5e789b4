#include "guest/agent/confine/drill.h"

#include "guest/agent/confine/fence.h"
#include "guest/agent/confine/pinning.h"
#include "guest/agent/confine/privileges.h"

#define PATHS "/bin\0/etc\0/tmp\0/usr"

void drill_terms(const struct context *defaults)
{
	static struct terms terms = { .pinned = true, .layer_count = 1 };
	static char program[PATH_MAX];
	cleanup_buf struct buf bytes = BUF_INIT(TERMS_BYTES_MAX);
	cleanup_buf struct buf variables = BUF_INIT(CONTEXT_ENV_MAX);
	cleanup_fence struct fence fence = { 0 };
	struct context c = CONTEXT_INIT;
	struct charter *charter = NULL;
	struct error err;

	terms.layers[0].paths[MAY_READ] = span_of(PATHS, sizeof(PATHS));
	if (wire_encode(terms_fields, &terms, &bytes) == 0 &&
	    charter_new(buf_span(&bytes), defaults, &charter, &err) == 0 &&
	    context_set(&c, &(struct agent_msg){ .type = AGENT_CONTEXT }, defaults, &err) == 0) {
		c.charter = charter;
		context_environment(&c, NULL, &variables);
		pinning_check_guest(charter, &err);
		pinning_find(&c, "true", program, &err);
		fence_init(&fence, &c, &err);
	}
	/* A bake rehearses too, so its clones have the filter ready. */
	privileges_prepare(&err);
	context_done(&c);
	free(charter);
}
