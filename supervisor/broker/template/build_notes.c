#include "supervisor/broker/template/build_notes.h"

#include "lib/log.h"
#include "supervisor/broker/state_file.h"

#define LOST "the node or its broker restarted during the build; start it again"

static const struct state_format format = { "build", ".build", "kilnbild", 1,
					    sizeof(struct build) + KIB };

static void note_fields(struct wire *w, void *message)
{
	struct build *build = message;

	peer_fields(w, &build->peer);
	WIRE_TEXT(w, build->owner);
	build_status_fields(w, &build->status);
}

void build_note_write(const struct broker *b, const struct build *build)
{
	struct error err;

	if (state_file_write(b->state_dir, &format, build->status.id, note_fields, build, &err) < 0)
		log_line("%s", err.text);
}

void build_note_remove(const struct broker *b, const struct build *build)
{
	struct error unused;

	state_file_unlink(b->state_dir, &format, build->status.id, &unused);
}

static int load(void *broker, const char *name, struct span record, const char *damage)
{
	cleanup_free struct build *build = calloc(1, sizeof(*build));
	struct broker *b = broker;
	struct refusal unsound;
	struct error unused;

	if (!build || state_file_is_in_doubt(&format, name))
		return 0;
	state_file_unlink(b->state_dir, &format, name, &unused);
	if (damage || wire_decode(note_fields, build, record) < 0 ||
	    strcmp(build->status.id, name) != 0 || !tags_are_sound(build->status.tags, &unsound))
		return 0;
	tags_add_all(&build->tags, build->status.tags);
	build->status.tags = tags_span(&build->tags);
	list_append(&b->builds.list, &build->node);
	build_fail(b, build, LOST, 0);
	build = NULL;
	return 0;
}

void build_notes_load(struct broker *b)
{
	struct error err;

	if (state_files_each(b->state_dir, &format, load, b, &err) < 0)
		log_line("%s", err.text);
}
