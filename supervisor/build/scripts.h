/* A template's scripts (struct sandbox_spec): those that it inherits, and those that it ends with. */
#pragma once

#include "lib/build/recipe.h"
#include "supervisor/build/settings.h"

struct scripts {
	struct buf setup, prepare, rehearse;
};

#define SCRIPTS_INIT \
	((struct scripts){ BUF_INIT(SCRIPT_MAX), BUF_INIT(SCRIPT_MAX), BUF_INIT(SCRIPT_MAX) })
#define cleanup_scripts __attribute__((cleanup(scripts_done)))

void scripts_done(struct scripts *s);

/* Takes a parent's settings, and copies its commands and services to inherited. */
int scripts_inherit(const struct sandbox_spec *parent, struct settings *settings,
		    struct scripts *inherited, struct error *err);
int scripts_make(const struct recipe *recipe, const struct settings *settings,
		 const struct scripts *inherited, struct scripts *made, struct error *err);

/* The program and arguments that run a command, as a new array, or NULL. */
json_t *command_argv(const struct recipe_command *command, bool e2b);
