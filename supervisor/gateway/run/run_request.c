#include "supervisor/gateway/run/run_request.h"

#include <stdio.h>

#include "lib/msg/run_code.h"
#include "supervisor/gateway/call/deeds.h"
#include "supervisor/gateway/conn/query.h"
#include "supervisor/gateway/json/field.h"
#include "supervisor/gateway/json/json_load.h"
#include "supervisor/gateway/network/wish_request.h"
#include "supervisor/gateway/policy/own_policy.h"
#include "supervisor/gateway/run/process_field.h"
#include "supervisor/gateway/storage/mounts_json.h"

#define FILE_MODE_DEFAULT 0644
#define FILE_MODE_MAX 07777
#define LABEL_SIZE 256
#define COMMON_FIELDS                                                                     \
	"argv", "code", "language", "stdin", "env", "files", "user", "cwd", "timeout_ms", \
		"max_output_bytes", "output_encoding", "collect"
#define ENCODINGS "output_encoding must be \"utf-8\" or \"base64\""

static const struct language {
	const char *name, *program, *path;
} languages[] = {
	{ "python", RUN_PYTHON_PROGRAM, RUN_PYTHON_FILE },
	{ "javascript", "node", ".kiln-code.js" },
	{ "sh", "sh", ".kiln-code.sh" },
};

static int take_options(const json_t *root, struct run_request *request, struct problem *problem)
{
	const json_t *encoding = field_of(root, "output_encoding");
	const json_t *max_output = field_of(root, "max_output_bytes");

	*request = (struct run_request){
		.kind = request->kind,
		.max_output_bytes = RUN_OUTPUT_DEFAULT,
		.max_output_given = max_output != NULL,
		.base64 = field_is(encoding, "base64"),
	};
	if (encoding && !request->base64 && !field_is(encoding, "utf-8"))
		return problem_invalid(problem, ENCODINGS);

	int r = field_name(root, "template", request->template, sizeof(request->template), problem);

	if (r == 0)
		r = field_flag(root, "background", &request->background, problem);
	request->timeout_ms = request->background ? 0 : RUN_TIMEOUT_DEFAULT_MS;
	if (r == 0)
		r = field_number(field_of(root, "timeout_ms"), "timeout_ms",
				 request->kind == RUN_ONCE, RUN_TIMEOUT_MAX_MS,
				 &request->timeout_ms, problem);
	if (r == 0)
		r = field_number(max_output, "max_output_bytes", 0, RUN_OUTPUT_MAX,
				 &request->max_output_bytes, problem);
	return r;
}

static int put_context(const json_t *root, struct span env, struct buf *frames,
		       struct problem *problem)
{
	struct agent_msg m;
	int r = field_name(root, "user", m.context.user, sizeof(m.context.user), problem);

	if (r == 0)
		r = field_name(root, "cwd", m.context.cwd, sizeof(m.context.cwd), problem);
	if (r < 0 || (!m.context.user[0] && !m.context.cwd[0] && env.len == 0))
		return r;
	m.type = AGENT_CONTEXT;
	m.context.env = env;
	return field_check_room(agent_put(frames, &m), problem);
}

static int put_text(const json_t *text, struct buf *frames, struct problem *problem)
{
	return field_check_room(agent_put_data(frames, AGENT_DATA, json_span(text)), problem);
}

static int put_base64(const json_t *text, const char *label, struct buf *frames,
		      struct problem *problem)
{
	cleanup_buf struct buf bytes = BUF_INIT(RUN_BODY_MAX);
	int r = json_to_base64(text, &bytes);

	if (r == -EINVAL || r == -EILSEQ)
		return problem_invalid(problem,
				       "%s.base64 must be a string of padded, standard base64",
				       label);
	return field_check_room(r ?: agent_put_data(frames, AGENT_DATA, buf_span(&bytes)), problem);
}

static int put_stdin(json_t *value, struct buf *frames, struct problem *problem)
{
	static const char *const fields[] = { "base64", NULL };

	if (!value)
		return 0;
	if (json_is_string(value))
		return put_text(value, frames, problem);
	if (!json_is_object(value))
		return problem_invalid(problem, "stdin must be a string or {\"base64\": ...}");
	if (json_check_members(value, fields, "stdin", problem) < 0)
		return -EINVAL;
	return put_base64(field_of(value, "base64"), "stdin", frames, problem);
}

static int put_file(const char *path, json_t *value, struct buf *frames, struct problem *problem)
{
	static const char *const fields[] = { "text", "base64", "mode", NULL };
	const json_t *text = json_is_string(value) ? value : field_of(value, "text");
	const json_t *base64 = field_of(value, "base64");
	char label[LABEL_SIZE], mode_label[LABEL_SIZE + sizeof(".mode")];
	uint64_t mode = FILE_MODE_DEFAULT;
	struct agent_msg m;

	snprintf(label, sizeof(label), "files[\"%.200s\"]", path);
	snprintf(mode_label, sizeof(mode_label), "%s.mode", label);
	if (field_copy(path, "a path in files", m.file.path, sizeof(m.file.path), problem) < 0 ||
	    json_check_members(value, fields, label, problem) < 0 ||
	    field_number(field_of(value, "mode"), mode_label, 0, FILE_MODE_MAX, &mode, problem) < 0)
		return -EINVAL;
	if (!text == !base64 || (text && !json_is_string(text)))
		return problem_invalid(problem,
				       "%s must be a string, {\"text\": ...} or {\"base64\": ...}",
				       label);
	m.type = AGENT_PUT;
	m.file.mode = mode;

	int r = field_check_room(agent_put(frames, &m), problem);

	if (r == 0)
		r = text ? put_text(text, frames, problem) :
			   put_base64(base64, label, frames, problem);
	return r ?: field_check_room(agent_put_mark(frames, AGENT_END), problem);
}

static int put_files(json_t *files, struct buf *frames, struct problem *problem)
{
	int r = 0;

	if (files && !json_is_object(files))
		return problem_invalid(problem, "files must be an object of paths and contents");
	if (json_object_size(files) > RUN_FILES_MAX)
		return problem_invalid(problem, "files has over %d entries", RUN_FILES_MAX);
	for (void *at = json_object_iter(files); at && r == 0;
	     at = json_object_iter_next(files, at))
		if (!json_is_null(json_object_iter_value(at)))
			r = put_file(json_object_iter_key(at), json_object_iter_value(at), frames,
				     problem);
	return r;
}

static void record(struct run_request *request, const char *word)
{
	record_word(request->command, sizeof(request->command), word);
}

static int take_argv(const json_t *array, struct run_request *request, struct buf *argv,
		     struct problem *problem)
{
	int r = 0;

	if (json_array_size(array) == 0)
		return problem_invalid(problem, "argv must be an array of at least one string");
	for (size_t i = 0; i < json_array_size(array) && r == 0; i++) {
		const char *word = field_string(json_array_get(array, i));

		if (!word)
			return problem_invalid(problem, "argv[%zu] must be a string with no NUL",
					       i);
		if (i == 0 && !word[0])
			return problem_invalid(problem, "argv[0] is empty");
		record(request, word);
		r = buf_put_string(argv, word);
	}
	return field_check_strings(r, "argv", problem);
}

static const struct language *language_of(const json_t *root)
{
	for (size_t i = 0; i < ARRAY_LEN(languages); i++)
		if (field_is(field_of(root, "language"), languages[i].name))
			return &languages[i];
	return NULL;
}

static int put_code(const json_t *root, struct run_request *request, struct buf *argv,
		    struct buf *frames, struct problem *problem)
{
	const struct language *language = language_of(root);
	json_t *code = field_of(root, "code");

	if (!json_is_string(code))
		return problem_invalid(problem, "code must be a string");
	if (!language)
		return problem_invalid(problem,
				       "code needs language: \"python\", \"javascript\" or \"sh\"");
	record(request, language->name);
	record(request, json_string_value(code));

	int r = buf_put_string(argv, language->program) ?: buf_put_string(argv, language->path);

	return field_check_room(r, problem) ?: put_file(language->path, code, frames, problem);
}

static int take_collect(const json_t *array, struct buf *strings, struct problem *problem)
{
	int r = 0;

	if (array && !json_is_array(array))
		return problem_invalid(problem, "collect must be an array of paths or globs");
	for (size_t i = 0; i < json_array_size(array) && r == 0; i++) {
		char label[LABEL_SIZE], path[PATH_MAX];

		snprintf(label, sizeof(label), "collect[%zu]", i);
		if (field_copy(field_string(json_array_get(array, i)), label, path, sizeof(path),
			       problem) < 0)
			return -EINVAL;
		r = buf_put_string(strings, path);
	}
	return field_check_strings(r, "collect", problem);
}

static int check_background(const json_t *root, struct problem *problem)
{
	static const char *const senseless[] = { "stdin", "collect", "max_output_bytes",
						 "output_encoding" };

	for (size_t i = 0; i < ARRAY_LEN(senseless); i++)
		if (field_of(root, senseless[i]))
			return problem_invalid(
				problem,
				"%s does not go with background; the process has routes of its own",
				senseless[i]);
	return 0;
}

static int put_start(const json_t *root, const struct run_request *request,
		     const struct agent_msg *exec, struct span env, struct buf *frames,
		     struct problem *problem)
{
	json_t *terminal = field_of(root, "terminal");
	struct process_msg m = { .type = PROCESS_START };

	m.start = (struct process_start){
		.argv = exec->exec.argv,
		.collect = exec->exec.collect,
		.env = env,
		.timeout_ms = request->timeout_ms,
		.streams = terminal ? STREAMS_TERMINAL : STREAMS_PIPES,
		.tied = !request->background,
	};
	if ((request->background && check_background(root, problem) < 0) ||
	    field_name(root, "tag", m.start.tag, sizeof(m.start.tag), problem) < 0 ||
	    (terminal && field_size(terminal, "terminal", &m.start.size, problem) < 0))
		return -EINVAL;
	if (env.len + m.start.argv.len + m.start.collect.len > 2 * AGENT_STRINGS_MAX)
		return problem_invalid(problem,
				       "argv, env and collect are over %llu bytes together",
				       2 * AGENT_STRINGS_MAX);
	return field_check_room(process_msg_put(frames, &m), problem);
}

static int put_exec(const json_t *root, struct run_request *request, struct span env,
		    struct buf *frames, struct problem *problem)
{
	cleanup_buf struct buf argv = BUF_INIT(AGENT_STRINGS_MAX);
	cleanup_buf struct buf collect = BUF_INIT(AGENT_STRINGS_MAX);
	const json_t *array = field_of(root, "argv");
	struct agent_msg m;

	if (!array == !field_of(root, "code"))
		return problem_invalid(problem, "give either argv or code%s",
				       array ? ", not both" : "");
	if (array && field_of(root, "language"))
		return problem_invalid(problem, "language goes with code, not with argv");

	int r = array ? take_argv(array, request, &argv, problem) :
			put_code(root, request, &argv, frames, problem);

	if (r == 0)
		r = take_collect(field_of(root, "collect"), &collect, problem);
	if (r < 0)
		return r;
	m.type = AGENT_EXEC;
	m.exec.argv = buf_span(&argv);
	m.exec.collect = buf_span(&collect);
	r = request->kind == RUN_ONCE ? field_check_room(agent_put(frames, &m), problem) :
					put_start(root, request, &m, env, frames, problem);
	request->collects = collect.len > 0;
	request->terminal = field_of(root, "terminal");
	request->exec_end = frames->len;
	return r;
}

static int describe(const json_t *root, struct run_request *request, const struct buf *frames,
		    struct problem *problem)
{
	const struct language *language = language_of(root);
	struct deed_code code;

	if (language)
		code = (struct deed_code){ language->name, language->path,
					   json_span(field_of(root, "code")) };
	/* An approver must know of a terminal, which opens more than any code. */
	return deed_of_start(buf_span(frames), language && !request->terminal ? &code : NULL,
			     &request->deed, problem);
}

int run_request_parse(struct span text, struct run_request *request, struct buf *frames,
		      struct problem *problem)
{
	static const char *const run_fields[] = { COMMON_FIELDS, "template", "network", "secrets",
						  "volumes",	 "policy",   NULL };
	static const char *const exec_fields[] = { COMMON_FIELDS, "tag", "background", "terminal",
						   NULL };
	cleanup_json json_t *root = json_load_object(text, "the request", problem);
	cleanup_buf struct buf env = BUF_INIT(AGENT_STRINGS_MAX);
	bool once = request->kind == RUN_ONCE;

	/* An exec's variables go with its START, so that a list of processes can show them. */
	if (!root ||
	    json_check_members(root, once ? run_fields : exec_fields, "the request", problem) < 0 ||
	    take_options(root, request, problem) < 0 ||
	    mounts_read(root, DIALECT_V1, &request->mounts, problem) < 0 ||
	    wish_read_v1(root, &request->wish, problem) < 0 ||
	    own_policy_read(root, &request->policy, problem) < 0 ||
	    field_env(field_of(root, "env"), "env", &env, problem) < 0 ||
	    put_context(root, once ? buf_span(&env) : span_of(NULL, 0), frames, problem) < 0 ||
	    put_files(field_of(root, "files"), frames, problem) < 0 ||
	    put_exec(root, request, buf_span(&env), frames, problem) < 0)
		return -EINVAL;
	return put_stdin(field_of(root, "stdin"), frames, problem) ?:
		       describe(root, request, frames, problem);
}

int run_request_add_variables(struct run_request *request, struct span variables,
			      struct buf *frames, struct problem *problem)
{
	cleanup_buf struct buf env = BUF_INIT(AGENT_STRINGS_MAX);
	struct buf fresh = BUF_INIT(frames->max);
	struct agent_msg m;
	int len = agent_take(buf_span(frames), &m);

	if (len <= 0 || m.type != AGENT_CONTEXT) {
		m = (struct agent_msg){ .type = AGENT_CONTEXT };
		len = 0;
	}

	int r = buf_put(&env, variables.data, variables.len) ?:
			buf_put(&env, m.context.env.data, m.context.env.len);

	if (r < 0)
		return field_check_strings(r, "env, with the variables of secrets,", problem);
	m.context.env = buf_span(&env);
	if (agent_put(&fresh, &m) < 0 ||
	    buf_put(&fresh, frames->data + len, frames->len - len) < 0) {
		buf_done(&fresh);
		return problem_no_memory(problem);
	}
	request->exec_end += fresh.len - frames->len;
	buf_done(frames);
	*frames = fresh;
	return 0;
}

int run_request_add_mounts(struct run_request *request, const struct volume_mounts *mounts,
			   struct buf *frames, struct problem *problem)
{
	struct buf fresh = BUF_INIT(frames->max);

	if (mounts_put(&fresh, mounts) < 0 || buf_put(&fresh, frames->data, frames->len) < 0) {
		buf_done(&fresh);
		return problem_no_memory(problem);
	}
	request->exec_end += fresh.len - frames->len;
	buf_done(frames);
	*frames = fresh;
	return 0;
}

int run_request_parse_control(json_t *root, struct buf *frames, struct problem *problem)
{
	json_t *size = field_of(root, "resize"), *signal = field_of(root, "signal");

	if (put_stdin(field_of(root, "stdin"), frames, problem) < 0 ||
	    (size && put_resize(size, "resize", frames, problem) < 0))
		return -EINVAL;
	return signal ? put_signal(signal, frames, problem) : 0;
}

int run_request_parse_line(struct span line, const struct run_request *request, struct buf *frames,
			   struct problem *problem)
{
	static const char *const run_fields[] = { "stdin", NULL };
	static const char *const exec_fields[] = { "stdin", "resize", "signal", NULL };
	static const char what[] = "a line after the first";
	cleanup_json json_t *root = json_load_object(line, what, problem);

	if (!root || json_check_members(root, request->kind == RUN_ONCE ? run_fields : exec_fields,
					what, problem) < 0)
		return -EINVAL;
	return run_request_parse_control(root, frames, problem);
}

int run_request_parse_attach(struct span query, uint32_t pid, struct run_request *request,
			     struct buf *frames, struct problem *problem)
{
	static const char *const names[] = { "stdout_offset", "stderr_offset", "output_encoding",
					     NULL };
	struct process_msg m = { .type = PROCESS_ATTACH, .attach.which.pid = pid };
	char encoding[LABEL_SIZE];

	if (query_check(query, names, problem) < 0 ||
	    query_text(query, "output_encoding", encoding, sizeof(encoding), problem) < 0)
		return -EINVAL;
	for (int i = 0; i < OUTPUTS; i++)
		if (query_number(query, names[i], 0, PROCESS_OFFSET_MAX, &m.attach.offsets[i],
				 problem) < 0)
			return -EINVAL;
	*request = (struct run_request){ .kind = RUN_ATTACH,
					 .base64 = strcmp(encoding, "base64") == 0 };
	if (encoding[0] && !request->base64 && strcmp(encoding, "utf-8") != 0)
		return problem_invalid(problem, ENCODINGS);
	selector_describe(&m.attach.which, request->command, sizeof(request->command));

	int r = process_msg_put(frames, &m);

	request->exec_end = frames->len;
	return field_check_room(r, problem);
}
