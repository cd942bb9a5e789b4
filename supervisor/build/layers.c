#include "supervisor/build/layers.h"

#include <stdio.h>
#include <sys/socket.h>

#include "lib/sha256.h"
#include "lib/storage/root_layers.h"

/* It rises when the same request would make a layer that differs in a way that matters. */
#define KEY_FORMAT "kiln-layer-1"

static int hash_piece(const char *text, size_t len, void *sha)
{
	sha256_add(sha, text, len);
	return 0;
}

int layer_key(json_t *parts, char key[DIGEST_SIZE], struct error *err)
{
	cleanup_json json_t *all = json_pack("[so]", KEY_FORMAT, parts);
	struct sha256 sha;

	sha256_init(&sha);
	if (!all || json_dump_callback(all, hash_piece, &sha, JSON_COMPACT | JSON_SORT_KEYS) < 0)
		return build_no_memory(err);
	sha256_finish(&sha, key);
	return 0;
}

int layers_new_guest(struct build *b, struct error *err)
{
	b->guest_root[0] = '\0';
	b->guest_has_login = false;
	return guest_start(&b->guest, &b->broker, err);
}

int layers_mount(struct build *b, struct error *err)
{
	if (strcmp(b->guest_root, b->root.id) == 0)
		return 0;

	cleanup_json json_t *request = json_pack("{sssi}", "do", "mount", "device",
						 FIRST_BAY_DEVICE);
	cleanup_json json_t *answer = NULL;
	struct build_msg attach = { .type = BUILD_ATTACH, .bay = 0 };

	memcpy(attach.layer, b->root.id, sizeof(attach.layer));
	memcpy(b->guest_root, b->root.id, sizeof(b->guest_root));

	int r = broker_ask(&b->broker, &attach, NULL, err);

	r = r ?: guest_send(&b->guest, request, NULL, err);
	return r ?: guest_answer(&b->guest, &answer, err);
}

/* False once the other end has gone. Its reason is in the broker's answer. */
static bool send_all(int stream, struct span bytes)
{
	for (ssize_t n; bytes.len > 0; bytes = span_of(bytes.data + n, bytes.len - n))
		if ((n = send(stream, bytes.data, bytes.len, MSG_NOSIGNAL)) <= 0)
			return false;
	return true;
}

/* We write the footer, so a guest cannot change where the layers below its own are. */
static int pass_image(struct guest *g, uint64_t image_bytes, int stream, struct error *err)
{
	static const uint8_t zeros[64 * KIB];
	uint64_t at = 0, footer_at = root_layer_bytes(image_bytes) - ROOT_FOOTER_BYTES;
	uint8_t footer[ROOT_FOOTER_BYTES];

	while (at < footer_at) {
		struct span piece = span_of(zeros, MIN(footer_at - at, sizeof(zeros)));
		int r = at < image_bytes ? guest_read(g, image_bytes - at, &piece, err) : 0;

		if (r < 0 || !send_all(stream, piece))
			return r;
		at += piece.len;
	}
	root_layer_footer(image_bytes, footer);
	send_all(stream, span_of(footer, sizeof(footer)));
	return 0;
}

static int store(struct build *b, const char key[DIGEST_SIZE], uint64_t image_bytes,
		 struct error *err)
{
	struct build_msg m = { .type = BUILD_STORE };
	int ends[2];

	memcpy(m.key, key, sizeof(m.key));
	memcpy(m.layer, b->root.id, sizeof(m.layer));
	if (image_bytes == 0)
		return broker_ask(&b->broker, &m, NULL, err);
	m.bytes = root_layer_bytes(image_bytes);
	if (m.bytes > ROOT_BYTES_MAX - b->root.bytes)
		return fail(err, -EFBIG, "the template's root would be larger than %llu GiB",
			    ROOT_BYTES_MAX / GIB);
	if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
		return fail(err, -errno, "make a stream for the layer: %m");

	int r = broker_tell(&b->broker, &m, ends[1], err);
	bool asked = r == 0;

	close_fd(&ends[1]);
	r = r ?: pass_image(&b->guest, image_bytes, ends[0], err);
	close_fd(&ends[0]);

	int answer = asked ? broker_hear(&b->broker, BUILD_YES, NULL,
					 r < 0 ? &(struct error){ "" } : err) :
			     0;

	return r ?: answer;
}

int layers_make(struct build *b, const char key[DIGEST_SIZE], json_t *request,
		const struct upload *upload, struct error *err)
{
	uint64_t bytes = 0;
	int r = guest_send(&b->guest, request, upload, err) ?: guest_layer(&b->guest, &bytes, err);

	if (r < 0)
		return r;
	if (bytes == 0 && !b->root.id[0])
		return fail(err, -EPROTO, "the build's sandbox has sent no layer");
	if ((r = store(b, key, bytes, err)) < 0)
		return r;
	b->root = broker_layer(&b->broker);
	memcpy(b->guest_root, b->root.id, sizeof(b->guest_root));
	return 0;
}

static int make_step(struct build *b, const char key[DIGEST_SIZE], json_t *request,
		     const struct upload *upload, struct error *err)
{
	bool has_another = b->guest_root[0] && strcmp(b->guest_root, b->root.id) != 0;
	int r = 0;

	/* No tenant's code runs where a registry's password has been. */
	if (b->guest.stream < 0 || b->guest_has_login || has_another)
		r = layers_new_guest(b, err);
	r = r ?: layers_mount(b, err);
	return r ?: layers_make(b, key, request, upload, err);
}

int layers_add(struct build *b, json_t *request, const struct upload *upload, struct error *err)
{
	cleanup_json json_t *owned = request;
	char key[DIGEST_SIZE];

	if (json_object_set(owned, "directories", b->directories) < 0)
		return build_no_memory(err);

	int r = layer_key(json_pack("[sOs]", b->lineage, owned, upload ? upload->id : ""), key,
			  err);

	if (r == 0 && !b->force)
		r = broker_find(&b->broker, key, &b->root, err);
	if (r > 0)
		journal_say(&b->journal, BUILD_LEVEL_INFO, "cached");
	else if (r == 0)
		r = make_step(b, key, owned, upload, err);
	if (r < 0)
		return r;
	json_array_clear(b->directories);
	snprintf(b->lineage, sizeof(b->lineage), "%s", b->root.id);
	return 0;
}
