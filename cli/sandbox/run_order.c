#include "cli/sandbox/run_order.h"

#include "cli/argument.h"

#define TIMEOUT_MAX_MS (24ULL * 60 * 60 * 1000)

struct run_order run_order_new(void)
{
	return (struct run_order){
		.request = json_object(),
		.argv = json_array(),
		.env = json_object(),
		.patterns = json_array(),
		.put.files = json_object(),
	};
}

void run_order_done(struct run_order *order)
{
	json_decref(order->put.files);
	json_decref(order->patterns);
	json_decref(order->env);
	json_decref(order->argv);
	json_decref(order->request);
}

void run_order_set(struct run_order *order, const char *name, json_t *value)
{
	order->lost |= json_object_set_new(order->request, name, value);
}

int run_order_option(struct run_order *order, int option, bool may_be_endless, struct error *err)
{
	if (option == OPTION_PUT)
		return put_add(&order->put, optarg, err);
	if (option == OPTION_USER || option == OPTION_CWD)
		run_order_set(order, option == OPTION_USER ? "user" : "cwd", argument_text(optarg));
	else if (option == 'e')
		order->lost |= argument_pair("-e", optarg, order->env);
	else if (option == OPTION_GET)
		order->lost |= json_array_append_new(order->patterns, argument_text(optarg));
	else if (option == OPTION_TIMEOUT)
		order->timeout_ms = argument_ms("--timeout", optarg, may_be_endless,
						TIMEOUT_MAX_MS);
	order->timeout_given |= option == OPTION_TIMEOUT;
	return 0;
}

int run_order_finish(struct run_order *order, const char *const *words, struct error *err)
{
	for (; *words; words++)
		order->lost |= json_array_append_new(order->argv, argument_text(*words));
	order->lost |= json_object_update_new(
		order->request,
		json_pack("{s:O,s:O,s:O,s:I}", "argv", order->argv, "env", order->env, "files",
			  order->put.files, "timeout_ms", (json_int_t)order->timeout_ms));
	if (json_array_size(order->argv) == 0)
		json_object_del(order->request, "argv");
	order->size = terminal_size();
	if (order->terminal)
		run_order_set(order, "terminal", terminal_size_json(order->size));
	/* What nobody waits for has neither output nor files to give. */
	if (!json_object_get(order->request, "background")) {
		run_order_set(order, "collect", json_incref(order->patterns));
		if (order->as_json)
			run_order_set(order, "max_output_bytes", json_integer(RUN_CAPTURE_BYTES));
		else
			run_order_set(order, "output_encoding", json_string("base64"));
	}
	return order->lost ? fail(err, -ENOMEM, "out of memory") : 0;
}
