#include "supervisor/core/pool/inspections.h"

#include "lib/log.h"
#include "lib/msg/store.h"

static struct inspection {
	struct template_files files;
	bool wanted;
	uint64_t rests_until_ms;
} inspections[INSPECTIONS_MAX], *current;

static struct templates *all;
static struct job store;

#define for_each_inspection(i) \
	for (struct inspection *i = inspections; i < inspections + INSPECTIONS_MAX; i++)

static bool same_bake(const struct template_files *a, const struct template_files *b)
{
	return a->cached == b->cached && strcmp(a->key, b->key) == 0;
}

void inspections_ask(const struct template_files *files)
{
	struct inspection *unused = NULL;

	for_each_inspection(i)
	{
		if (same_bake(&i->files, files)) {
			i->wanted = true;
			return;
		}
		if (!i->wanted && monotonic_ms() >= i->rests_until_ms)
			unused = i;
	}
	if (unused)
		*unused = (struct inspection){ *files, .wanted = true };
}

static void on_checked(struct job *job, struct buf *output, const struct error *err)
{
	struct store_answer answer;

	(void)job;
	current->wanted = false;
	current->rests_until_ms = monotonic_ms() + INSPECTION_REST_MS;
	if (!output || wire_decode(store_answer_fields, &answer, buf_span(output)) < 0) {
		log_line("check the bake of the key %.12s: %s", current->files.key,
			 output ? "kiln-store gave a bad answer" : err->text);
		return;
	}
	if (answer.found) {
		log_line("a vmm could not read a file, but the bake of the key %.12s is sound",
			 current->files.key);
		return;
	}
	log_line("the bake of the key %.12s is damaged, and is dropped", current->files.key);
	current->rests_until_ms = 0;
	for (struct template *t = all->at; t < all->at + TABLE_MAX; t++) {
		if (t->stage == STAGE_READY && same_bake(&t->files, &current->files)) {
			t->stage = STAGE_UNKNOWN;
			all->changed |= !t->recruit;
		}
	}
}

uint64_t inspections_tend(struct templates *templates, uint64_t now_ms)
{
	uint64_t next_ms = NEVER;

	all = templates;
	for_each_inspection(i)
	{
		if (!i->wanted || job_running(&store))
			continue;
		if (now_ms < i->rests_until_ms) {
			next_ms = MIN(next_ms, i->rests_until_ms);
			continue;
		}

		const char *const argv[] = { STORE_PROGRAM,
					     i->files.cached ? "cache-check" : "check",
					     i->files.key, NULL };
		struct jail jail = store_jail(argv);

		current = i;
		store.output_max = ERROR_SIZE;
		store.done = on_checked;
		job_start(&store, &jail);
	}
	return next_ms;
}
