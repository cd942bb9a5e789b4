#include "lib/config/template_file.h"

#include <strings.h>

#include "lib/msg/agent_msg.h"

static int fail_size(const struct config_value *value, struct error *err)
{
	return config_fail(value, err,
			   "it takes over %llu KiB; put long text in a file of the template's root",
			   SCRIPT_MAX / KIB);
}

static int read_env(const struct config_value *map, struct buf *env, struct error *err)
{
	int r = config_map(map, NULL, err);

	for (size_t i = 0; r == 0 && i < config_count(map); i++) {
		const char *name, *text = "";
		struct config_value member = config_member_at(map, i, &name);

		if (!name[0] || strchr(name, '='))
			return config_fail(
				&member, err,
				"a variable's name cannot be empty or hold \"=\"; write NAME: value");
		r = config_text(&member, &text, err);
		if (r == 0 && (buf_put(env, name, strlen(name)) < 0 || buf_put(env, "=", 1) < 0 ||
			       buf_put_string(env, text) < 0))
			return fail_size(map, err);
	}
	return r;
}

static int read_cwd(const struct config_value *value, char cwd[PATH_MAX], struct error *err)
{
	const char *text = "";
	int r = config_text(value, &text, err);

	if (r < 0 || !value->node)
		return r;
	if (text[0] != '/' || strlen(text) >= PATH_MAX)
		return config_fail(value, err,
				   "expected an absolute path of under %d bytes, such as /app",
				   PATH_MAX);
	memcpy(cwd, text, strlen(text) + 1);
	return 0;
}

static int read_setup(const struct config_value *root, struct buf *script, struct error *err)
{
	struct config_value user = config_member(root, "user"), cwd = config_member(root, "cwd"),
			    variables = config_member(root, "env");
	cleanup_buf struct buf env = BUF_INIT(SCRIPT_MAX);
	struct agent_msg setup = { .type = AGENT_SETUP };
	int r = config_name(&user, "._-", setup.context.user, sizeof(setup.context.user), err);

	r = r ?: read_cwd(&cwd, setup.context.cwd, err);
	r = r ?: read_env(&variables, &env, err);
	setup.context.env = buf_span(&env);
	return r == 0 && agent_put(script, &setup) < 0 ? fail_size(&variables, err) : r;
}

static int read_words(const struct config_value *words, struct buf *argv, struct error *err)
{
	int r = config_list(words, "[echo, hello]", err);

	if (r == 0 && config_count(words) == 0)
		return config_fail(words, err, "a command is empty; give at least its program");
	for (size_t i = 0; r == 0 && i < config_count(words); i++) {
		struct config_value word = config_item(words, i);
		const char *text = "";

		r = config_text(&word, &text, err);
		if (r == 0 && buf_put_string(argv, text) < 0)
			return fail_size(words, err);
	}
	return r;
}

static int read_command(const struct config_value *words, struct buf *script, struct error *err)
{
	cleanup_buf struct buf argv = BUF_INIT(SCRIPT_MAX);
	int r = read_words(words, &argv, err);
	struct agent_msg exec = { .type = AGENT_EXEC, .exec.argv = buf_span(&argv) };

	if (r == 0 && (agent_put(script, &exec) < 0 || agent_put_mark(script, AGENT_END) < 0))
		return fail_size(words, err);
	return r;
}

static int read_script(const struct config_value *commands, struct buf *script, struct error *err)
{
	int r = config_list(commands, "[[echo, hello], [\"true\"]]", err);

	for (size_t i = 0; r == 0 && i < config_count(commands); i++) {
		struct config_value command = config_item(commands, i);

		r = read_command(&command, script, err);
	}
	return r;
}

static int read_start(const struct config_value *value, bool *per_clone, struct error *err)
{
	const char *text = "snapshot";
	int r = config_text(value, &text, err);

	*per_clone = strcasecmp(text, "clone") == 0;
	if (r == 0 && !*per_clone && strcasecmp(text, "snapshot") != 0)
		return config_fail(value, err, "expected snapshot or clone");
	return r;
}

static int read_service(const struct config_value *map, struct buf *script, struct error *err)
{
	static const char *const keys[] = { "run",     "ready",	  "start", "user",
					    "restart", "timeout", NULL };
	int r = config_map(map, keys, err);

	if (r < 0)
		return r;

	struct config_value run = config_member(map, "run"), ready = config_member(map, "ready"),
			    start = config_member(map, "start"), user = config_member(map, "user"),
			    restart = config_member(map, "restart"),
			    timeout = config_member(map, "timeout");
	cleanup_buf struct buf argv = BUF_INIT(SCRIPT_MAX), check = BUF_INIT(SCRIPT_MAX);
	struct setting again = { 0 }, timeout_ms = { 0 };
	struct agent_msg m = { .type = AGENT_SERVICE };

	if (!run.node)
		return config_fail(map, err, "the key \"run\" is missing; add it");
	r = read_words(&run, &argv, err);
	if (r == 0 && ready.node)
		r = read_words(&ready, &check, err);
	r = r ?: read_start(&start, &m.service.per_clone, err);
	r = r ?: config_name(&user, "._-", m.service.user, sizeof(m.service.user), err);
	r = r ?: config_bool(&restart, &again, err);
	r = r ?: config_number(&timeout, UNITS_MS, 1000, SERVICE_TIMEOUT_MAX_MS, &timeout_ms, err);
	m.service.run = buf_span(&argv);
	m.service.ready = buf_span(&check);
	m.service.restart = again.value;
	m.service.timeout_ms = (uint32_t)timeout_ms.value;
	return r == 0 && agent_put(script, &m) < 0 ? fail_size(map, err) : r;
}

static int read_services(const struct config_value *list, struct buf *script, struct error *err)
{
	int r = config_list(list, "[{run: [nginx]}]", err);

	if (r == 0 && config_count(list) > SERVICES_MAX)
		return config_fail(list, err, "a template may have at most %d", SERVICES_MAX);
	for (size_t i = 0; r == 0 && i < config_count(list); i++) {
		struct config_value service = config_item(list, i);

		r = read_service(&service, script, err);
	}
	return r;
}

/* The format comes first: another's keys would be unknown to us, which is not the cause. */
static int check_keys(const struct config_value *root, struct error *err)
{
	static const char *const keys[] = { "format",  SIZING_KEYS, "user",	"cwd", "env",
					    "prepare", "services",  "rehearse", NULL };
	static const char *const required[] = { "format", "memory", "cpus",
						"disk",	  "user",   "rehearse" };
	struct setting format = { .value = TEMPLATE_FORMAT };
	int r = config_map(root, NULL, err);

	if (r < 0)
		return r;

	struct config_value stated = config_member(root, "format");

	r = config_number(&stated, UNITS_COUNT, 1, UINT32_MAX, &format, err);
	if (format.value != TEMPLATE_FORMAT)
		return config_fail(
			&stated, err,
			"this kiln reads format %d only; update kiln, or rebuild the template",
			TEMPLATE_FORMAT);
	r = r ?: config_map(root, keys, err);
	for (size_t i = 0; r == 0 && i < ARRAY_LEN(required); i++) {
		if (!config_member(root, required[i]).node)
			return config_fail(root, err, "the key \"%s\" is missing; add it",
					   required[i]);
	}
	return r;
}

static int read_file(const struct config_value *root, struct template_file *file, struct error *err)
{
	int r = check_keys(root, err);

	if (r < 0)
		return r;

	struct config_value prepare = config_member(root, "prepare");
	struct config_value services = config_member(root, "services");
	struct config_value rehearse = config_member(root, "rehearse");

	r = sizing_read(root, &file->sizing, err);
	r = r ?: read_setup(root, &file->setup, err);
	r = r ?: read_script(&prepare, &file->prepare, err);
	r = r ?: read_services(&services, &file->prepare, err);
	r = r ?: read_script(&rehearse, &file->rehearse, err);
	if (r == 0 && file->rehearse.len == 0)
		return config_fail(&rehearse, err, "it needs a command, such as [\"true\"]");
	return r;
}

int template_file_parse(struct span text, struct template_file *file, struct error *err)
{
	cleanup_document yaml_document_t document = {};
	struct template_file parsed = {
		.setup = BUF_INIT(SCRIPT_MAX),
		.prepare = BUF_INIT(SCRIPT_MAX),
		.rehearse = BUF_INIT(SCRIPT_MAX),
	};
	int r = config_document_load(text, &document, err);

	if (r < 0)
		return r;

	struct config_value root = config_root(&document);

	r = read_file(&root, &parsed, err);
	if (r < 0)
		template_file_done(&parsed);
	else
		*file = parsed;
	return r;
}

void template_file_done(struct template_file *file)
{
	buf_done(&file->setup);
	buf_done(&file->prepare);
	buf_done(&file->rehearse);
}
