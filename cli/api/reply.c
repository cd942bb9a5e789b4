#include "cli/api/reply.h"

#include <stdio.h>

#include "lib/msg/agent_msg.h"
#include "lib/msg/approval_msg.h"

#define HEAD_MAX (64 * KIB)
#define DOCUMENT_MAX (33 * MIB)
/* A collected file comes on one line, and JSON spells a control character with six bytes. */
#define EVENT_MAX (6 * COLLECT_BYTES_MAX + MIB)

static const char *advice_for(const char *code)
{
	static const char *const advice[][2] = {
		{ "sandbox_paused", "; `kiln resume ID` goes on with it" },
		{ "checkpoint_not_found", "; `kiln checkpoint ls` lists them" },
		{ "volume_not_found", "; `kiln volume ls` lists them" },
		{ "other_cpu",
		  "; `kiln resume --from-disk ID` boots a paused sandbox from its files" },
		{ "damaged", "; try `kiln resume --from-disk ID`, or `kiln import` a backup" },
		{ "disk_full", "; `kiln df` shows what could be removed" },
		{ "over_quota", "; `kiln df` shows what could be removed" },
	};

	for (size_t i = 0; i < ARRAY_LEN(advice); i++)
		if (strcmp(code, advice[i][0]) == 0)
			return advice[i][1];
	return "";
}

int reply_refusal(const json_t *problem, struct error *err)
{
	const char *code = json_text(problem, "code");

	return fail(err, -EREMOTEIO, "%s (%s)%s", json_text(problem, "message"), code,
		    advice_for(code));
}

static bool streams(const struct reply *reply)
{
	return (reply->on_event || reply->on_bytes) && reply->parser.status_code == HTTP_STATUS_OK;
}

static json_t *take_pending(struct reply *reply)
{
	json_t *value = json_loadb((const char *)reply->pending.data, reply->pending.len,
				   JSON_ALLOW_NUL, NULL);

	buf_drop(&reply->pending, reply->pending.len);
	return value;
}

static int end_line(struct reply *reply)
{
	if (reply->pending.len == 0)
		return 0;

	cleanup_json json_t *event = take_pending(reply);

	if (!json_is_object(event))
		return fail(reply->err, -EBADMSG, "the node sent a line that is not a JSON object");
	return reply->on_event(reply->context, event, reply->err);
}

static int end_document(struct reply *reply)
{
	int status = reply->parser.status_code;
	bool succeeded = status == HTTP_STATUS_OK || status == HTTP_STATUS_CREATED ||
			 status == HTTP_STATUS_ACCEPTED;

	reply->document_bytes = reply->pending.len;
	reply->document = status == HTTP_STATUS_NO_CONTENT ? json_object() : take_pending(reply);
	if ((succeeded || status == HTTP_STATUS_NO_CONTENT) && json_is_object(reply->document) &&
	    !reply->on_event && !reply->on_bytes)
		return 0;
	if (json_text(reply->document, "message")[0])
		return reply_refusal(reply->document, reply->err);
	return fail(reply->err, -EBADMSG,
		    "the server answered HTTP %d, and not as a kiln node does; "
		    "check KILN_URL",
		    status);
}

/* Such a reply has only the one header. */
static int on_header_value(llhttp_t *parser, const char *at, size_t len)
{
	struct reply *reply = parser->data;
	size_t used = strlen(reply->notice);

	if (parser->status_code == HTTP_STATUS_PROCESSING)
		snprintf(reply->notice + used, sizeof(reply->notice) - used, "%.*s", (int)len, at);
	return 0;
}

static void end_interim(struct reply *reply)
{
	char *left = strstr(reply->notice, HELD_LEFT);

	if (left) {
		*left = '\0';
		if (approval_id_is_sound(reply->notice)) {
			memcpy(reply->approval, reply->notice, sizeof(reply->approval));
			reply->held_ms = MIN(strtoull(left + strlen(HELD_LEFT), NULL, 10),
					     APPROVAL_TIMEOUT_MAX_MS);
		}
	}
	reply->notice[0] = '\0';
	/* While a body is held back with its request, the node sends one of these each second. */
	if (reply->approval[0])
		reply->head_bytes = 0;
}

static int on_headers_complete(llhttp_t *parser)
{
	struct reply *reply = parser->data;

	reply->in_body = parser->status_code >= HTTP_STATUS_OK;
	reply->pending.max = streams(reply) ? EVENT_MAX : DOCUMENT_MAX;
	/* A file whose end is the connection's could not be told from one that was cut short. */
	if (streams(reply) && reply->on_bytes && !(parser->flags & (F_CHUNKED | F_CONTENT_LENGTH)))
		reply->failure = fail(reply->err, -EBADMSG, "the node sent a file with no length");
	return reply->failure ? -1 : 0;
}

static int on_body(llhttp_t *parser, const char *at, size_t left)
{
	struct reply *reply = parser->data;

	if (streams(reply) && reply->on_bytes) {
		reply->failure = reply->on_bytes(reply->context, span_of(at, left), reply->err);
		left = 0;
	}
	while (left > 0 && reply->failure == 0) {
		const char *end = streams(reply) ? memchr(at, '\n', left) : NULL;
		size_t len = end ? (size_t)(end - at) : left;

		if (buf_put(&reply->pending, at, len) < 0)
			reply->failure = fail(reply->err, -EMSGSIZE,
					      "the node sent a JSON object of over %llu MiB",
					      reply->pending.max / MIB);
		else if (end)
			reply->failure = end_line(reply);
		at += len + (end != NULL);
		left -= len + (end != NULL);
	}
	return reply->failure ? -1 : 0;
}

static int on_message_complete(llhttp_t *parser)
{
	struct reply *reply = parser->data;

	if (!reply->in_body) {
		end_interim(reply);
		return 0;
	}
	reply->failure = streams(reply) ? end_line(reply) : end_document(reply);
	reply->complete = true;
	reply->keeps_connection = llhttp_should_keep_alive(parser);
	return HPE_PAUSED;
}

void reply_init(struct reply *reply, reply_event_fn *on_event, void *context)
{
	static const llhttp_settings_t settings = {
		.on_header_value = on_header_value,
		.on_headers_complete = on_headers_complete,
		.on_body = on_body,
		.on_message_complete = on_message_complete,
	};

	*reply = (struct reply){ .on_event = on_event, .context = context };
	llhttp_init(&reply->parser, HTTP_RESPONSE, &settings);
	reply->parser.data = reply;
}

void reply_done(struct reply *reply)
{
	buf_done(&reply->pending);
	json_decref(reply->document);
	reply->document = NULL;
}

int reply_feed(struct reply *reply, struct span bytes, struct error *err)
{
	if (reply->complete)
		return 0;
	reply->err = err;

	llhttp_errno_t code = bytes.len > 0 ? llhttp_execute(&reply->parser,
							     (const char *)bytes.data, bytes.len) :
					      llhttp_finish(&reply->parser);

	if (reply->failure || reply->complete)
		return reply->failure;
	if (bytes.len == 0)
		return fail(err, -ECONNRESET,
			    "the node closed the connection before its reply was complete");
	if (code != HPE_OK)
		return fail(err, -EBADMSG, "the server's reply is not HTTP: %s",
			    llhttp_get_error_reason(&reply->parser));
	reply->head_bytes += reply->in_body ? 0 : bytes.len;
	if (reply->head_bytes > HEAD_MAX)
		return fail(err, -EMSGSIZE, "the server sent over %llu KiB of headers",
			    HEAD_MAX / KIB);
	return 0;
}
