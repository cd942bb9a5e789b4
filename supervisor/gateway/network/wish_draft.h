/* A wish while it is being read, and the lists and checks that stored secrets share with it. */
#pragma once

#include "lib/secret.h"
#include "supervisor/gateway/problem.h"

#define LABEL_SIZE 384
/* Stands for a header's value in what a client is shown. */
#define VALUE_HIDDEN "<hidden>"

/* Values are borrowed from the request's JSON. */
struct draft {
	struct egress_wish wish;
	struct buf allow, deny, dns_servers;
	struct buf hosts[CREDENTIALS_MAX];
};

/* It asks for nothing yet. NULL for lack of memory. */
struct draft *draft_new(void);
void draft_free(struct draft **draft);
#define cleanup_draft __attribute__((cleanup(draft_free)))

/* The next one, all zero, with *hosts for its rules. NULL, with the problem, past the limit. */
struct credential *draft_add_credential(struct draft *d, struct buf **hosts,
					struct problem *problem);

/* For a list of strings: adds one of them, or says what is wrong with it. */
typedef int draft_item_fn(void *to, const char *text, struct error *err);
/* list may be NULL. */
int draft_read_list(const json_t *list, const char *label, draft_item_fn *add, void *to,
		    struct problem *problem);
/* To the grant of a struct draft: a rule, a preset, or PRESET_DEFAULT. */
draft_item_fn draft_allow;
/* To a struct buf: one of a secret's hosts. */
draft_item_fn draft_add_host;

/* Makes the problem of one of lib/secret.h's checks. Returns 0 if r is. */
int draft_check(int r, const char *label, const struct error *err, struct problem *problem);

bool draft_asks_nothing(const struct draft *d);
int draft_encode(struct draft *d, struct buf *wish, struct problem *problem);
