/* `kiln plan`. */
#include "cli/api/api.h"
#include "cli/argument.h"
#include "cli/command.h"
#include "cli/local/files.h"
#include "cli/policy/key_order.h"
#include "cli/policy/plan_file.h"
#include "cli/policy/policy_text.h"
#include "cli/terminal/text.h"

static int read_steps(const char *path, json_t *body, struct error *err)
{
	cleanup_buf struct buf text = BUF_INIT(PLAN_FILE_MAX);
	json_t *steps = NULL;
	int r = files_read(path, &text, err);

	if (r == 0 && (r = plan_file_parse(buf_span(&text), &steps, err)) < 0)
		return fail(err, r, "%s: %s", path, err->text);
	return r ?: json_set(body, "steps", steps, err);
}

/* As JSON, so that where one argument ends is plain. */
static void print_step(size_t number, json_t *step)
{
	cleanup_json json_t *own = json_copy(step);

	json_object_del(own, "verdict");
	json_object_del(own, "rule");

	cleanup_free char *text = json_dumps(own, 0);

	show("%3zu  %-5s  %s", number, json_text(step, "verdict"), text ?: "");
	if (json_text(step, "rule")[0])
		show("            %s", json_text(step, "rule"));
}

static int report(const json_t *reply, bool mints, bool as_json, struct error *err)
{
	const json_t *steps = json_object_get(reply, "steps");

	if (as_json)
		show_json(reply, false);
	if (mints)
		return as_json ? 0 : key_order_show(json_object_get(reply, "key"), err);
	for (size_t i = 0; !as_json && i < json_array_size(steps); i++)
		print_step(i + 1, json_array_get(steps, i));
	return policy_verdict_status(json_text(reply, "verdict"));
}

static int plan(int argc, char **argv, struct error *err)
{
	cleanup_json json_t *body = json_object();
	struct endpoint endpoint;
	cleanup_api struct api api = API_INIT(&endpoint);
	bool as_json = false, mints = false;
	int r = 0;

	for (int option; (option = option_next(argc, argv));) {
		as_json |= option == 'j';
		mints |= option == 'm';
		r |= key_order_option(body, option);
	}
	if (!mints && json_object_size(body) > 0)
		usage_error("--ttl and --name go with --mint");

	const char *path = option_operand("give the plan's file, or - for standard input");

	r |= json_object_set_new(body, "mint", json_boolean(mints));
	r = r < 0 ? fail(err, -ENOMEM, "out of memory") : read_steps(path, body, err);
	r = r ?: endpoint_find(&endpoint, NULL, err);
	r = r ?: api_ask(&api, "POST", "/v1/plans", body, API_WAIT_MS, err);
	return r ?: report(api.reply.document, mints, as_json, err);
}

const struct command command_plan = {
	.name = "plan",
	.summary = "get a verdict for each intended step, or a key that allows just those",
	.help = "FILE [OPTION]...\n\n"
		"  --mint          print a key for the steps, after an approval if any needs one\n" KEY_ORDER_HELP
		"  --json          print all that the node says\n\n"
		"Nothing is run. Without --mint the status is 0 if all is allowed, 3 if a step is\n"
		"denied, and 4 if one needs approval. FILE is YAML or JSON, or - for standard input:\n\n"
		"  steps:\n"
		"    - {command: git push origin main, cwd: /project}\n"
		"    - host: github.com\n"
		"    - read: /project/out\n"
		"\n  kiln plan steps.yaml --mint --ttl 10m\n" ENDPOINT_HELP,
	.options = (const struct option[]){ { "mint", no_argument, NULL, 'm' },
					    KEY_ORDER_OPTIONS,
					    JSON_OPTION,
					    OPTIONS_END },
	.takes_operand = true,
	.run = plan,
};
