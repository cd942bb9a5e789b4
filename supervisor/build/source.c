#include "supervisor/build/source.h"

#include <stdio.h>

#include "lib/config/template_file.h"
#include "lib/storage/root_layers.h"
#include "supervisor/build/layers.h"

#define E2B_USER "user"
#define SHORT_DIGEST (int)(sizeof("sha256:") + 11)

/* What a sandbox says of an image. It is also the note under which the image's name is cached. */
struct summary {
	json_t *layers, *env;
	const char *user, *cwd;
	char keys[ROOT_LAYERS_MAX][DIGEST_SIZE]; /* each of a layer and all below it */
	size_t count;
};

static int read_summary(json_t *json, struct summary *s, struct error *err)
{
	int r = 0;

	if (json_unpack(json, "{sosossss}", "layers", &s->layers, "env", &s->env, "user", &s->user,
			"cwd", &s->cwd) < 0 ||
	    !json_is_array(s->layers) || json_array_size(s->layers) > ROOT_LAYERS_MAX)
		return fail(err, -EPROTO, "the description of the image is damaged");
	s->count = json_array_size(s->layers);
	for (size_t i = 0; r == 0 && i < s->count; i++)
		r = layer_key(json_pack("[sss]", "image layer", i > 0 ? s->keys[i - 1] : "",
					json_string_value(json_array_get(s->layers, i)) ?: ""),
			      s->keys[i], err);
	return r;
}

static int adopt_summary(struct build *b, const struct summary *s, struct error *err)
{
	int r = settings_set_user(&b->settings, s->user, err) ?:
			settings_set_cwd(&b->settings, s->cwd, err);

	for (size_t i = 0; r == 0 && i < json_array_size(s->env); i++)
		r = settings_set_pair(&b->settings,
				      json_string_value(json_array_get(s->env, i)) ?: "", err);
	snprintf(b->lineage, sizeof(b->lineage), "%s",
		 s->count > 0 ? s->keys[s->count - 1] : b->root.id);
	return r;
}

static int take_scratch(struct build *b, struct error *err)
{
	return settings_set_cwd(&b->settings, "/", err) ?:
		       layers_add(b, json_pack("{ss}", "do", "nothing"), NULL, err);
}

/* Only the layers above the highest that the cache has. */
static int unpack_layers(struct build *b, const struct summary *s, struct error *err)
{
	size_t known = s->count;
	int r = 0;

	if (s->count == 0)
		return take_scratch(b, err);
	while (known > 0 && (r = broker_find(&b->broker, s->keys[known - 1], &b->root, err)) == 0)
		known--;
	if (r < 0)
		return r;
	if (known > 0)
		journal_say(&b->journal, BUILD_LEVEL_INFO, "%zu of %zu layers are cached", known,
			    s->count);
	if (known < s->count && (r = layers_mount(b, err)) < 0)
		return r;
	for (size_t i = known; i < s->count; i++) {
		cleanup_json json_t *request = json_pack("{sssi}", "do", "unpack", "index", (int)i);

		journal_say(&b->journal, BUILD_LEVEL_INFO, "unpacking layer %zu of %zu, %.*s",
			    i + 1, s->count, SHORT_DIGEST,
			    json_string_value(json_array_get(s->layers, i)) ?: "");
		if ((r = layers_make(b, s->keys[i], request, NULL, err)) < 0)
			return fail(err, r, "layer %zu: %s", i + 1, err->text);
	}
	return 0;
}

static int remember(struct build *b, const char key[DIGEST_SIZE], const json_t *summary,
		    struct error *err)
{
	cleanup_buf struct buf note = BUF_INIT(LAYER_NOTE_MAX);
	struct build_msg m = { .type = BUILD_STORE };

	if (json_put(&note, summary) < 0)
		return fail(err, -EMSGSIZE, "the image's variables take over %llu KiB",
			    SCRIPT_MAX / KIB);
	memcpy(m.key, key, sizeof(m.key));
	memcpy(m.layer, b->root.id, sizeof(m.layer));
	m.note = buf_span(&note);
	return broker_ask(&b->broker, &m, NULL, err);
}

/* Returns 1 if the cache knows the image by that key. */
static int recall(struct build *b, const char key[DIGEST_SIZE], struct error *err)
{
	int r = broker_find(&b->broker, key, &b->root, err);

	if (r <= 0)
		return r;

	struct span note = b->broker.said.note;
	cleanup_json json_t *json = json_loadb((const char *)note.data ?: "", note.len,
					       JSON_ALLOW_NUL, NULL);
	struct summary summary;

	journal_say(&b->journal, BUILD_LEVEL_INFO, "cached");
	r = read_summary(json, &summary, err) ?: adopt_summary(b, &summary, err);
	return r ?: 1;
}

static int fetch(struct build *b, const char key[DIGEST_SIZE], json_t *request,
		 const struct upload *upload, struct error *err)
{
	cleanup_json json_t *json = NULL;
	struct summary summary;
	int r = layers_new_guest(b, err);

	b->guest_has_login = b->recipe.from.username[0];
	r = r ?: guest_send(&b->guest, request, upload, err);
	r = r ?: guest_answer(&b->guest, &json, err);
	r = r ?: read_summary(json, &summary, err);
	r = r ?: unpack_layers(b, &summary, err);
	r = r ?: adopt_summary(b, &summary, err);
	return r ?: remember(b, key, json, err);
}

static int take_image(struct build *b, struct error *err)
{
	const struct recipe_source *from = &b->recipe.from;
	cleanup_json json_t *request =
		json_pack("{ss ss ss sb ss++#}", "do", "pull", "name", from->name, "username",
			  from->username, "plain_http", from->plain_http, "ca", from->ca, "\n",
			  (const char *)b->node_ca.data ?: "", (int)b->node_ca.len);
	char key[DIGEST_SIZE];
	int r = layer_key(json_incref(request), key, err);

	/* Keys are stored, and one that came of the password would let guesses be tested. */
	if (r == 0 && json_object_set_new(request, "password", json_string(from->password)) < 0)
		r = build_no_memory(err);
	if (r == 0 && !from->pull && !b->force)
		r = recall(b, key, err);
	return r == 0 ? fetch(b, key, request, NULL, err) : MIN(r, 0);
}

static int take_archive(struct build *b, struct error *err)
{
	const struct recipe_source *from = &b->recipe.from;
	struct upload upload = { .fd = -1 };
	char key[DIGEST_SIZE];
	int r = broker_open_upload(&b->broker, from->name, &upload, err);

	if (r < 0)
		return r;

	cleanup_json json_t *request = json_pack("{ssss}", "do", "load", "reference",
						 from->reference);

	r = layer_key(json_pack("[Os]", request, upload.id), key, err);
	if (r == 0 && !b->force)
		r = recall(b, key, err);
	if (r == 0)
		r = fetch(b, key, request, &upload, err);
	close_fd(&upload.fd);
	return MIN(r, 0);
}

static int inherit(struct build *b, struct span setup, struct span prepare, struct span rehearse,
		   struct error *err)
{
	const struct sandbox_spec parent = { .setup = setup, prepare, rehearse };

	return scripts_inherit(&parent, &b->settings, &b->inherited, err);
}

static int take_template(struct build *b, struct error *err)
{
	struct build_msg m = { .type = BUILD_FIND_TEMPLATE };
	const struct build_msg *said = &b->broker.said;

	snprintf(m.name, sizeof(m.name), "%s", b->recipe.from.name);

	int r = broker_ask(&b->broker, &m, NULL, err);

	if (r < 0)
		return r;
	b->root = broker_layer(&b->broker);
	snprintf(b->lineage, sizeof(b->lineage), "%s", b->root.id);
	return inherit(b, said->setup, said->prepare, said->rehearse, err);
}

static int take_root_settings(struct build *b, struct error *err)
{
	struct template_file file;
	int r = template_file_parse(span_text(b->recipe.from.settings), &file, err);

	if (r < 0)
		return fail(err, r, "template.yaml: %s", err->text);
	r = inherit(b, buf_span(&file.setup), buf_span(&file.prepare), buf_span(&file.rehearse),
		    err);
	template_file_done(&file);
	return r;
}

static int take_root(struct build *b, struct error *err)
{
	struct build_msg adopt = { .type = BUILD_ADOPT };
	struct upload upload = { .fd = -1 };
	int r = take_root_settings(b, err) ?:
			broker_open_upload(&b->broker, b->recipe.from.name, &upload, err);

	if (r < 0)
		return r;
	close_fd(&upload.fd);
	if (upload.bytes == 0 || upload.bytes % ROOT_UNIT_BYTES)
		return fail(err, -EINVAL, "its size, %llu bytes, is not a multiple of 2 MiB",
			    (unsigned long long)upload.bytes);
	snprintf(adopt.name, sizeof(adopt.name), "%s", b->recipe.from.name);
	r = layer_key(json_pack("[ss]", "root", upload.id), adopt.key, err) ?:
		    broker_find(&b->broker, adopt.key, &b->root, err);
	if (r == 0 && (r = broker_ask(&b->broker, &adopt, NULL, err)) == 0)
		b->root = broker_layer(&b->broker);
	snprintf(b->lineage, sizeof(b->lineage), "%s", b->root.id);
	return MIN(r, 0);
}

static int provision(struct build *b, struct error *err)
{
	journal_say(&b->journal, BUILD_LEVEL_INFO, "adding the account user, sudo, git and curl");
	b->settings.cwd[0] = '\0';
	return settings_set_user(&b->settings, E2B_USER, err) ?:
		       layers_add(b, json_pack("{sssO}", "do", "provision", "env", b->settings.env),
				  NULL, err);
}

int source_take(struct build *b, struct error *err)
{
	static const struct {
		const char *title;
		int (*take)(struct build *b, struct error *err);
		bool named, stock;
	} kinds[SOURCE_KINDS] = {
		[SOURCE_IMAGE] = { "", take_image, true, true },
		[SOURCE_ARCHIVE] = { "an archive", take_archive, false, true },
		[SOURCE_TEMPLATE] = { "the template ", take_template, true, false },
		[SOURCE_ROOT] = { "a root image", take_root, false, false },
		[SOURCE_SCRATCH] = { "scratch", take_scratch, false, false },
	};
	enum source_kind kind = b->recipe.from.kind;

	build_announce(b, 0, "FROM %s%s", kinds[kind].title,
		       kinds[kind].named ? b->recipe.from.name : "");

	int r = kinds[kind].take(b, err);

	if (r == 0 && b->recipe.e2b && kinds[kind].stock)
		r = provision(b, err);
	memcpy(b->known_user, b->settings.user, sizeof(b->known_user));
	return r;
}
