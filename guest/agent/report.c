#include "guest/agent/report.h"

#include "guest/agent/journal.h"
#include "guest/agent/usage.h"

static bool begun;

bool report_has_begun(void)
{
	return begun;
}

int report_begin(struct error *err)
{
	if (begun)
		return 0;
	begun = true;
	journal_open();
	journal_say(LOG_EVENT, 0, "the sandbox started");
	return usage_start(SAMPLE_GAP_MS, err);
}

/* It lasts as long as the sandbox, which must still come to rest. */
static int follow(struct errand *e, struct error *err)
{
	usage_release();

	int r = journal_follow(e->fd);

	usage_hold();
	return r < 0 ? fail(err, r, "follow the log: %s", strerror(-r)) : 0;
}

int report_serve(struct errand *e, struct span request, struct error *err)
{
	struct report_msg m;
	int r = wire_decode(report_msg_fields, &m, request);

	if (r == 0 && m.type == REPORT_FOLLOW_LOG)
		return follow(e, err);
	if (r == 0 && m.type == REPORT_ASK_USAGE)
		r = usage_read(&e->out);
	else if (r == 0 && m.type == REPORT_ASK_LOG)
		r = journal_wait(m.ask_log.after_seq, m.ask_log.wait_ms, e->fd) ?:
			    journal_read(m.ask_log.after_seq, &e->out);
	else
		return fail(err, -EBADMSG, "the agent got a bad request for a report");
	if (r == 0)
		r = agent_put_mark(&e->out, AGENT_DONE);
	return r < 0 ? fail(err, r, "make a report: %s", strerror(-r)) : 0;
}
