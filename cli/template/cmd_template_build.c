/* `kiln template build`. All that can be found wrong here is found before anything is sent. */
#include "cli/api/route.h"
#include "cli/argument.h"
#include "cli/command.h"
#include "cli/local/files.h"
#include "cli/template/build_order.h"
#include "cli/template/upload.h"
#include "cli/terminal/text.h"
#include "lib/build/expand.h"

struct build {
	struct build_order order;
	struct context context;
	struct dockerfile file;
	char default_file[PATH_MAX + NAME_MAX];
	struct selection *selections; /* one for each step */
	size_t selection_count;
};

static int read_dockerfile(struct build *b, const char *context, struct error *err)
{
	cleanup_buf struct buf text = BUF_INIT(DOCKERFILE_BYTES_MAX);
	struct build_order *order = &b->order;

	snprintf(b->default_file, sizeof(b->default_file), "%s%sDockerfile", context ?: "",
		 context && context[strlen(context) - 1] != '/' ? "/" : "");
	order->file = order->file ?: b->default_file;

	int r = files_read(order->file, &text, err);

	if (r == -ENOENT && order->file == b->default_file)
		return fail(err, r, "there is no %s; give its directory, or -f FILE", order->file);
	r = r ?: context_read_ignore(&b->context, order->file, err);
	if (strcmp(order->file, "-") == 0)
		order->file = "standard input";
	r = r ?: dockerfile_parse(&b->file, order->file, buf_span(&text), order->arguments, err);
	for (void *at = json_object_iter(order->arguments); r == 0 && at;
	     at = json_object_iter_next(order->arguments, at))
		if (!json_object_get(b->file.declared, json_object_iter_key(at)))
			say("--build-arg %s has no effect: %s has no such ARG",
			    json_object_iter_key(at), order->file);
	return r;
}

/* Leaves the step just the sources that name something, quoted for the node. */
static int select_sources(struct build *b, json_t *step, struct selection *selection,
			  struct error *err)
{
	const json_t *sources = json_object_get(step, "sources");
	cleanup_json json_t *found = json_array();

	for (size_t i = 0; i < json_array_size(sources); i++) {
		cleanup_buf struct buf quoted = BUF_INIT(RECIPE_BYTES_MAX);
		const char *source = json_string_value(json_array_get(sources, i));
		int r = context_select(&b->context, source, selection, err);

		if (r == 0 && !strpbrk(source, GLOB_MARKS))
			return fail(
				err, -ENOENT,
				"%.150s is not in %.150s, or .dockerignore leaves it out, or it is "
				"a link that leads to nothing there",
				source, b->context.path);
		if (r < 0)
			return r;
		if (r > 0 && (expand_quote(span_text(source), &quoted) < 0 ||
			      json_array_append_new(found, json_from_lossy(buf_span(&quoted))) < 0))
			return fail(err, -ENOMEM, "out of memory");
	}
	return json_set(step, "sources", json_incref(found), err);
}

static int at_step(const struct build *b, const json_t *step, int code, struct error *err)
{
	return fail(err, code, "%.150s, line %llu: %s", b->order.file, json_count(step, "line"),
		    err->text);
}

static int select_files(struct build *b, struct error *err)
{
	json_t *steps = b->file.steps, *step;

	b->selections = calloc(json_array_size(steps) + 1, sizeof(*b->selections));
	if (!b->selections)
		return fail(err, -ENOMEM, "out of memory");
	b->selection_count = json_array_size(steps);
	for (size_t i = 0; (step = json_array_get(steps, i));) {
		bool copies = json_object_get(step, "sources");
		int r = copies ? select_sources(b, step, &b->selections[i], err) : 0;

		if (r < 0)
			return at_step(b, step, r, err);
		if (!copies || json_array_size(json_object_get(step, "sources")) > 0) {
			i++;
			continue;
		}
		say("%s, line %llu: no file matches, so this COPY does nothing", b->order.file,
		    json_count(step, "line"));
		selection_done(&b->selections[i]);
		json_array_remove(steps, i);
	}
	return 0;
}

static int send_files(struct build *b, struct error *err)
{
	json_t *step;

	for (size_t i = 0; (step = json_array_get(b->file.steps, i)); i++) {
		char label[64];
		struct upload upload = { build_order_api(&b->order), label, b->order.quiet, "" };

		if (!json_object_get(step, "sources"))
			continue;
		snprintf(label, sizeof(label), "the files of line %llu", json_count(step, "line"));

		int r = upload_tree(&upload, &b->context, &b->selections[i], err) ?:
				json_set(step, "upload", json_string(upload.key), err);

		if (r < 0)
			return r;
	}
	return 0;
}

/* As Docker prefers an image that it has. Returns 1, 0 or an error. */
static int is_template(struct api *api, const char *name, struct error *err)
{
	struct reference reference;

	if (!reference_parse(name, &reference))
		return 0;

	int r = api_ask(api, "GET", route_named(ROUTE_TEMPLATES, name, "").text, NULL, API_WAIT_MS,
			err);

	if (r == -EREMOTEIO && api->reply.parser.status_code == HTTP_STATUS_NOT_FOUND)
		return 0;
	if (r == 0 && strcmp(json_text(api->reply.document, "owner"), "node") != 0)
		api_build_beside(api);
	return r ?: 1;
}

static int choose_source(struct build_order *order, json_t *name, struct error *err)
{
	const char *text = json_string_value(name);

	if (strcmp(text, "scratch") == 0)
		return json_set(order->from, "scratch", json_true(), err);

	/* Only a node knows which it is. */
	int r = order->dry_run ? 1 : is_template(&order->api, text, err);

	if (r > 0)
		return json_set(order->from, "template", json_incref(name), err);
	r = r ?: registry_describe(text, &order->registry, order->from, err);
	return r < 0 || !order->pull ? r : json_set(order->from, "pull", json_true(), err);
}

static int choose_start(struct build *b, struct error *err)
{
	json_t *request = b->order.request;
	int r = 0;

	if (b->file.start && !b->order.no_start && !json_object_get(request, "start"))
		r = json_set(request, "start", json_incref(b->file.start), err);
	if (r < 0 || !b->file.ready || b->order.no_start || json_object_get(request, "ready"))
		return r;
	if (json_object_get(request, "start"))
		return json_set(request, "ready", json_incref(b->file.ready), err);
	/* It would wait for the image's own CMD, which is not run. */
	say("%s, line %u: HEALTHCHECK has no effect without CMD, ENTRYPOINT or --start",
	    b->order.file, b->file.ready_line);
	return 0;
}

static int run_build(struct build *b, struct error *err)
{
	struct build_order *order = &b->order;
	size_t count;
	const char *const *words = option_operands(&count);

	if (count > 2)
		usage_error("give a name, and at most one directory");
	if (order->file && strcmp(order->file, "-") == 0 && order->registry.username &&
	    (order->registry.password_on_stdin || !getenv(PASSWORD_VARIABLE)))
		usage_error("with -f -, give the password in " PASSWORD_VARIABLE);

	int r = context_open(&b->context, words[1] ?: ".", err);

	r = r ?: read_dockerfile(b, words[1], err);
	r = r ?: select_files(b, err);
	r = r ?: choose_start(b, err);
	r = r ?: endpoint_find(&order->endpoint, NULL, err);
	r = r ?: choose_source(order, b->file.from, err);
	r = r ?: json_set(order->request, "steps", json_incref(b->file.steps), err);
	r = r ?: send_files(b, err);
	return r ?: build_order_run(order, &b->file, err);
}

static int build(int argc, char **argv, struct error *err)
{
	struct build b = { .context = CONTEXT_INIT };
	int r = build_order_read(&b.order, argc, argv, err) ?: run_build(&b, err);

	for (size_t i = 0; i < b.selection_count; i++)
		selection_done(&b.selections[i]);
	free(b.selections);
	dockerfile_done(&b.file);
	context_done(&b.context);
	build_order_done(&b.order);
	return r;
}

const struct command command_template_build = {
	.name = "template build",
	.summary = "make a template from a Dockerfile",
	.help = "[OPTION]... NAME[:TAG] [DIR]\n\n"
		"  -f, --file FILE         the Dockerfile, or - (default: DIR/Dockerfile)\n"
		"  --build-arg NAME=VALUE  for an ARG; NAME alone takes your variable's value\n"
		"  --pull                  ask the registry for FROM's image, though the node has it\n"
		"  --no-start              leave CMD, ENTRYPOINT and HEALTHCHECK out\n" IMAGE_HELP BUILD_HELP
		"\n"
		"COPY takes files from DIR, which is . by default. FROM names one of the node's\n"
		"templates, or else an image. The build reaches only what the node's `egress.build`\n"
		"allows. It prints NAME:VERSION, and Ctrl-C cancels it.\n\n"
		"  kiln template build app . && kiln run -t app -- ls\n" ENDPOINT_HELP,
	.short_options = "f:qu:",
	.options = (const struct option[]){ BUILD_OPTIONS,
					    IMAGE_OPTIONS,
					    { "file", required_argument, NULL, 'f' },
					    { "build-arg", required_argument, NULL, 'b' },
					    { "pull", no_argument, NULL, 'p' },
					    { "no-start", no_argument, NULL, 'n' },
					    OPTIONS_END },
	.takes_operands = true,
	.run = build,
};
