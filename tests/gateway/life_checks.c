#include "tests/gateway/life_checks.h"

#include <assert.h>
#include <ctype.h>

#include "lib/msg/broker_msg.h"
#include "lib/msg/channel.h"
#include "lib/text/json_time.h"
#include "lib/text/time_text.h"
#include "supervisor/gateway/json/field.h"
#include "supervisor/gateway/json/json_load.h"
#include "supervisor/gateway/sandbox/life_json.h"

#define YEAR_10000_MS 253402300800000ULL

static void check_sendable(const struct broker_msg *m, struct span metadata)
{
	cleanup_buf struct buf bytes = BUF_INIT(CHANNEL_MESSAGE_MAX);
	struct cursor rest = cursor_of(metadata);
	const char *name, *value, *before = NULL;
	int r = wire_encode(broker_msg_fields, m, &bytes);

	assert(r == 0);
	for (; metadata_next(&rest, &name, &value); before = name)
		assert(!before || strcmp(before, name) < 0);
}

static void check_refusal(const struct problem *problem)
{
	int status = problem_status(problem);

	assert(problem->message[0] && (status == 400 || status == 501));
}

void check_create(enum create_api api, struct span text)
{
	struct create_request request;
	struct problem problem;
	cleanup_json json_t *body = json_load_object(text, "it", &problem);
	struct sandbox_use use;

	if (!body)
		return;
	for (enum life_api form = LIFE_V1_TIMEOUT; form <= LIFE_E2B_REFRESH; form++) {
		if (life_request_read(form, body, &use, &problem) < 0)
			check_refusal(&problem);
		else
			assert(use.life_ms <= SANDBOX_LIFE_MAX_MS);
	}
	if (create_request_read(&request, api, body, "key", &problem) < 0) {
		check_refusal(&problem);
	} else {
		const struct sandbox_order *order = &request.order;
		cleanup_json json_t *shown =
			sandbox_json(&(struct sandbox_record){ .metadata = order->metadata });
		json_t *given = field_of(body, "metadata");

		check_sendable(&(struct broker_msg){ BROKER_ASK_CREATE, .order = *order },
			       order->metadata);
		assert(!given || json_equal(given, json_object_get(shown, "metadata")));
		assert(order->life_ms > 0 && request.env.len <= CREATE_ENV_MAX);
		for (const char *c = order->host_mask; *c; c++)
			assert(isgraph((uint8_t)*c));
	}
	create_request_done(&request);
}

void check_list_query(enum list_api api, struct span query)
{
	cleanup_buf struct buf metadata = BUF_INIT(SANDBOX_METADATA_MAX);
	struct broker_msg m = { .type = BROKER_ASK_LIST };
	char again[sizeof("after=") + PLACE_TEXT_SIZE] = "after=";
	struct sandbox_filter filter;
	struct problem problem;

	if (list_query_read(api, query, &m.filter, &metadata, &problem) < 0) {
		check_refusal(&problem);
		return;
	}
	check_sendable(&m, m.filter.metadata);
	if (!m.filter.after.id[0])
		return;
	place_text(&m.filter.after, again + strlen(again));

	int r = list_query_read(LIST_V1, span_text(again), &filter, &metadata, &problem);

	assert(r == 0 && filter.after.started_ms == m.filter.after.started_ms);
	assert(strcmp(filter.after.id, m.filter.after.id) == 0);
}

void check_time(struct span text)
{
	cleanup_free char *copy = strndup((const char *)text.data, text.len);
	uint64_t first_ms, second_ms;

	if (time_read(copy, &first_ms) < 0 || first_ms >= YEAR_10000_MS)
		return;

	cleanup_json json_t *written = json_time(first_ms);
	int r = time_read(json_string_value(written), &second_ms);

	assert(r == 0 && second_ms == first_ms);
}
