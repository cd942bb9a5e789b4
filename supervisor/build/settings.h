/* Who a template's commands run as, where, and with what variables, as its steps change them. */
#pragma once

#include "lib/msg/agent_msg.h"
#include "lib/text/json_bytes.h"

/* For ENV and ARG together, while it is being built. What the template keeps must fit SCRIPT_MAX. */
#define VARIABLES_MAX (256 * KIB)

struct settings {
	char user[AGENT_USER_SIZE];
	char cwd[PATH_MAX]; /* absolute and plain, or empty for the account's home */
	json_t *env, *args; /* objects of strings; a name that both have is ENV's */
	size_t variables_bytes;
	bool knows_home; /* $HOME expands, as it does in E2B's builds */
	char home[AGENT_USER_SIZE + 8];
};

/* For root, at its home, with no variables. Returns 0 or -ENOMEM. */
int settings_init(struct settings *s);
void settings_done(struct settings *s);

int settings_set_user(struct settings *s, const char *user, struct error *err);
/* A relative path starts from the present directory, or without one from the root. */
int settings_set_cwd(struct settings *s, const char *path, struct error *err);
/* variables is s->env or s->args. */
int settings_set(struct settings *s, json_t *variables, struct span name, const char *value,
		 struct error *err);
/* NAME=value. Anything else is passed over, as Docker does. */
int settings_set_pair(struct settings *s, const char *pair, struct error *err);

/* *result is a new string. */
int settings_expand(struct settings *s, const char *text, json_t **result, struct error *err);
/* A new object with all that a RUN sees, or NULL. */
json_t *settings_environment(const struct settings *s);
