/*
 * Reading and verifying the audit log. The broker lends one file after another, and each is read a
 * little at a time, between the other clients' turns.
 */
#include <inttypes.h>
#include <stdio.h>

#include "lib/audit/chain.h"
#include "lib/audit/msg.h"
#include "lib/audit/scan.h"
#include "lib/clock.h"
#include "supervisor/gateway/call/call.h"
#include "supervisor/gateway/conn/query.h"
#include "supervisor/gateway/limits.h"
#include "supervisor/gateway/policy/audit_filter.h"

#define TENANT_READS_MAX 16
#define TURN_BYTES (64 * KIB)
#define TURN_LINE_BYTES 64 /* that each line counts for, besides its own */
#define PAGE_DEFAULT 1000
#define PAGE_MAX 10000
#define PAGE_BYTES (768 * KIB)
#define WAIT_MAX_MS 50000
#define POLL_MS 200
#define ANCHOR_SIZE 100

enum purpose {
	READS,
	VERIFIES
};

struct reading {
	struct call call;
	struct list node;
	struct audit_question question;
	struct buf asked;
	struct audit_answer answer;
	int file;
	struct audit_scan scan;
	struct audit_chain chain;
	/* For a page. */
	struct audit_filter filter;
	struct buf page;
	uint64_t room, seq, dropped, wait_until_ms, search_until_ms;
	bool has_seen;
};

static struct list readings = { &readings, &readings };

static void ask(struct reading *r, uint64_t after_inode)
{
	close_fd(&r->file);
	r->question.after_seq = r->seq;
	r->question.after_inode = after_inode;
	r->asked.len = 0;
	if (wire_encode(audit_question_fields, &r->question, &r->asked) < 0)
		call_no_memory(&r->call);
	r->call.ask.type = BROKER_ASK_AUDIT;
	r->call.ask.body = buf_span(&r->asked);
	call_ask(&r->call);
}

static void put(struct reading *r, struct span text)
{
	if (buf_put(&r->page, text.data, text.len) < 0)
		call_no_memory(&r->call);
	r->call.kind_bytes = r->page.capacity;
}

/* The records go out as the log has them, since their hashes are of those bytes. */
static void send_page(struct reading *r, bool more)
{
	char rest[128];

	snprintf(rest, sizeof(rest),
		 "],\"next\":%" PRIu64 ",\"more\":%s,\"dropped\":%" PRIu64 "}\n", r->seq,
		 more ? "true" : "false", r->dropped);
	put(r, span_text(rest));
	call_send(&r->call, &(struct http_reply){ .status = 200, .type = HTTP_JSON },
		  buf_span(&r->page), true);
}

static bool has_records(const struct reading *r)
{
	return r->page.data[r->page.len - 1] != '[';
}

static void take_line(struct reading *r, struct span text)
{
	struct audit_line line;

	if (!audit_line_parse(text, &line) || line.seq <= r->seq)
		return;
	if (!r->has_seen)
		r->dropped = line.seq - r->seq - 1;
	r->has_seen = true;
	r->seq = line.seq;
	if (!audit_filter_passes(&r->filter, text))
		return;
	if (has_records(r))
		put(r, span_text(","));
	put(r, text);
	if (--r->room == 0 || r->page.len >= PAGE_BYTES)
		send_page(r, r->seq < r->answer.last_seq);
}

static void reach_end(struct reading *r)
{
	struct audit_anchor newest = { .seq = r->answer.last_seq };

	close_fd(&r->file);
	if (r->question.verifies) {
		memcpy(newest.hash, r->answer.last_hash, sizeof(newest.hash));
		audit_chain_end(&r->chain, &newest);
		call_reply(&r->call, 200, audit_chain_json(&r->chain));
		return;
	}
	r->seq = r->answer.last_seq;
	if (has_records(r) || monotonic_ms() >= r->wait_until_ms)
		send_page(r, false);
	else
		call_set_timer(&r->call, POLL_MS);
}

static void refuse_unread(struct reading *r, int code)
{
	call_refuse(&r->call, PROBLEM_AUDIT_UNAVAILABLE, "the audit log cannot be read: %s",
		    strerror(-code));
}

static void take_turn(struct reading *r)
{
	struct span text;
	int result = 1;

	for (size_t bytes = 0; bytes < TURN_BYTES; bytes += text.len + TURN_LINE_BYTES) {
		if (r->call.ended || (result = audit_scan_next(&r->scan, &text)) <= 0)
			break;
		if (r->question.verifies && r->scan.unreadable)
			audit_chain_add_unreadable(&r->chain);
		else if (r->question.verifies)
			audit_chain_add(&r->chain, text);
		else
			take_line(r, text);
	}
	if (result < 0)
		refuse_unread(r, result);
	else if (result == 0 && r->answer.is_newest)
		reach_end(r);
	else if (result == 0)
		ask(r, r->answer.inode);
	else if (!r->call.ended && r->has_seen && monotonic_ms() >= r->search_until_ms)
		send_page(r, true);
	else
		call_set_timer(&r->call, 0);
}

static void on_timer(struct call *c)
{
	struct reading *r = (struct reading *)c;

	if (r->file >= 0) {
		take_turn(r);
	} else {
		r->search_until_ms = monotonic_ms() + limits.search_ms;
		ask(r, 0);
	}
}

/* Only once the broker has let it in, so that nobody else can use up a tenant's auditors' places. */
static bool take_place(struct reading *r)
{
	size_t count = 0;

	if (!list_empty(&r->node))
		return true;
	list_for_each(struct reading, other, &readings)
		count += strcmp(other->call.visit.peer->tenant, r->call.visit.peer->tenant) == 0;
	if (count < TENANT_READS_MAX)
		list_append(&readings, &r->node);
	else
		call_refuse(&r->call, PROBLEM_TOO_OFTEN,
			    "a tenant may have %d readings of the audit log in progress",
			    TENANT_READS_MAX);
	return !r->call.ended;
}

static void on_granted(struct call *c, const struct broker_msg *m, struct channel_fds *fds)
{
	struct reading *r = (struct reading *)c;
	int result = wire_decode(audit_answer_fields, &r->answer, m->body);

	if (!take_place(r))
		return;
	if (result == 0 && fds->count == 0) {
		reach_end(r);
		return;
	}
	if (result == 0) {
		memcpy(r->filter.tenant, r->answer.tenant, sizeof(r->filter.tenant));
		r->file = take_fd(&fds->fd[0]);
		audit_scan_start(&r->scan, r->file, r->answer.bytes);
		if (r->seq > 0 && !r->question.after_inode)
			result = audit_scan_seek(&r->scan, r->seq);
	}
	if (result < 0)
		refuse_unread(r, result);
	else
		take_turn(r);
}

static int read_page_query(struct reading *r, struct span query, struct problem *problem)
{
	static const char *const names[] = {
		"after", "limit", "wait_ms", "tenant", AUDIT_FILTER_NAMES, NULL
	};
	uint64_t wait_ms = 0;

	r->room = PAGE_DEFAULT;
	if (query_check(query, names, problem) < 0 ||
	    query_number(query, "after", 0, AUDIT_SEQ_MAX, &r->seq, problem) < 0 ||
	    query_number(query, "limit", 0, PAGE_MAX, &r->room, problem) < 0 ||
	    query_number(query, "wait_ms", 0, WAIT_MAX_MS, &wait_ms, problem) < 0 ||
	    audit_filter_parse(&r->filter, query, problem) < 0)
		return -EINVAL;
	if (r->room == 0) {
		r->seq = AUDIT_SEQ_MAX;
		wait_ms = 0;
	}
	memcpy(r->question.tenant, r->filter.tenant, sizeof(r->question.tenant));
	r->wait_until_ms = monotonic_ms() + wait_ms;
	r->search_until_ms = monotonic_ms() + limits.search_ms;
	put(r, span_text("{\"records\":["));
	return 0;
}

static int read_verify_query(struct reading *r, struct span query, struct problem *problem)
{
	static const char *const names[] = { "expect", NULL };
	char anchor[ANCHOR_SIZE];
	int given = query_check(query, names, problem) ?:
			    query_text(query, "expect", anchor, sizeof(anchor), problem);

	if (given > 0 && !audit_anchor_parse(anchor, &r->chain.anchor))
		return problem_invalid(problem, "expect must be a record's SEQ:HASH");
	return MIN(given, 0);
}

static void begin(struct call *c, json_t *body)
{
	struct reading *r = (struct reading *)c;
	struct span query = c->visit.request->query;
	struct problem problem;

	(void)body;
	list_init(&r->node);
	r->file = -1;
	r->asked = BUF_INIT(AUDIT_MSG_MAX);
	r->page = BUF_INIT(MIB);
	r->question.caller = c->visit.pass.caller;
	r->question.verifies = c->visit.variant == VERIFIES;
	if ((r->question.verifies ? read_verify_query : read_page_query)(r, query, &problem) < 0)
		call_fail(c, &problem);
	else
		ask(r, 0);
}

static void on_done(struct call *c)
{
	struct reading *r = (struct reading *)c;

	if (!r->node.next)
		return;
	list_remove(&r->node);
	close_fd(&r->file);
	audit_scan_done(&r->scan);
	buf_done(&r->asked);
	buf_done(&r->page);
}

static void route_audit(const struct visit *v)
{
	static const struct call_kind kind = {
		.size = sizeof(struct reading),
		.begin = begin,
		.granted = on_granted,
		.timer = on_timer,
		.done = on_done,
	};

	call_start(v, &kind);
}

const struct route audit_routes[] = {
	{ "GET", "/v1/audit", route_audit, .variant = READS },
	{ "GET", "/v1/audit/verify", route_audit, .variant = VERIFIES },
	{ 0 },
};
