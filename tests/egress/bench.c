#include "tests/egress/bench.h"

#include <ctype.h>
#include <llhttp.h>
#include <stdio.h>
#include <strings.h>

#include "lib/tls/pki.h"
#include "supervisor/egress/head.h"

#define ROOMY BUF_INIT(256 * MIB)

static void on_denied(struct passage *passage, const struct error *why)
{
	struct bench *b = container_of(passage, struct bench, passage);

	b->denials++;
	b->why = *why;
}

static int on_consent(struct passage *passage, const char *method, const char *path,
		      struct span secrets, struct error *why)
{
	struct bench *b = container_of(passage, struct bench, passage);

	(void)method;
	(void)path;
	snprintf(b->secret, sizeof(b->secret), "%s", secrets.len ? (const char *)secrets.data : "");
	return fail(why, b->consent, "the node says no");
}

static struct span rules_of(struct buf *list, const char *rules)
{
	cleanup_free char *copy = strdup(rules);
	struct error err;

	buf_done(list);
	*list = BUF_INIT(RULES_BYTES_MAX);
	for (char *rest = copy, *rule; (rule = strsep(&rest, "|"));)
		if (rules_add(list, rule, &err) < 0)
			fail_msg("%s: %s", rule, err.text);
	return buf_span(list);
}

void bench_allow(struct bench *b, const char *rules)
{
	b->order.policy.allow = rules_of(&b->rules, rules);
}

struct bench *bench_new(const char *rules, const char *name, uint16_t port)
{
	const struct party party = { .wire = { .in = ROOMY, .out = ROOMY },
				     .plain = { .in = ROOMY, .out = ROOMY } };
	struct bench *b = calloc(1, sizeof(*b));

	assert_non_null(b);
	b->passage = (struct passage){ .order = &b->order,
				       .target.port = port,
				       .guest = SIDE_INIT,
				       .server = SIDE_INIT,
				       .denied = on_denied,
				       .consent = on_consent };
	snprintf(b->passage.target.name, HOST_NAME_SIZE, "%s", name);
	assert_int_equal(ip_parse("198.51.100.7", &b->passage.target.address), 0);
	b->order.policy.ceiling = span_of("*", 2);
	bench_allow(b, rules);
	b->guest = b->server = party;
	b->guest_got = b->server_got = ROOMY;
	b->piece = SIDE_BACKLOG_BYTES;
	b->filter = filter_new(&b->passage);
	assert_non_null(b->filter);
	return b;
}

static void party_done(struct party *party)
{
	veil_free(party->veil);
	side_done(&party->wire);
	side_done(&party->plain);
}

void bench_free(struct bench **bench)
{
	struct bench *b = *bench;

	filter_free(b->filter);
	side_done(&b->passage.guest);
	side_done(&b->passage.server);
	party_done(&b->guest);
	party_done(&b->server);
	buf_done(&b->rules);
	buf_done(&b->guest_got);
	buf_done(&b->server_got);
	for (size_t i = 0; i < ARRAY_LEN(b->hosts); i++)
		buf_done(&b->hosts[i]);
	free(b);
}

struct credential *bench_credential(struct bench *b, enum credential_kind kind, const char *hosts,
				    const char *header)
{
	uint32_t i = b->order.credential_count++;
	struct credential *c = &b->order.credentials[i];

	*c = (struct credential){ .kind = kind,
				  .name = "TOKEN",
				  .placeholder = BENCH_PLACEHOLDER,
				  .hosts = rules_of(&b->hosts[i], hosts),
				  .value = span_text(BENCH_SECRET) };
	snprintf(c->header, sizeof(c->header), "%s", header);
	return c;
}

void bench_tls(struct bench *b, const char *certified)
{
	static struct pki_pair ca;
	const char *name = b->passage.target.name;
	const struct pki_request request = { .use = PKI_AUTHORITY,
					     .subject = "CN=bench",
					     .not_before = time(NULL) - 3600,
					     .not_after = time(NULL) + 3600 };
	struct error err;

	if (!ca.cert[0])
		assert_int_equal(pki_issue(&request, NULL, &ca, &err), 0);
	b->order.ca = b->order.issuer_cert = span_text(ca.cert);
	b->order.issuer_key = span_text(ca.key);
	if (veil_for_server(b->order.ca, true, name[0] ? name : "198.51.100.7", &b->guest.veil,
			    &err) < 0 ||
	    veil_for_guest(&b->order, certified, &b->server.veil, &err) < 0)
		fail_msg("%s", err.text);
	bench_run(b);
}

static struct side *side_of(struct party *party)
{
	return party->veil ? &party->plain : &party->wire;
}

static bool carry(struct buf *from, struct buf *to, size_t most)
{
	size_t len = MIN(from->len, most);

	assert_int_equal(buf_put(to, from->data, len), 0);
	buf_drop(from, len);
	return len > 0;
}

static bool exchange(struct bench *b, struct party *party, struct side *side)
{
	struct error err;
	bool moved = party->veil &&
		     veil_advance(party->veil, &party->wire, &party->plain, &err) > 0;
	bool ends = party->wire.out_ended && party->wire.out.len == 0;

	if (party->wire.in_ended)
		assert_int_equal(side->out.len, 0);
	if (side->in.len < SIDE_BACKLOG_BYTES)
		moved |= carry(&party->wire.out, &side->in, b->piece ?: 1 + random_below(40));
	moved |= ends && !side->in_ended;
	side->in_ended = ends;
	if (party->stalled)
		return moved;
	moved |= carry(&side->out, &party->wire.in, SIZE_MAX);
	moved |= side->out_ended && !party->wire.in_ended;
	party->wire.in_ended = side->out_ended;
	return moved;
}

void bench_run(struct bench *b)
{
	for (int rests = 0; rests < 2;) {
		bool moved = exchange(b, &b->guest, &b->passage.guest);

		moved |= exchange(b, &b->server, &b->passage.server);
		rests = moved ? 0 : rests + 1;
		if (b->result == 0)
			b->result = filter_advance(b->filter);
		assert_true(b->result <= 0 && b->result != -EMSGSIZE);
	}
	filter_trim(b->filter);
}

void bench_send(struct bench *b, struct party *from, struct span bytes)
{
	assert_int_equal(buf_put(&side_of(from)->out, bytes.data, bytes.len), 0);
	bench_run(b);
}

void bench_say(struct bench *b, struct party *from, const char *text)
{
	bench_send(b, from, span_text(text));
}

void bench_end(struct bench *b, struct party *from)
{
	side_of(from)->out_ended = true;
	bench_run(b);
}

struct span bench_take(struct bench *b, struct party *to)
{
	struct buf *got = to == &b->guest ? &b->guest_got : &b->server_got;

	buf_drop(got, got->len);
	while (carry(&side_of(to)->in, got, SIZE_MAX))
		bench_run(b);
	assert_int_equal(buf_put(got, "", 1), 0);
	return span_of(got->data, got->len - 1);
}

const char *bench_heard(struct bench *b, struct party *to)
{
	return (const char *)bench_take(b, to).data;
}

bool bench_ended(struct party *to)
{
	return side_of(to)->in_ended;
}

static void put_number(struct buf *out, size_t size, size_t number)
{
	while (size-- > 0)
		assert_int_equal(buf_put(out, &(uint8_t){ number >> 8 * size }, 1), 0);
}

static void put_zeros(struct buf *out, size_t count)
{
	while (count-- > 0)
		put_number(out, 1, 0);
}

void bench_hello(struct buf *out, const char *const *names, size_t padding, size_t record_bytes)
{
	cleanup_buf struct buf extensions = ROOMY, hello = ROOMY;

	put_number(&extensions, 2, 21);
	put_number(&extensions, 2, padding);
	put_zeros(&extensions, padding);
	for (; *names; names++) {
		size_t len = strlen(*names);

		put_number(&extensions, 2, 0);
		put_number(&extensions, 2, len + 5);
		put_number(&extensions, 2, len + 3);
		put_number(&extensions, 3, len);
		buf_put(&extensions, *names, len);
	}
	put_number(&hello, 1, 1);
	put_number(&hello, 3, 43 + extensions.len);
	put_number(&hello, 2, 0x0303);
	put_zeros(&hello, 33);
	put_number(&hello, 6, 0x000213010100);
	put_number(&hello, 2, extensions.len);
	carry(&extensions, &hello, SIZE_MAX);
	while (hello.len > 0) {
		put_number(out, 3, 0x160301);
		put_number(out, 2, MIN(hello.len, record_bytes));
		carry(&hello, out, record_bytes);
	}
}

/* A careless server, which takes whatever llhttp can be made to. */
struct careless {
	llhttp_t parser;
	struct buf text;
	bool is_host;
	size_t hosts;
};

static int on_text(llhttp_t *parser, const char *at, size_t len)
{
	return buf_put(&((struct careless *)parser)->text, at, len);
}

static const char *text_of_part(struct careless *c)
{
	const char *text = buf_put(&c->text, "", 1) == 0 ? (const char *)c->text.data : "";

	buf_drop(&c->text, c->text.len);
	return text;
}

static int on_target_end(llhttp_t *parser)
{
	const char *target = text_of_part((struct careless *)parser);
	const char *path = target[0] == '/' ? target : strchr(strstr(target, "//") + 2, '/');

	assert_true(strncmp(path, "/ok", 3) == 0 && strchr("/?", path[3]));
	return 0;
}

static int on_name_end(llhttp_t *parser)
{
	struct careless *c = (struct careless *)parser;

	c->is_host = strcasecmp(text_of_part(c), "Host") == 0;
	return 0;
}

static int on_value_end(llhttp_t *parser)
{
	struct careless *c = (struct careless *)parser;
	const char *value = text_of_part(c);

	if (c->is_host)
		assert_true(strncasecmp(value, "a.test", 6) == 0 && strchr(".:", value[6]));
	c->hosts += c->is_host;
	return 0;
}

static int on_request_head(llhttp_t *parser)
{
	struct careless *c = (struct careless *)parser;

	assert_int_equal(c->hosts, 1);
	c->hosts = 0;
	parser->upgrade = 0;
	return 0;
}

static void check_requests(struct span bytes)
{
	static const llhttp_settings_t settings = { .on_url = on_text,
						    .on_header_field = on_text,
						    .on_header_value = on_text,
						    .on_url_complete = on_target_end,
						    .on_header_field_complete = on_name_end,
						    .on_header_value_complete = on_value_end,
						    .on_headers_complete = on_request_head };
	struct careless c = { .text = ROOMY };

	llhttp_init(&c.parser, HTTP_REQUEST, &settings);
	llhttp_set_lenient_headers(&c.parser, 1);
	llhttp_set_lenient_keep_alive(&c.parser, 1);
	llhttp_set_lenient_chunked_length(&c.parser, 1);
	llhttp_set_lenient_optional_cr_before_lf(&c.parser, 1);
	llhttp_set_lenient_optional_lf_after_cr(&c.parser, 1);
	for (size_t i = 0; i < bytes.len; i++)
		assert_int_equal(
			llhttp_execute(&c.parser,
				       isascii(bytes.data[i]) ? (const char *)bytes.data + i : "x",
				       1),
			HPE_OK);
	buf_done(&c.text);
}

void bench_check_any(struct span from_guest, struct span from_server, size_t piece)
{
	cleanup_bench struct bench *whole = bench_new("a.test/ok", "a.test", 80);
	cleanup_bench struct bench *split = bench_new("a.test/ok", "a.test", 80);

	split->piece = piece;
	bench_send(whole, &whole->guest, from_guest);
	bench_send(split, &split->guest, from_guest);
	assert_true(span_equal(buf_span(&whole->server.wire.in), buf_span(&split->server.wire.in)));
	assert_true(span_equal(buf_span(&whole->guest.wire.in), buf_span(&split->guest.wire.in)));
	assert_int_equal(whole->result, split->result);

	bench_send(split, &split->server, from_server);
	bench_end(split, &split->server);
	bench_end(split, &split->guest);
	if (split->result == 0)
		assert_true(bench_ended(&split->guest) && bench_ended(&split->server));
	/* After an upgrade the guest may send what it likes. */
	if (from_server.len == 0 || !memmem(from_server.data, from_server.len, "101", 3))
		check_requests(bench_take(split, &split->server));
}
