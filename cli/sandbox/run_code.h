/* `kiln run --code` and `--results`: a program's text on the way in, and its rich results on the way out. */
#pragma once

#include "lib/error.h"
#include "lib/text/json_bytes.h"

/* Sets the request's code and language. The file's ending gives the language, by default Python. */
int run_code_read(json_t *request, const char *path, struct error *err);

/*
 * Writes each format of each result to the directory, which is made if need be, as 1.png, 1.txt and so
 * on. The names are ours; the sandbox chooses only the contents.
 */
int run_code_save(const json_t *results, const char *dir, struct error *err);
