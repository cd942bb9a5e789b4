/* What every request says of whom it is for: the minted key in KILN_API_KEY, and the task. */
#pragma once

#include "lib/error.h"

/* For --task, which then stands in place of KILN_TASK. Exits if it is no task's id. */
void asking_set_task(const char *task);
/* The minted key, or NULL. A tunnel's key there is not one. */
const char *asking_key(void);
/* Whole lines, which last until the next call. NULL if one of the variables is at fault. */
const char *asking_headers(struct error *err);
