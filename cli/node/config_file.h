/* A node's configuration as a file on the user's machine. */
#pragma once

#include "cli/local/files.h"
#include "lib/node.h"

#define CONFIG_TEXT_INIT BUF_INIT(CONFIG_BYTES_MAX)

struct config_mistakes;

/* Prints each as FILE: line N: ... Returns 0 if there is none, or -EINVAL and their count in err. */
int config_file_report(const char *path, const struct config_mistakes *mistakes, struct error *err);
/* Reads and checks it. Each mistake is reported here, as FILE: line N: ...; the error counts them. */
int config_file_check(const char *path, struct buf *text, struct error *err);
/* Says so if text, which has no mistakes, trusts no CA or one that is not valid now. */
void config_file_warn(const char *path, struct span text);

/* Appends the text's `ca`. Returns 0, or -ENOENT if it has none. */
int config_text_ca(struct span text, struct buf *ca);
/* Appends the text with that PEM as its `ca`, and every other line as it was. */
int config_text_set_ca(struct span text, struct span pem, struct buf *out, struct error *err);
int config_file_set_ca(const char *path, struct span pem, struct error *err);

/*
 * Appends a text that has no mistakes, with one more "key: value" in that section, which is made if
 * it is missing. -EEXIST if it has the key. The caller checks the result.
 */
int config_text_add(struct span text, const char *section, const char *member, struct buf *out,
		    struct error *err);

/* Prints a node's configuration or policy. A file gets its very bytes, unless they could do harm. */
void config_text_show(struct span text);
