#include "cli/crew/apply_file.h"

#include <strings.h>

#include "cli/json.h"
#include "cli/terminal/text.h"
#include "lib/aws/keys.h"
#include "lib/config/sizing.h"
#include "lib/config/value.h"
#include "lib/msg/secret_msg.h"
#include "lib/msg/template_msg.h"
#include "lib/text/ascii.h"
#include "lib/text/time_text.h"
#include "lib/tls/pki.h"

#define ABSENT "absent"
#define VARIABLE_CHARACTERS ALPHANUMERIC "_"

typedef int check_fn(const char *text, struct error *err);

/* Appends a new element, which the result holds. NULL for lack of memory, which json_set() then reports. */
static json_t *add(json_t *wanted, const char *kind, const struct config_value *value,
		   const char *tenant)
{
	json_t *one = json_pack("{s:I,s:s*}", "line", (json_int_t)value->line, "tenant", tenant);

	return json_array_append_new(json_object_get(wanted, kind), one) < 0 ? NULL : one;
}

static bool says_absent(const struct config_value *value)
{
	return value->node && value->node->type == YAML_SCALAR_NODE &&
	       strcasecmp((const char *)value->node->data.scalar.value, ABSENT) == 0;
}

/* It may be absent. check may be NULL. */
static int take(json_t *object, const char *key, const struct config_value *value, check_fn *check,
		struct error *err)
{
	const char *text = NULL;
	struct error why;

	if (config_text(value, &text, err) < 0)
		return -EINVAL;
	if (text && !text[0])
		return config_fail(value, err, "is empty");
	if (text && check && check(text, &why) < 0)
		return config_fail(value, err, "%s", why.text);
	return text ? json_set(object, key, json_string(text), err) : 0;
}

static int take_member(json_t *object, const struct config_value *map, const char *key,
		       check_fn *check, struct error *err)
{
	struct config_value value = config_member(map, key);

	return take(object, key, &value, check, err);
}

static int take_flag(json_t *object, const struct config_value *map, const char *key, bool usual,
		     struct error *err)
{
	struct config_value value = config_member(map, key);
	struct setting flag = { usual, 0 };

	return config_bool(&value, &flag, err) ?:
						 json_set(object, key, json_boolean(flag.value), err);
}

static int check_variable(const char *text, struct error *err)
{
	return text[strspn(text, VARIABLE_CHARACTERS)] ?
		       fail(err, -EINVAL,
			    "must be the name of an environment variable, with no $") :
		       0;
}

static int check_time(const char *text, struct error *err)
{
	uint64_t unused;

	return time_read(text, &unused) < 0 ?
		       fail(err, -EINVAL, "must be a time like 2030-01-31T12:00:00Z") :
		       0;
}

static int check_serial(const char *text, struct error *err)
{
	struct peer unused;

	return pki_serial(text, &unused, err);
}

static int read_policy(json_t *wanted, const struct config_value *map, const char *tenant,
		       struct error *err)
{
	struct config_value value = config_member(map, "policy");

	if (!value.node)
		return 0;

	json_t *one = add(wanted, "policies", &value, tenant);

	if (value.node->type != YAML_SCALAR_NODE)
		return config_fail(&value, err, "must be the name of a policy's file, or " ABSENT);
	return says_absent(&value) ? json_set(one, ABSENT, json_true(), err) :
				     take(one, "file", &value, NULL, err);
}

static int read_hosts(json_t *fields, const struct config_value *secret, struct error *err)
{
	struct config_value list = config_member(secret, "hosts");
	cleanup_buf struct buf rules = BUF_INIT(SECRET_HOSTS_BYTES_MAX);
	cleanup_json json_t *hosts = json_array();
	int r = config_list(&list, "[api.example.com]", err);

	for (size_t i = 0; r == 0 && i < config_count(&list); i++) {
		struct config_value item = config_item(&list, i);
		const char *rule = "";
		struct error why;

		if (config_text(&item, &rule, err) < 0)
			return -EINVAL;
		if (secret_hosts_add(&rules, rule, &why) < 0)
			return config_fail(&item, err, "%s", why.text);
		if (json_array_append_new(hosts, json_string(rule)) < 0)
			return fail(err, -ENOMEM, "out of memory");
	}
	return r < 0 || json_array_size(hosts) == 0 ?
		       r :
		       json_set(fields, "hosts", json_incref(hosts), err);
}

static int read_secret(json_t *one, const struct config_value *value, struct error *err)
{
	static const char *const keys[] = { "file",	"env",	      "hosts", "header",
					    "aws_role", "expires_at", NULL };
	cleanup_json json_t *fields = json_object();

	if (says_absent(value))
		return json_set(one, ABSENT, json_true(), err);
	if (value->node->type != YAML_MAPPING_NODE || config_member(value, "value").node)
		return config_fail(value, err,
				   "a secret's value is never in this file; write such as {env: "
				   "TOKEN, hosts: [api.example.com]}, or file in place of env");

	int r = config_map(value, keys, err);

	r = r ?: take_member(one, value, "file", NULL, err);
	r = r ?: take_member(one, value, "env", check_variable, err);
	r = r ?: take_member(fields, value, "header", secret_header_check, err);
	r = r ?: take_member(fields, value, "aws_role", aws_role_check, err);
	r = r ?: take_member(fields, value, "expires_at", check_time, err);
	r = r ?: read_hosts(fields, value, err);
	if (r < 0)
		return r;

	bool is_role = json_object_get(fields, "aws_role");
	int sources = !!json_object_get(one, "file") + !!json_object_get(one, "env");

	if (sources > 1 || (sources == 0 && !is_role))
		return config_fail(value, err, "needs one of file and env, for its value");
	if (!is_role && !json_object_get(fields, "hosts"))
		return config_fail(value, err, "needs hosts, to which it may be sent");
	if (is_role && json_object_get(fields, "header"))
		return config_fail(value, err, "an AWS role takes no header");
	return json_set(one, "fields", json_incref(fields), err);
}

static int read_secrets(json_t *wanted, const struct config_value *parent, const char *tenant,
			struct error *err)
{
	struct config_value map = config_member(parent, "secrets");
	int r = config_map(&map, NULL, err);

	for (size_t i = 0; r == 0 && i < config_count(&map); i++) {
		const char *name, *other;
		struct config_value value = config_member_at(&map, i, &name);
		json_t *one = add(wanted, "secrets", &value, tenant);
		struct error why;

		/* It is not quoted, as it may be NAME=VALUE. */
		if (secret_name_check(name, &why) < 0)
			return fail(err, -EINVAL, "line %u: %s", value.line, why.text);
		for (size_t before = 0; before < i; before++) {
			config_member_at(&map, before, &other);
			if (strcasecmp(name, other) == 0)
				return config_fail(&value, err,
						   "differs from %s only in letter case", other);
		}
		r = json_set(one, "name", json_string(name), err) ?: read_secret(one, &value, err);
	}
	return r;
}

static int read_tenants(json_t *wanted, const struct config_value *root, struct error *err)
{
	struct config_value map = config_member(root, "tenants");
	int r = config_map(&map, NULL, err);

	for (size_t i = 0; r == 0 && i < config_count(&map); i++) {
		const char *name;
		struct config_value value = config_member_at(&map, i, &name);

		if (!tenant_name_is_sound(name))
			return config_fail(
				&value, err,
				"a tenant's name is 1 to %d letters, digits, spaces, dots, "
				"dashes and underscores",
				TENANT_NAME_MAX);
		r = config_map(&value, (const char *[]){ "policy", "secrets", NULL }, err);
		r = r ?: read_policy(wanted, &value, name, err);
		r = r ?: read_secrets(wanted, &value, name, err);
	}
	return r;
}

static int read_sizes(json_t *one, const struct config_value *map, struct error *err)
{
	static const struct {
		const char *key;
		enum units units;
		uint64_t min, max;
	} sizes[] = { { "cpus", UNITS_COUNT, 1, SANDBOX_CPUS_MAX },
		      { "memory", UNITS_BYTES, SANDBOX_MEMORY_MIN, SANDBOX_MEMORY_MAX },
		      { "disk", UNITS_BYTES, SANDBOX_DISK_MIN, SANDBOX_DISK_MAX },
		      { "warm", UNITS_COUNT, 0, SLOTS_MAX } };
	int r = 0;

	for (size_t i = 0; r == 0 && i < ARRAY_LEN(sizes); i++) {
		struct config_value value = config_member(map, sizes[i].key);
		struct setting number = { 0, 0 };

		r = config_number(&value, sizes[i].units, sizes[i].min, sizes[i].max, &number, err);
		if (r == 0 && number.line)
			r = json_set(one, sizes[i].key,
				     json_string(units_text(sizes[i].units, number.value).text),
				     err);
	}
	return r;
}

static int read_arguments(json_t *one, const struct config_value *template, struct error *err)
{
	struct config_value map = config_member(template, "args");
	cleanup_json json_t *arguments = json_object();
	int r = config_map(&map, NULL, err);

	for (size_t i = 0; r == 0 && i < config_count(&map); i++) {
		const char *name, *text = "";
		struct config_value value = config_member_at(&map, i, &name);

		if (!name[0] || strchr(name, '='))
			return config_fail(&value, err, "is not the name of an ARG");
		r = config_text(&value, &text, err) ?:
			    json_set(arguments, name, json_string(text), err);
	}
	return r ?: json_set(one, "args", json_incref(arguments), err);
}

#define TEMPLATE_KEYS "cpus", "memory", "disk", "warm", "revision"
#define RECIPE_KEYS TEMPLATE_KEYS, "shared", "start", "ready"
#define REGISTRY_KEYS "username", "password_env", "ca", "plain_http"

/* The first of each one's keys is its own name. */
static const char *const template_kinds[][16] = {
	{ "build", "dockerfile", "args", RECIPE_KEYS, REGISTRY_KEYS },
	{ "import", "reference", RECIPE_KEYS },
	{ "image", RECIPE_KEYS, REGISTRY_KEYS },
	{ "add", TEMPLATE_KEYS },
	{ ABSENT, "shared" },
};

static int read_recipe(json_t *one, const struct config_value *value, const char *kind,
		       struct error *err)
{
	static const char *const texts[] = { "dockerfile", "reference", "start",   "ready",
					     "username",   "ca",	"revision" };
	struct config_value source = config_member(value, kind);
	int r = json_set(one, "kind", json_string(kind), err) ?:
			take(one, "source", &source, NULL, err);

	for (size_t i = 0; i < ARRAY_LEN(texts); i++)
		r = r ?: take_member(one, value, texts[i], NULL, err);
	r = r ?: take_member(one, value, "password_env", check_variable, err);
	r = r ?: take_flag(one, value, "plain_http", false, err);
	r = r ?: read_sizes(one, value, err) ?: read_arguments(one, value, err);
	if (r == 0 && !json_object_get(one, "username") != !json_object_get(one, "password_env"))
		return config_fail(value, err, "needs both username and password_env, or neither");
	return r;
}

static int read_template(json_t *one, const struct config_value *value, struct error *err)
{
	const char *const *keys = NULL;

	if (says_absent(value))
		return json_set(one, ABSENT, json_true(), err) ?:
			       json_set(one, "shared", json_true(), err);
	for (size_t i = 0; value->node->type == YAML_MAPPING_NODE && i < ARRAY_LEN(template_kinds);
	     i++)
		if (!keys && config_member(value, template_kinds[i][0]).node)
			keys = template_kinds[i];
	if (!keys)
		return config_fail(value, err,
				   "needs one of build, import, image and add, as in {build: DIR}; "
				   "or write " ABSENT);

	int r = config_map(value, keys, err) ?: take_flag(one, value, "shared", true, err);

	if (r < 0 || strcmp(keys[0], ABSENT) != 0)
		return r ?: read_recipe(one, value, keys[0], err);
	r = take_flag(one, value, ABSENT, true, err);
	return r < 0 || json_is_true(json_object_get(one, ABSENT)) ?
		       r :
		       config_fail(value, err, ABSENT " can only be true");
}

static int read_templates(json_t *wanted, const struct config_value *root, struct error *err)
{
	struct config_value map = config_member(root, "templates");
	int r = config_map(&map, NULL, err);

	for (size_t i = 0; r == 0 && i < config_count(&map); i++) {
		const char *name;
		struct config_value value = config_member_at(&map, i, &name);
		json_t *one = add(wanted, "templates", &value, NULL);

		r = config_check_name(&value, name, TEMPLATE_NAME_EXTRA, TEMPLATE_NAME_SIZE, err);
		r = r							  ?:
			    json_set(one, "name", json_string(name), err) ?:
			    read_template(one, &value, err);
	}
	return r;
}

static int read_revocations(json_t *wanted, const struct config_value *root, struct error *err)
{
	static const char *const lists[] = { "certificates", "serials", "crls", NULL };
	static const char *const keys[] = { "certificate", "serial", "crl" };
	struct config_value map = config_member(root, "revoke");
	int r = config_map(&map, lists, err);

	for (size_t kind = 0; r == 0 && lists[kind]; kind++) {
		struct config_value list = config_member(&map, lists[kind]);
		bool of_serials = strcmp(keys[kind], "serial") == 0;

		r = config_list(&list, of_serials ? "[1a2b]" : "[old.pem]", err);
		for (size_t i = 0; r == 0 && i < config_count(&list); i++) {
			struct config_value item = config_item(&list, i);

			r = take(add(wanted, "revocations", &item, NULL), keys[kind], &item,
				 of_serials ? check_serial : NULL, err);
		}
	}
	return r;
}

int apply_file_parse(struct span text, json_t **wanted, struct error *err)
{
	static const char *const keys[] = { "policy",	 "tenants", "secrets",
					    "templates", "revoke",  NULL };
	cleanup_document yaml_document_t document = {};
	cleanup_json json_t *all = json_pack("{s:[],s:[],s:[],s:[]}", "policies", "secrets",
					     "templates", "revocations");
	int r = all ? config_document_load(text, &document, err) :
		      fail(err, -ENOMEM, "out of memory");

	if (r < 0)
		return r;

	struct config_value root = config_root(&document);

	r = config_map(&root, keys, err) ?: read_policy(all, &root, NULL, err);
	r = r ?: read_secrets(all, &root, NULL, err) ?: read_tenants(all, &root, err);
	r = r ?: read_templates(all, &root, err) ?: read_revocations(all, &root, err);
	if (r == 0)
		*wanted = json_incref(all);
	return r;
}
