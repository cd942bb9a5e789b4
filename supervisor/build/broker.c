#include "supervisor/build/broker.h"

#include <poll.h>
#include <stdio.h>

int broker_hear(struct broker *b, enum build_msg_type type, struct channel_fds *fds,
		struct error *err)
{
	int r;

	while ((r = channel_receive(b->fd, build_msg_fields, &b->said, fds)) == -EAGAIN)
		poll(&(struct pollfd){ .fd = b->fd, .events = POLLIN }, 1, -1);
	if (r < 0)
		return fail(err, r, "hear from the broker: %s", strerror(-r));
	if (b->said.type == BUILD_NO)
		return fail(err, -EPERM, "%s", b->said.problem);
	if (b->said.type != type)
		return fail(err, -EPROTO, "the broker spoke out of turn");
	b->free_bytes = b->said.free_bytes;
	return 0;
}

int broker_tell(struct broker *b, const struct build_msg *m, int fd, struct error *err)
{
	int r = channel_send(b->fd, build_msg_fields, m, &(struct channel_fds){ { fd }, fd >= 0 });

	return r < 0 ? fail(err, r, "ask the broker: %s", strerror(-r)) : 0;
}

int broker_ask(struct broker *b, const struct build_msg *m, struct channel_fds *fds,
	       struct error *err)
{
	return broker_tell(b, m, -1, err) ?: broker_hear(b, BUILD_YES, fds, err);
}

struct layer broker_layer(const struct broker *b)
{
	struct layer layer = { .bytes = b->said.bytes };

	memcpy(layer.id, b->said.layer, sizeof(layer.id));
	return layer;
}

int broker_find(struct broker *b, const char key[DIGEST_SIZE], struct layer *layer,
		struct error *err)
{
	struct build_msg m = { .type = BUILD_FIND_LAYER };

	memcpy(m.key, key, sizeof(m.key));

	int r = broker_ask(b, &m, NULL, err);

	if (r < 0 || !b->said.layer[0])
		return r;
	*layer = broker_layer(b);
	return 1;
}

int broker_open_upload(struct broker *b, const char *name, struct upload *upload, struct error *err)
{
	cleanup_fds struct channel_fds fds = { .count = 0 };
	struct build_msg m = { .type = BUILD_OPEN_UPLOAD };

	snprintf(m.name, sizeof(m.name), "%s", name);

	int r = broker_ask(b, &m, &fds, err);

	if (r < 0)
		return r;
	if (fds.count != 1)
		return fail(err, -EPROTO, "the broker sent no upload");
	*upload = (struct upload){ .bytes = b->said.bytes, .fd = take_fd(&fds.fd[0]) };
	memcpy(upload->id, b->said.layer, sizeof(upload->id));
	return 0;
}
