/*
 * What both heralds share: the log from where they left it, and telling the operator of trouble.
 * lib/msg/herald_msg.h says what they are given. They pass records on, and act on nothing in them.
 */
#pragma once

#include "lib/audit/reader.h"
#include "lib/msg/herald_msg.h"
#include "lib/tls/tls.h"

/* How often the log is looked at while it has nothing new. */
#define HERALD_LOOK_MS 100

struct round {
	struct herald_order order;
	struct tls_config *tls;
	struct audit_reader reader;
	uint64_t settled; /* the last record that is never to be sent again */
	uint64_t sent, sent_ms;
	uint32_t failures; /* in a row */
	struct error trouble;
};

/* The whole of the program, for "syslog" or "webhook". Returns only on failure. */
int herald_main(const char *name);

/* The next record, as audit_reader_next(). */
int round_next(struct round *r, struct span *record, struct error *err);
/* The server has all that round_next() gave. A second later, that is stored. Call it often. */
void round_note_sent(struct round *r);
/* round_next() goes back to the first record that was not stored as sent. */
void round_rewind(struct round *r);
/* Logs it, unless it is the same as the last, and sleeps: the longer, the more failures in a row. */
void round_fail(struct round *r, const struct error *err);
void round_succeed(struct round *r);
