#include "cli/sandbox/sandbox_option.h"

#include "cli/argument.h"
#include "cli/command.h"

int sandbox_option(json_t *request, struct mount_options *mounts, int option, struct error *err)
{
	int lost = 0;

	if (option == OPTION_OWN_POLICY)
		return policy_option(request, err);
	if (option == 't')
		lost = json_object_set_new(request, "template", argument_text(optarg));
	else if (option == 'e')
		lost = argument_pair("-e", optarg, json_object_get(request, "env"));
	else if (option == OPTION_ALLOW || option == OPTION_SECRET)
		lost = network_option(request, option);
	else
		mount_option(mounts, option);
	return lost ? fail(err, -ENOMEM, "out of memory") : 0;
}
