#include "supervisor/sts/webhook.h"

#include <mbedtls/base64.h>
#include <mbedtls/md.h>
#include <poll.h>

#include "lib/clock.h"
#include "lib/log.h"
#include "lib/msg/approval_msg.h"
#include "lib/text/json_bytes.h"
#include "lib/text/json_time.h"
#include "lib/version.h"
#include "supervisor/sts/call.h"

#define HELD_MARK "\"outcome\":\"held\""
#define REQUEST_MAX (2 * AUDIT_RECORD_MAX)
#define SIGNATURE_SIZE 48
#define ANSWER_MS 15000
/* A server that answers, and will not take one announcement, must not hold up the others for long. */
#define REFUSALS_MAX 4

static const char *text_in(const json_t *record, const char *name)
{
	return json_string_value(json_object_get(record, name)) ?: "";
}

/* Times in this form sort as text. */
static bool has_expired(const json_t *news, uint64_t now_ms)
{
	cleanup_json json_t *now = json_time(now_ms);

	return now && strcmp(text_in(news, "expires"), json_string_value(now)) <= 0;
}

json_t *webhook_news(struct span record, uint64_t now_ms)
{
	if (record.len == 0 || !memmem(record.data, record.len, HELD_MARK, strlen(HELD_MARK)))
		return NULL;

	cleanup_json json_t *news = json_loadb((const char *)record.data, record.len,
					       JSON_ALLOW_NUL, NULL);

	if (strcmp(text_in(news, "outcome"), "held") != 0 ||
	    !approval_id_is_sound(text_in(news, "approval")) || has_expired(news, now_ms))
		return NULL;
	return json_incref(news);
}

static int sign(struct span key, const char *id, const char *seconds, const char *body,
		char signature[SIGNATURE_SIZE])
{
	cleanup_free char *text = NULL;
	int len = asprintf(&text, "%s.%s.%s", id, seconds, body);
	uint8_t mac[32];
	size_t written;

	if (len < 0) {
		text = NULL;
		return -ENOMEM;
	}
	if (mbedtls_md_hmac(mbedtls_md_info_from_type(MBEDTLS_MD_SHA256), key.data, key.len,
			    (const uint8_t *)text, len, mac) != 0)
		return -ENOMEM;
	mbedtls_base64_encode((uint8_t *)signature, SIGNATURE_SIZE, &written, mac, sizeof(mac));
	return 0;
}

int webhook_put_request(struct buf *out, const struct herald_order *order, json_t *news,
			uint64_t now_ms)
{
	cleanup_json json_t *event = json_pack("{ss ss ss sO}", "type", "approval.held",
					       "timestamp", text_in(news, "time"), "node",
					       order->node, "data", news);
	cleanup_free char *body = json_dumps(event, JSON_COMPACT | JSON_ENSURE_ASCII);
	char seconds[24], signature[SIGNATURE_SIZE], head[HERALD_PATH_SIZE + KIB];
	const char *id = text_in(news, "approval");

	snprintf(seconds, sizeof(seconds), "%llu", (unsigned long long)now_ms / 1000);
	if (!body || sign(order->key, id, seconds, body, signature) < 0)
		return -ENOMEM;

	size_t len = snprintf(head, sizeof(head),
			      "POST %s HTTP/1.1\r\nHost: %s\r\nUser-Agent: kiln/" KILN_VERSION
			      "\r\n"
			      "Content-Type: application/json\r\nContent-Length: %zu\r\n"
			      "Webhook-Id: %s\r\nWebhook-Timestamp: %s\r\n"
			      "Webhook-Signature: v1,%s\r\nConnection: close\r\n\r\n",
			      order->path, order->server.authority, strlen(body), id, seconds,
			      signature);

	return buf_put(out, head, len) ?: buf_put_string(out, body);
}

/* Returns the status, or a negative errno if there was no answer. */
static int post(struct round *r, json_t *news, struct error *err)
{
	cleanup_buf struct buf request = BUF_INIT(REQUEST_MAX);
	cleanup_answer struct answer answer;
	int result;

	answer_init(&answer, CALL_ANSWER_MAX);
	if ((result = webhook_put_request(&request, &r->order, news, realtime_ms())) < 0)
		return fail(err, result, "make the request: %s", strerror(-result));
	result = call(&r->order.server, r->tls, (const char *)request.data,
		      monotonic_ms() + ANSWER_MS, &answer, err);
	/* Its body does not matter, so one that is too long is an answer all the same. */
	if (result < 0 && answer.parser.status_code == 0)
		return result;
	return fail(err, answer.parser.status_code, "it answered HTTP %d",
		    answer.parser.status_code);
}

static bool may_pass(int status)
{
	return status >= HTTP_STATUS_INTERNAL_SERVER_ERROR ||
	       status == HTTP_STATUS_REQUEST_TIMEOUT || status == HTTP_STATUS_TOO_MANY_REQUESTS;
}

void webhook_tell(struct round *r, json_t *news)
{
	struct error err;

	for (int refusals = 0;; round_fail(r, &err)) {
		int status = post(r, news, &err);

		if (status / 100 == 2) {
			round_succeed(r);
			return;
		}
		if (status > 0 ? !may_pass(status) || ++refusals == REFUSALS_MAX :
				 has_expired(news, realtime_ms()))
			break;
	}
	r->failures = 0;
	log_line("%s: %s; the approval %s is not announced", r->order.server.authority, err.text,
		 text_in(news, "approval"));
}

_Noreturn void webhook_announce(struct round *r)
{
	for (;;) {
		struct span record;
		struct error err;
		int result = round_next(r, &record, &err);
		cleanup_json json_t *news = result > 0 ? webhook_news(record, realtime_ms()) : NULL;

		if (result < 0) {
			round_fail(r, &err);
			round_rewind(r);
		} else if (news) {
			webhook_tell(r, news);
		} else if (result == 0) {
			poll(NULL, 0, HERALD_LOOK_MS);
		}
		round_note_sent(r);
	}
}
