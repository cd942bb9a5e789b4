/* What every request says of whom it is for: the minted key in KILN_API_KEY, and the task. And its labels. */
#pragma once

#include <stdbool.h>

#include "lib/error.h"

/* For --task, which then stands in place of KILN_TASK. Exits if it is no task's id. */
void asking_set_task(const char *task);
/* For --label, which option_next() sees to in a command that has it. Exits if it names no label. */
#define OPTION_LABEL 1536
#define LABEL_OPTION { "label", required_argument, NULL, OPTION_LABEL }
#define LABEL_HELP "what it sends is private or untrusted data (repeatable)\n"
void asking_add_labels(const char *names);
bool asking_has_labels(void);
/* The minted key, or NULL. A tunnel's key there is not one. */
const char *asking_key(void);
/* Empty for none. NULL if KILN_TASK is at fault. */
const char *asking_task(struct error *err);
/* Whole lines, which last until the next call. NULL if one of the variables is at fault. */
const char *asking_headers(struct error *err);
