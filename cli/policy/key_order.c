#include "cli/policy/key_order.h"

#include "cli/api/reply.h"
#include "cli/argument.h"
#include "cli/command.h"
#include "cli/terminal/table.h"
#include "lib/msg/key_msg.h"

int key_order_option(json_t *body, int option)
{
	if (option == 'n')
		return json_object_set_new(body, "name", argument_text(optarg));
	if (option != 't')
		return 0;

	json_int_t life_s = option_seconds("--ttl", 1, KEY_LIFE_MAX_MS / 1000);

	return json_object_set_new(body, "ttl_ms", json_integer(life_s * 1000));
}

int key_order_show(const json_t *key, struct error *err)
{
	/* Scripts put it into commands. */
	if (!looks_like_key(json_text(key, "key")))
		return fail(err, -EBADMSG, "the node sent no key");
	say("minted %s, which expires in %s", json_text(key, "id"),
	    table_distance(key, "expires_at", 1).text);
	show("%s", json_text(key, "key"));
	return 0;
}
