#include "supervisor/build/build.h"

#include <stdarg.h>
#include <stdio.h>

#include "lib/linux/sealed.h"
#include "supervisor/build/source.h"
#include "supervisor/build/steps.h"

int build_no_memory(struct error *err)
{
	return fail(err, -ENOMEM, "the build is out of memory");
}

void build_announce(struct build *b, uint32_t step, const char *format, ...)
{
	char text[TITLE_SIZE + 1];
	va_list args;

	va_start(args, format);
	int len = vsnprintf(text, sizeof(text), format, args);
	va_end(args);

	size_t kept = MIN(strcspn(text, "\r\n"), TITLE_SIZE - sizeof("..."));

	snprintf(b->title, sizeof(b->title), "%.*s%s", (int)utf8_whole(span_of(text, kept)), text,
		 kept < (size_t)len ? "..." : "");
	journal_begin_step(&b->journal, step);
	b->guest.denied[0] = '\0';
	if (step > 0 && step <= b->recipe.step_count)
		journal_say(&b->journal, BUILD_LEVEL_INFO, "[%u/%u] %s", step, b->recipe.step_count,
			    b->title);
	else
		journal_say(&b->journal, BUILD_LEVEL_INFO, "%s", b->title);
}

static int begin(struct build *b, int recipe, struct error *err)
{
	cleanup_buf struct buf text = BUF_INIT(RECIPE_BYTES_MAX);
	int r = broker_hear(&b->broker, BUILD_BEGIN, NULL, err);

	if (r < 0)
		return r;
	b->directories = json_array();
	if (settings_init(&b->settings) < 0 || !b->directories ||
	    buf_put(&b->node_ca, b->broker.said.note.data, b->broker.said.note.len) < 0)
		return build_no_memory(err);
	if ((r = sealed_read(recipe, &text)) < 0)
		return fail(err, r, "read the recipe: %s", strerror(-r));
	r = recipe_parse(buf_span(&text), &b->recipe, err);
	b->force = b->recipe.force;
	b->settings.knows_home = b->recipe.e2b;
	return r;
}

static int finish(struct build *b, struct error *err)
{
	cleanup_scripts struct scripts made = SCRIPTS_INIT;
	struct build_msg m = { .type = BUILD_FINISH, .step_count = b->recipe.step_count };

	/* The bake may need its memory. */
	guest_stop(&b->guest);
	journal_begin_step(&b->journal, b->recipe.step_count + 1);
	b->title[0] = b->guest.denied[0] = '\0';

	int r = scripts_make(&b->recipe, &b->settings, &b->inherited, &made, err);

	if (r < 0)
		return r;
	journal_say(&b->journal, BUILD_LEVEL_INFO, "booting the template, and taking its snapshot");
	memcpy(m.layer, b->root.id, sizeof(m.layer));
	m.setup = buf_span(&made.setup);
	m.prepare = buf_span(&made.prepare);
	m.rehearse = buf_span(&made.rehearse);
	return broker_ask(&b->broker, &m, NULL, err);
}

static void report_failure(struct build *b, const struct error *why)
{
	struct build_msg m = { BUILD_FAIL, .step = b->journal.step,
			       .step_count = b->recipe.step_count };
	bool in_step = m.step > 0 && m.step <= m.step_count;
	char line[32] = "", denied[sizeof(b->guest.denied) + 64] = "", text[BUILD_LINE_MAX];

	journal_flush(&b->journal);
	if (in_step && b->recipe.steps[m.step - 1].line)
		snprintf(line, sizeof(line), "line %u: ", b->recipe.steps[m.step - 1].line);
	if (b->guest.denied[0])
		snprintf(denied, sizeof(denied), "; the node's egress.build refused it %s",
			 b->guest.denied);
	snprintf(text, sizeof(text), "%s%s%s%s%s%s%s", line, b->title, b->title[0] ? ": " : "",
		 why->text, denied, b->journal.last[0] ? "; its last output: " : "",
		 b->journal.last);
	build_line_clean(m.problem, sizeof(m.problem), span_text(text));
	journal_say(&b->journal, BUILD_LEVEL_ERROR, "%s", m.problem);
	broker_tell(&b->broker, &m, -1, &(struct error){ "" });
}

int build_run(int broker, int recipe, int log)
{
	struct build b = {
		.broker.fd = broker,
		.journal.fd = log,
		.node_ca = BUF_INIT(LAYER_NOTE_MAX),
		.inherited = SCRIPTS_INIT,
	};
	struct error err;

	guest_init(&b.guest, &b.journal);

	int r = begin(&b, recipe, &err);

	r = r ?: source_take(&b, &err);
	r = r ?: steps_take(&b, &err);
	r = r ?: finish(&b, &err);
	guest_stop(&b.guest);
	if (r < 0)
		report_failure(&b, &err);
	json_decref(b.directories);
	scripts_done(&b.inherited);
	settings_done(&b.settings);
	buf_done(&b.node_ca);
	recipe_done(&b.recipe);
	return r;
}
