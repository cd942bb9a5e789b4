#include "supervisor/egress/reply.h"

#include "lib/util.h"

static int on_head(llhttp_t *parser)
{
	int status = parser->status_code;

	parser->upgrade = 0;
	/* To llhttp, 1 means that there is no body. */
	return container_of(parser, struct reply, parser)->answers_head ||
	       status < HTTP_STATUS_OK || status == HTTP_STATUS_NO_CONTENT ||
	       status == HTTP_STATUS_NOT_MODIFIED;
}

static int on_end(llhttp_t *parser)
{
	if (parser->status_code < HTTP_STATUS_CONTINUE)
		return -1;
	container_of(parser, struct reply, parser)->status = parser->status_code;
	return HPE_PAUSED;
}

static const llhttp_settings_t settings = {
	.on_headers_complete = on_head,
	.on_message_complete = on_end,
};

void reply_init(struct reply *r)
{
	r->status = 0;
	llhttp_init(&r->parser, HTTP_RESPONSE, &settings);
}

int reply_follow(struct reply *r, struct span bytes, bool answers_head)
{
	r->answers_head = answers_head;

	llhttp_errno_t code = llhttp_execute(&r->parser, (const char *)bytes.data, bytes.len);

	if (code == HPE_PAUSED)
		return (int)((const uint8_t *)llhttp_get_error_pos(&r->parser) - bytes.data);
	return code == HPE_OK ? (int)bytes.len : -EBADMSG;
}
