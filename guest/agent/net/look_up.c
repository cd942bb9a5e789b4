#include "guest/agent/net/look_up.h"

#include "guest/agent/net/call.h"
#include "guest/agent/net/stand_in.h"
#include "guest/agent/refusals.h"
#include "lib/clock.h"

/* A program asks for A and AAAA within this time, and that is one refusal. */
#define PAIR_MS 2000
#define PAIRS_MAX 32

/* One call to egress, for all who ask the same meanwhile. A and AAAA are the same to it. */
struct inquiry {
	struct list node;
	struct list askers;
	struct call call;
	char name[HOST_NAME_SIZE];
	uint16_t type;
};

static struct list inquiries = { &inquiries, &inquiries };

#define NO_DATA span_text("")

static bool is_address_type(uint16_t type)
{
	return type == ns_t_a || type == ns_t_aaaa;
}

/* Whether this is the second half of a pair. If not, it is remembered as a first half. */
static bool completes_pair(const struct dns_question *q)
{
	static struct half {
		char name[HOST_NAME_SIZE];
		uint16_t type;
		uint64_t until_ms;
	} halves[PAIRS_MAX];
	static size_t next;
	uint64_t now_ms = monotonic_ms();

	if (!is_address_type(q->type))
		return false;
	for (struct half *h = halves; h < halves + PAIRS_MAX; h++) {
		if (h->until_ms > now_ms && h->type != q->type && strcmp(h->name, q->name) == 0) {
			h->until_ms = 0;
			return true;
		}
	}

	struct half *h = &halves[next++ % PAIRS_MAX];

	*h = (struct half){ .type = q->type, .until_ms = now_ms + PAIR_MS };
	memcpy(h->name, q->name, sizeof(h->name));
	return false;
}

/* NXDOMAIN is the one answer after which no resolver tries again. */
static int put_denied(struct buf *out, const struct dns_question *q, const char *reason)
{
	refusals_note(&(struct denial){ q->name[0] ? q->name : ".", reason, 0, !completes_pair(q),
					false });
	return dns_put_reply(out, q, ns_r_nxdomain, NO_DATA);
}

static int put_failed(struct buf *out, const struct dns_question *q, const char *reason)
{
	refusals_note(&(struct denial){ q->name, reason, 0, !completes_pair(q), true });
	return dns_put_reply(out, q, ns_r_servfail, NO_DATA);
}

static int put_found(struct buf *out, const struct asker *a, struct span reply)
{
	const struct dns_question *q = &a->question;
	struct ip address;

	if (!is_address_type(q->type))
		return dns_put_relayed(out, q, reply, a->reply_max);
	if (q->type == ns_t_aaaa)
		return dns_put_reply(out, q, ns_r_noerror, NO_DATA);
	if (stand_in_for(q->name, &address) < 0)
		return put_failed(out, q, "the sandbox is out of memory");
	return dns_put_reply(out, q, ns_r_noerror, span_of(address.bytes, ip_size(&address)));
}

static int put_answer(struct buf *out, const struct asker *a, const struct relay_msg *m)
{
	switch (m->type) {
	case RELAY_FOUND:
		return put_found(out, a, m->data);
	case RELAY_NO_NAME:
		return dns_put_reply(out, &a->question, ns_r_nxdomain, NO_DATA);
	case RELAY_DENIED:
		return put_denied(out, &a->question, m->why);
	case RELAY_FAILED:
		return put_failed(out, &a->question, m->why);
	default:
		return put_failed(out, &a->question,
				  "the node's egress process gave an answer out of turn");
	}
}

static void on_answer(struct call *call, const struct relay_msg *m)
{
	struct inquiry *inquiry = container_of(call, struct inquiry, call);

	list_remove(&inquiry->node);
	list_for_each(struct asker, a, &inquiry->askers) {
		cleanup_buf struct buf reply = BUF_INIT(DNS_MESSAGE_MAX);

		list_remove(&a->node);
		if (put_answer(&reply, a, m) < 0)
			reply.len = 0;
		a->replied(a, buf_span(&reply));
	}
	call_end(call);
	free(inquiry);
}

static struct inquiry *inquiry_for(const struct dns_question *q)
{
	struct relay_msg question = { .type = RELAY_LOOK_UP };
	uint16_t type = is_address_type(q->type) ? ns_t_a : q->type;

	list_for_each(struct inquiry, known, &inquiries)
		if (known->type == type && strcmp(known->name, q->name) == 0)
			return known;

	struct inquiry *inquiry = malloc(sizeof(*inquiry));

	memcpy(question.look_up.name, q->name, sizeof(q->name));
	question.look_up.record_type = type;
	if (!inquiry || call_start(&inquiry->call, &question, on_answer) < 0) {
		free(inquiry);
		return NULL;
	}
	memcpy(inquiry->name, q->name, sizeof(q->name));
	inquiry->type = type;
	list_init(&inquiry->askers);
	list_append(&inquiries, &inquiry->node);
	return inquiry;
}

static int put_reverse(struct buf *out, const struct dns_question *q, const struct ip *address)
{
	const char *name = stand_in_name(address);

	if (name && q->type == ns_t_ptr)
		return dns_put_name(out, q, name);
	return dns_put_reply(out, q, name ? ns_r_noerror : ns_r_nxdomain, NO_DATA);
}

/* As /etc/hosts has them, for programs that do not read it. */
static int put_own(struct buf *out, const struct dns_question *q, bool localhost)
{
	const uint8_t v4[] = { 127, 0, !localhost, 1 };
	struct span data = NO_DATA;

	if (q->type == ns_t_a)
		data = span_of(v4, sizeof(v4));
	else if (q->type == ns_t_aaaa && localhost)
		data = span_of(&in6addr_loopback, sizeof(in6addr_loopback));
	return dns_put_reply(out, q, ns_r_noerror, data);
}

static bool is_host_name(const char *name)
{
	char own[HOST_NAME_MAX + 1];

	return gethostname(own, sizeof(own)) == 0 && strcasecmp(name, own) == 0;
}

/* Returns 1 if the asker now waits for egress. */
static int put_or_ask(struct buf *out, struct asker *a)
{
	struct dns_question *q = &a->question;
	bool localhost = dns_is_within(q->name, "localhost");
	struct error why;
	struct ip address;

	if (dns_is_reverse(q->name, &address))
		return put_reverse(out, q, &address);
	if (localhost || is_host_name(q->name))
		return put_own(out, q, localhost);
	if (host_name_parse(span_text(q->name), q->name, &why) < 0)
		return put_denied(out, q, why.text);

	struct inquiry *inquiry = inquiry_for(q);

	if (!inquiry)
		return put_failed(out, q, "the sandbox is out of memory");
	list_append(&inquiry->askers, &a->node);
	return 1;
}

void look_up(struct asker *a, struct span query)
{
	cleanup_buf struct buf reply = BUF_INIT(DNS_MESSAGE_MAX);
	int r = dns_parse(query, &a->question);

	list_init(&a->node);
	if (r == ns_r_noerror)
		r = put_or_ask(&reply, a);
	else if (r > 0)
		r = dns_put_reply(&reply, &a->question, r, NO_DATA);
	if (r <= 0)
		a->replied(a, r < 0 ? NO_DATA : buf_span(&reply));
}
