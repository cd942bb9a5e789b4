#include "cli/template/build_order.h"

#include "cli/argument.h"
#include "cli/command.h"
#include "cli/template/build_watch.h"
#include "cli/terminal/text.h"

static int add_tag(struct build_order *order, const char *tag)
{
	json_t *tags = json_object_get(order->request, "tags");

	for (size_t i = 0; i < json_array_size(tags); i++)
		if (strcmp(json_string_value(json_array_get(tags, i)), tag) == 0)
			return 0;
	if (json_array_size(tags) == TAGS_MAX)
		usage_error("a version may have up to %d tags", TAGS_MAX);
	return json_array_append_new(tags, json_string(tag_argument(tag)));
}

/* As in Docker, a name alone takes its value from our environment, if it is there. */
static int add_argument(struct build_order *order, const char *text)
{
	const char *value = strchr(text, '=') ? NULL : getenv(text);

	if (strchr(text, '='))
		return argument_pair("--build-arg", text, order->arguments);
	if (value && !utf8_valid(span_text(value)))
		usage_error("the variable %s is not UTF-8", text);
	return value ? json_object_set_new(order->arguments, text, json_string(value)) : 0;
}

/* Returns 0, or -1 if memory runs out. */
static int take_option(struct build_order *order, int option)
{
	struct registry_options *registry = &order->registry;

	order->quiet |= option == 'q';
	order->as_json |= option == 'j';
	order->dry_run |= option == 'Y';
	order->pull |= option == 'p';
	order->no_start |= option == 'n';
	order->file = option == 'f' ? optarg : order->file;
	order->reference = option == 'R' ? optarg : order->reference;
	order->from_dir = option == 'F' ? optarg : order->from_dir;
	registry->username = option == 'u' ? optarg : registry->username;
	registry->ca_path = option == 'A' ? optarg : registry->ca_path;
	registry->password_on_stdin |= option == 'P';
	registry->plain_http |= option == 'H';
	switch (option) {
	case 'X':
		usage_error("other users could read a password on the command line; give it on "
			    "standard input or in " PASSWORD_VARIABLE);
	case 't':
		return add_tag(order, optarg);
	case 'b':
		return add_argument(order, optarg);
	case 's':
	case 'r':
		return json_object_set_new(order->request, option == 's' ? "start" : "ready",
					   argument_text(optarg));
	case 'S':
	case 'N':
		return json_object_set(order->request, option == 'S' ? "shared" : "force",
				       json_true());
	default:
		return size_option(option, order->request);
	}
}

int build_order_read(struct build_order *order, int argc, char **argv, struct error *err)
{
	*order = (struct build_order){ .api = API_INIT(&order->endpoint),
				       .request = json_pack("{s:[],s:{}}", "tags", "from"),
				       .arguments = json_object() };
	order->from = json_object_get(order->request, "from");

	int lost = 0;

	for (int option; (option = option_next(argc, argv));)
		lost |= take_option(order, option);
	order->target = reference_argument(option_operand("give the template a name"));
	if (order->registry.password_on_stdin && !order->registry.username)
		usage_error("--password-stdin needs --username");
	if (order->no_start && json_object_get(order->request, "start"))
		usage_error("give either --start or --no-start");
	if (order->target.tag)
		lost |= add_tag(order, order->target.tag);
	if (json_array_size(json_object_get(order->request, "tags")) == 0)
		json_object_del(order->request, "tags");
	return json_set(order->request, "name", lost ? NULL : json_string(order->target.name), err);
}

void build_order_done(struct build_order *order)
{
	api_done(&order->api);
	json_decref(order->request);
	json_decref(order->arguments);
}

static void report_failure(const struct build_order *order, const struct dockerfile *file,
			   const json_t *build)
{
	const char *problem = json_text(build, "problem");
	unsigned long long index = json_count(build, "step");

	/* The node gives a step's line, but is not told of FROM's. */
	if (file && strncmp(problem, "line ", strlen("line ")) == 0)
		say("%s, %s", order->file, problem);
	else if (file && strncmp(problem, "FROM ", strlen("FROM ")) == 0)
		say("%s, line %u: %s", order->file, file->from_line, problem);
	else
		say("the build failed: %s", problem);
	if (file && file->start && index > json_array_size(file->steps) &&
	    file->start == json_object_get(order->request, "start"))
		say("the start command is from %s, line %u; --start replaces it, and --no-start "
		    "leaves it out",
		    order->file, file->start_line);
}

int build_order_run(struct build_order *order, const struct dockerfile *file, struct error *err)
{
	if (order->dry_run) {
		json_object_del(order->from, "username");
		json_object_del(order->from, "password");
		show_json(order->request, false);
		return 0;
	}

	int r = build_watch(&order->api, order->request, order->quiet, err);
	json_t *build = order->api.reply.document;

	if (r < 0)
		return r;

	bool is_ready = strcmp(json_text(build, "state"), "ready") == 0;

	json_object_del(build, "log");
	json_object_del(build, "next");
	if (order->as_json)
		show_json(build, false);
	else if (is_ready)
		show("%s:%s", order->target.name, json_text(build, "version"));
	if (!is_ready)
		report_failure(order, file, build);
	return is_ready ? 0 : EXIT_FAILURE;
}
