#include "tests/cli/tunnel_laws.h"

#include <assert.h>

#include "cli/tunnel/forward.h"
#include "cli/tunnel/heads.h"

#define cleanup_message __attribute__((cleanup(message_done)))

const struct rules laws_rules = { { LAWS_KEY }, "sb.example", .previews = true, .local = true };

/* Returns how many bytes the message took, or 0 if it is bad or short. */
static size_t read_whole(struct message *m, llhttp_type_t type, struct span bytes, size_t step)
{
	cleanup_buf struct buf in = BUF_INIT(bytes.len);
	struct error err;
	size_t fed = 0;

	message_init(m, type);
	while (fed < bytes.len && !m->complete) {
		size_t len = MIN(step, bytes.len - fed);

		buf_put(&in, bytes.data + fed, len);
		fed += len;
		if (message_parse(m, &in, &err) < 0)
			return 0;
		assert(in.len == 0 || m->complete);
	}
	return m->complete ? fed - in.len : 0;
}

static bool has(const struct message *m, const char *name, const char *value)
{
	return message_count(m, name) == (value != NULL) &&
	       (!value || strcmp(message_header(m, name), value) == 0);
}

/* As the node will understand it. */
static void check_authority(const struct message *asked, const struct message *sent)
{
	const char *key = message_header(asked, "X-API-Key"), *target = message_line(sent);
	const char *host = message_header(asked, "Host") ?: "";
	const char *id = message_header(sent, "E2b-Sandbox-Id");
	bool holder = key && strcasecmp(key, LAWS_KEY) == 0;
	bool signed_url = strncmp(target, "/files", 6) == 0 && strcspn(target, "?") == 6;
	bool health = strncmp(target, "/health", 7) == 0 && strcspn(target, "?") == 7;
	bool rpc = strncmp(target, "/process.Process/", 17) == 0 ||
		   strncmp(target, "/filesystem.Filesystem/", 23) == 0;
	const char *dash = host + strspn(host, "0123456789");
	const char *dot = strchrnul(dash, '.');

	assert(message_count(sent, "Kiln-Caller") == !holder);
	assert(message_count(sent, "E2b-Sandbox-Id") == message_count(sent, "E2b-Sandbox-Port"));
	assert(message_count(sent, "E2b-Sandbox-Id") <= 1 && (!id || id[0]));
	assert(!key || !looks_like_key(key) || has(sent, "Kiln-Caller", key));
	assert(holder || (key && looks_like_key(key)) || id || signed_url ||
	       (strncmp(target, "/volumecontent/", 15) == 0 &&
		message_header(asked, "Authorization")) ||
	       (strncmp(target, "/template-uploads/", 18) == 0 && strstr(target, "?token=")) ||
	       ((health || rpc) && message_header(asked, "X-Access-Token")));
	assert(id || strncmp(target, "/v1/node", strlen("/v1/node")) != 0);
	assert(!strcasestr(message_header(sent, "X-API-Key") ?: "", LAWS_KEY));
	if (has(sent, "Kiln-Caller", "preview") ||
	    (dash > host && *dash == '-' && strcasecmp(dot, ".sb.example") == 0))
		assert(id && (size_t)(dot - dash - 1) == strlen(id) &&
		       strncasecmp(dash + 1, id, strlen(id)) == 0);
}

bool laws_of_request(struct span bytes, size_t step)
{
	cleanup_message struct message asked, again = {}, sent = {};
	cleanup_buf struct buf out = BUF_INIT(2 * MIB);
	size_t used = read_whole(&asked, HTTP_REQUEST, bytes, step);
	struct refusal refusal;
	struct verdict verdict;

	assert(used == read_whole(&again, HTTP_REQUEST, bytes, bytes.len));
	if (used == 0)
		return false;
	assert(span_equal(buf_span(&asked.headers), buf_span(&again.headers)));
	if (judge(&asked, &laws_rules, &verdict, &refusal) < 0) {
		assert(heads_put_own(&out, &refusal, verdict.wording, true, true) == 0);
		assert(read_whole(&sent, HTTP_RESPONSE, buf_span(&out), out.len) == out.len);
		return false;
	}
	assert(heads_put_request(&out, &asked, &verdict, &laws_rules, "::1") == 0);
	if (verdict.to == TO_HEALTH) {
		assert(span_equal(buf_span(&out),
				  span_text("GET /v1/node HTTP/1.1\r\nHost: sb.example\r\n\r\n")));
		return true;
	}
	assert(heads_put_body(&out, asked.framing, buf_span(&asked.body), true) == 0);

	/* It is one request, or one that the node refuses whole, such as for a method of RTSP. */
	used = read_whole(&sent, HTTP_REQUEST, buf_span(&out), out.len);
	if (used == 0 && llhttp_get_errno(&sent.parser) != HPE_OK)
		return false;
	assert(used == out.len && strcmp(message_line(&asked), message_line(&sent)) == 0);
	assert(span_equal(buf_span(&asked.body), buf_span(&sent.body)));
	check_authority(&asked, &sent);
	return true;
}

bool laws_of_reply(struct span bytes, size_t step)
{
	cleanup_message struct message got, sent = {};
	cleanup_buf struct buf out = BUF_INIT(2 * MIB);

	if (read_whole(&got, HTTP_RESPONSE, bytes, step) == 0)
		return false;
	assert(heads_put_reply(&out, &got, got.framing, true) == 0);
	assert(heads_put_body(&out, got.framing, buf_span(&got.body), true) == 0);
	assert(read_whole(&sent, HTTP_RESPONSE, buf_span(&out), out.len) == out.len);
	assert(sent.status == got.status && span_equal(buf_span(&got.body), buf_span(&sent.body)));
	return true;
}

int laws_of_settings(struct span bytes)
{
	cleanup_free char *text = strndup((const char *)bytes.data, bytes.len);
	struct listener listener, again;
	struct forward forward;
	struct api_key key;
	struct error err;
	bool is_key = api_key_parse(bytes, &key, &err) == 0;
	bool is_address = listener_parse(&listener, text) == 0;
	bool is_pair = forward_parse(&forward, text) == 0;

	assert(!is_key || (strcasestr(text, key.text) && api_key_matches(&key, key.text)));
	assert(!is_address || (listener_parse(&again, listener_text(&listener).text) == 0 &&
			       again.port == listener.port &&
			       listener_is_local(&again) == listener_is_local(&listener)));
	assert(!is_pair || forward.port > 0);
	return is_key + is_address + is_pair;
}
