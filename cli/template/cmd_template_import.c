/* `kiln template import` and `add`. An image passes through unread: only a sandbox unpacks one. */
#include <fcntl.h>
#include <sys/stat.h>

#include "cli/api/route.h"
#include "cli/argument.h"
#include "cli/command.h"
#include "cli/local/temp_file.h"
#include "cli/template/build_order.h"
#include "cli/template/shipped.h"
#include "cli/template/upload.h"
#include "lib/file.h"

#define REGISTRY_PREFIX "docker://"
#define SPOOL_STEP_BYTES (64 * KIB)
/* /tmp may be in memory. */
#define SPOOL_DIR "/var/tmp"

static bool looks_like_path(const char *source)
{
	const char *end = strrchr(source, '.') ?: "";

	return strchr("./~", source[0]) ||
	       (!strchr(source, ':') &&
		(strcmp(end, ".tar") == 0 || strcmp(end, ".gz") == 0 || strcmp(end, ".tgz") == 0));
}

/* Its key and length must be known before it is sent. Returns a file that has no name. */
static int spool(int from, const char *label, struct error *err)
{
	cleanup_close int fd = temp_file(SPOOL_DIR, err);
	char bytes[SPOOL_STEP_BYTES];
	uint64_t total = 0;
	ssize_t n = 0;
	int r = MIN(fd, 0);

	while (r == 0 && total <= UPLOAD_BYTES_MAX && (n = read(from, bytes, sizeof(bytes))) > 0) {
		r = write_all(fd, bytes, n);
		total += n;
	}
	if (r < 0)
		return fail(err, r, "cannot keep %s in %s: %s; set TMPDIR", label,
			    temp_base(SPOOL_DIR), strerror(-r));
	return n < 0 ? fail(err, -errno, "cannot read %s: %m", label) : take_fd(&fd);
}

static int send_layout(struct upload *upload, const char *path, struct error *err)
{
	static const char *const parts[] = { "oci-layout", "index.json", "blobs" };
	cleanup_context struct context context = CONTEXT_INIT;
	cleanup_selection struct selection selection = {};
	int r = context_open(&context, path, err);

	for (size_t i = 0; r >= 0 && i < ARRAY_LEN(parts); i++) {
		r = context_select(&context, parts[i], &selection, err);
		if (r == 0)
			return fail(
				err, -EINVAL,
				"the directory %.150s is not an OCI layout: it has no %s. For a "
				"Dockerfile use `kiln template build`, and for a registry's image "
				"write " REGISTRY_PREFIX "NAME",
				path, parts[i]);
	}
	return r < 0 ? r : upload_tree(upload, &context, &selection, err);
}

static int send_image(struct upload *upload, const char *path, struct error *err)
{
	bool is_input = strcmp(path, "-") == 0;
	cleanup_close int fd = is_input ? fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0) :
					  open(path, O_RDONLY | O_NOCTTY | O_CLOEXEC);
	struct stat st;

	upload->label = is_input ? "standard input" : path;
	if (fd < 0 || fstat(fd, &st) < 0)
		return fail(err, -errno, "cannot read %s: %m", upload->label);
	if (isatty(fd))
		usage_error("give the archive's file, or pipe it in");
	if (S_ISDIR(st.st_mode))
		return send_layout(upload, path, err);
	if (S_ISREG(st.st_mode))
		return upload_file(upload, fd, err);

	int r = spool(fd, upload->label, err);
	cleanup_close int copy = MAX(r, -1);

	return r < 0 ? r : upload_file(upload, copy, err);
}

static int from_files(struct build_order *order, const char *path, struct error *err)
{
	struct upload upload = { .api = build_order_api(order), .quiet = order->quiet };
	int r = 0;

	if (order->registry.username || order->registry.ca_path || order->registry.plain_http)
		usage_error("%s is on this machine, so the options for a registry do not apply",
			    path);
	if (order->reference)
		r = json_set(order->from, "reference", argument_text(order->reference), err);
	r = r ?: endpoint_find(&order->endpoint, NULL, err);
	r = r ?: send_image(&upload, path, err);
	return r ?: json_set(order->from, "archive", json_string(upload.key), err);
}

static int from_registry(struct build_order *order, const char *image, struct error *err)
{
	if (strncmp(image, REGISTRY_PREFIX, strlen(REGISTRY_PREFIX)) == 0)
		image += strlen(REGISTRY_PREFIX);
	if (strstr(image, "://"))
		usage_error(
			"an image is HOST/REPOSITORY:TAG and not a URL; --plain-http turns TLS off");
	if (order->reference)
		usage_error("--reference is for an archive or a layout, and there is no file %s",
			    image);

	int r = endpoint_find(&order->endpoint, NULL, err);

	r = r ?: registry_describe(image, &order->registry, order->from, err);
	return r ?: json_set(order->from, "pull", json_true(), err);
}

static int import(int argc, char **argv, struct error *err)
{
	cleanup_build_order struct build_order order;
	int r = build_order_read(&order, argc, argv, err);
	const char *source =
		option_operand_pair("give a name for the template, and then an image")[1];

	if (strcmp(source, "-") == 0 || looks_like_path(source) || access(source, F_OK) == 0)
		r = r ?: from_files(&order, source, err);
	else
		r = r ?: from_registry(&order, source, err);
	return r ?: build_order_run(&order, NULL, err);
}

/* Before the minutes that make and the upload can take. */
static int check_addable(struct build_order *order, struct error *err)
{
	struct api *api = &order->api;
	int r = api_ask(api, "GET", route_named(ROUTE_TEMPLATES, order->target.name, "").text, NULL,
			API_WAIT_MS, err);

	if (r == 0 && strcmp(json_text(api->reply.document, "owner"), "node") == 0)
		return fail(err, -EEXIST, "%s is one of the node's own templates already",
			    order->target.name);
	return r == -EREMOTEIO && api->reply.parser.status_code == HTTP_STATUS_NOT_FOUND ? 0 : r;
}

static int add(int argc, char **argv, struct error *err)
{
	cleanup_build_order struct build_order order;
	cleanup_shipped struct shipped shipped = SHIPPED_INIT;
	struct upload upload = { .label = "root.erofs" };
	int r = build_order_read(&order, argc, argv, err);

	r = r ?: endpoint_find(&order.endpoint, NULL, err);
	r = r ?: order.dry_run ? 0 : check_addable(&order, err);
	if (order.from_dir)
		snprintf(shipped.dir, sizeof(shipped.dir), "%s", order.from_dir);
	else
		r = r ?: shipped_find(&shipped, order.target.name, err);
	r = r ?: shipped_open(&shipped, err);
	memcpy(upload.key, shipped.root_id, sizeof(upload.key));
	upload.api = build_order_api(&order);
	upload.quiet = order.quiet;
	r = r ?: upload_file(&upload, shipped.root, err);
	r = r ?: json_set(order.from, "root", json_string(upload.key), err);
	r = r ?: json_set(order.from, "settings", json_incref(shipped.settings), err);
	r = r ?: json_set(order.request, "shared", json_true(), err);
	if (r == 0 && json_object_update_missing(order.request, shipped.sizes) < 0)
		return fail(err, -ENOMEM, "out of memory");
	return r ?: build_order_run(&order, NULL, err);
}

const struct command command_template_import = {
	.name = "template import",
	.summary = "make a template from a container image",
	.help = "[OPTION]... NAME[:TAG] SOURCE\n\n"
		"  --reference NAME:TAG    which image of an archive or layout, if it has several\n" IMAGE_HELP BUILD_HELP
		"\n"
		"SOURCE is an OCI layout's directory, an archive of one or from `docker save`, - for such\n"
		"an archive on standard input, or else an image in a registry, which the node's\n"
		"`egress.build` must allow. It prints NAME:VERSION, and Ctrl-C cancels it.\n\n"
		"  kiln template import py python:3.13-slim\n"
		"  docker save app | kiln template import app -\n" ENDPOINT_HELP,
	.short_options = "qu:",
	.options = (const struct option[]){ BUILD_OPTIONS,
					    IMAGE_OPTIONS,
					    { "reference", required_argument, NULL, 'R' },
					    OPTIONS_END },
	.takes_operands = true,
	.run = import,
};

const struct command command_template_add = {
	.name = "template add",
	.summary = "put one of kiln's large templates on a node, for all tenants",
	.help = "[OPTION]... NAME[:TAG]\n\n"
		"  --from DIR              what `make template-NAME` made (default: templates/NAME in\n"
		"                          this program's build directory, made first in a checkout)\n" BUILD_HELP
		"\n"
		"This needs an operator. The sizes are those of its template.yaml, unless you give others.\n\n"
		"  kiln template add code-interpreter-v1\n" ENDPOINT_HELP,
	.short_options = "q",
	.options = (const struct option[]){ BUILD_OPTIONS,
					    { "from", required_argument, NULL, 'F' },
					    OPTIONS_END },
	.takes_operand = true,
	.run = add,
};
