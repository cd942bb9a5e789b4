#include "supervisor/gateway/run/transcript.h"

#include <stdio.h>

#include "lib/clock.h"
#include "lib/text/utf8.h"

void transcript_add(struct transcript *t, enum log_kind kind, struct span text)
{
	struct report_msg m = { .type = REPORT_ENTRY, .entry = { .kind = kind } };

	t->frames.max = OUTCOME_OUTPUT_MAX + 2 * LOG_TEXT_MAX;
	m.entry.time_ms = text.len > 0 ? realtime_ms() : 0;
	for (struct cursor rest = cursor_of(text); rest.left > 0;) {
		size_t len = rest.left <= LOG_TEXT_MAX ? rest.left :
							 utf8_whole(span_of(rest.at, LOG_TEXT_MAX));

		cursor_take(&rest, len, &m.entry.text);
		m.entry.seq = ++t->last_seq;
		if (rest.left < OUTCOME_OUTPUT_MAX)
			agent_put_family(&t->frames, AGENT_REPORT, report_msg_fields, &m);
		frames_keep_last(&t->frames, OUTCOME_OUTPUT_MAX);
	}
}

void transcript_end(struct transcript *t, const struct outcome *outcome)
{
	const struct process_end *end = &outcome->end;
	char text[64 + OUTCOME_REASON_SIZE];

	if (!outcome->ended)
		snprintf(text, sizeof(text), "the run was cut short: %s",
			 outcome->kind == OUTCOME_LEFT ? "its client left" : outcome->reason);
	else if (end->timed_out)
		snprintf(text, sizeof(text), "killed at its timeout");
	else if (end->signal)
		snprintf(text, sizeof(text), "ended by signal %u", end->signal);
	else
		snprintf(text, sizeof(text), "exited with code %u", end->code);
	transcript_add(t, outcome->ended && !end->timed_out ? LOG_EVENT : LOG_WARNING,
		       span_text(text));
}

void transcript_done(struct transcript *t)
{
	buf_done(&t->frames);
}
