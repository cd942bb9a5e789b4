#include "tests/gateway/stored_play.h"

#include <stdio.h>

void client_ask(struct client *c, const char *line, const char *body)
{
	char head[512];

	snprintf(head, sizeof(head), "%s HTTP/1.1\r\nContent-Length: %zu\r\n\r\n", line,
		 strlen(body));
	client_send(c, head);
	client_send(c, quoted(body));
}

const struct broker_msg *broker_expect_storage(enum storage_action action)
{
	const struct broker_msg *m = broker_expect(BROKER_ASK_STORAGE);

	assert_int_equal(m->storage.action, action);
	return m;
}

void broker_refuse(uint64_t id, enum refusal_reason reason)
{
	broker_send(&(struct broker_msg){ BROKER_REFUSAL, id, .refusal = { reason, 0, "no" } });
}

const struct broker_msg *stored_answer(uint64_t id, wire_fn *fields, const void *record, bool more)
{
	static struct buf page = { .max = SANDBOX_PAGE_BYTES };
	static struct broker_msg m;

	page.len = 0;
	if (record)
		assert_int_equal(wire_encode(fields, record, &page), 0);
	m = (struct broker_msg){ BROKER_STORED, id, .page = { buf_span(&page), more } };
	return &m;
}
