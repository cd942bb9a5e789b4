/* An audit log in a temporary directory, and checks on what is in it. */
#pragma once

#include "supervisor/broker/audit/audit.h"
#include "tests/support/temp_dir.h"

#define logbook_test(name) cmocka_unit_test_setup_teardown(name, logbook_open, logbook_close)

extern struct audit logbook;

int logbook_open(void **state);
int logbook_close(void **state);
/* While full, the disk takes the first few bytes of a record and refuses the rest. */
void logbook_set_full(bool full);

/* The last record's text field, or "absent". It lasts until the next call. */
const char *logbook_last(const char *name);

/* Aborts unless audit_last_record() agrees with a reading from the front. Returns its result. */
int check_tail(struct span tail);
