#include "cli/node/dev_ceiling.h"

#include <libgen.h>

#include "cli/api/api.h"
#include "cli/command.h"
#include "cli/node/config_file.h"
#include "cli/terminal/text.h"
#include "lib/config/node_config.h"
#include "lib/file.h"

/* Where QEMU's user network shows the loopback of the machine that it runs on. */
#define HOST_ADDRESS "10.0.2.2"

static const struct {
	const char *option, *key;
} lists[DEV_LISTS] = {
	[DEV_ALLOW] = { "--allow", "allow" },
	[DEV_ALLOW_BUILD] = { "--allow-build", "build" },
};

static bool is_loopback(const struct rule *rule)
{
	const char *last = strrchr(rule->name, '.');
	struct ip v4, v6;

	ip_parse_prefixed("127.0.0.0/8", &v4);
	ip_parse("::1", &v6);
	if (rule->kind == RULE_RANGE)
		return ip_contains(&v4, &rule->range) || ip_contains(&v6, &rule->range);
	return strcmp(last ? last + 1 : rule->name, "localhost") == 0;
}

void dev_ceiling_option(enum dev_list list, struct buf *rules)
{
	const char *option = lists[list].option;
	struct error err;
	struct rule rule;

	if (rules_add(rules, optarg, &err) < 0)
		usage_error("%s \"%s\": %s", option, optarg, err.text);
	if (rule_parse(optarg, &rule, &err) < 0 || !is_loopback(&rule))
		return;
	rule.kind = RULE_RANGE;
	ip_parse(HOST_ADDRESS, &rule.range);
	usage_error("%s \"%s\": to a dev node's sandboxes this machine is " HOST_ADDRESS
		    "; write %s %s, and connect to that address",
		    option, optarg, option, text_quoted(rule_text(&rule).text).text);
}

/* As a YAML member on one line. */
static int put_list(struct buf *out, const char *key, struct span rules)
{
	int r = buf_put(out, key, strlen(key)) ?: buf_put(out, ": ['", strlen(": ['"));

	for (size_t i = 0; r == 0 && i + 1 < rules.len; i++) {
		const char *text = (const char *)rules.data + i;
		struct span piece = !*text	  ? span_text("', '") :
				    *text == '\'' ? span_text("''") :
						    span_of(text, 1);

		r = buf_put(out, piece.data, piece.len);
	}
	return r ?: buf_put(out, "']", sizeof("']"));
}

/* Whether it has no mistakes, and those rules as that list. */
static bool allows_just(struct span config, enum dev_list list, struct span rules)
{
	struct node_config parsed;
	struct error ignored;

	return node_config_parse(config, &parsed, &ignored) == 0 &&
	       span_equal(rule_list_span(list == DEV_ALLOW ? &parsed.egress.allow :
							     &parsed.egress.build),
			  rules);
}

int dev_ceiling_add(struct buf *config, enum dev_list list, struct span rules, struct error *err)
{
	cleanup_buf struct buf member = CONFIG_TEXT_INIT, made = CONFIG_TEXT_INIT;

	if (put_list(&member, lists[list].key, rules) < 0)
		return fail(err, -ENOMEM, "out of memory");

	int r = config_text_add(buf_span(config), "egress", (const char *)member.data, &made, err);

	if (r == -EEXIST)
		return fail(err, r, "%s; add the rules there, or remove it to use %s", err->text,
			    lists[list].option);
	if (r < 0 || !allows_just(buf_span(&made), list, rules))
		return fail(
			err, -EINVAL,
			"its layout or size leaves no place for %s; write the rules in its egress.%s",
			lists[list].option, lists[list].key);
	buf_done(config);
	*config = made;
	made = CONFIG_TEXT_INIT;
	return 0;
}

bool dev_ceiling_is_open(struct span config)
{
	struct node_config parsed;
	struct error ignored;

	return node_config_parse(config, &parsed, &ignored) == 0 &&
	       parsed.egress.allow.len + parsed.egress.build.len > 0;
}

void dev_ceiling_compare(const struct endpoint *node, const struct dev_dir *dir, enum dev_list list,
			 struct span rules)
{
	const char *option = lists[list].option, *key = lists[list].key;
	cleanup_json json_t *answer = NULL;
	struct error err;

	if (api_get(node, "/v1/node/config", API_WAIT_MS, &answer, &err) < 0)
		say("cannot tell whether %s is in force: %s", option, err.text);
	else if (allows_just(span_text(json_text(answer, "config")), list, rules))
		return;
	else if (strcmp(json_text(answer, "source"), config_source_name(SOURCE_APPLIED)) == 0)
		say("%s is not in force: the node keeps what `kiln config apply` gave it, with another egress.%s; change it the same way",
		    option, key);
	else
		say("%s is not in force: it was started with another egress.%s; to change that, run `kiln dev down%s` first",
		    option, key, dir->option);
}

void dev_ceiling_warn(const struct endpoint *node, struct span config)
{
	cleanup_dev_dir struct dev_dir dir = DEV_DIR_INIT;
	cleanup_buf struct buf booted = CONFIG_TEXT_INIT;
	struct endpoint copy = *node, dev;
	struct error ignored;

	/* A dev node's CA is in its directory. */
	if (dev_ceiling_is_open(config) &&
	    dev_dir_open(&dir, dirname(copy.ca), false, &ignored) == 0 &&
	    endpoint_of_dev(&dev, &dir, &ignored) == 0 && strcmp(dev.port, node->port) == 0 &&
	    file_read(dir.fd, DEV_CONFIG, &booted) == 0 && !dev_ceiling_is_open(buf_span(&booted)))
		say("warning: this dev node was started with no egress.allow, so its QEMU lets nothing out; "
		    "run `kiln dev down`, and `kiln dev up` with this file as --config");
}
