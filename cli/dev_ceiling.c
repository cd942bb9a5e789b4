#include "cli/dev_ceiling.h"

#include <libgen.h>

#include "cli/api.h"
#include "cli/command.h"
#include "cli/config_file.h"
#include "cli/text.h"
#include "lib/config/node_config.h"
#include "lib/file.h"

/* Where QEMU's user network shows the loopback of the machine that it runs on. */
#define HOST_ADDRESS "10.0.2.2"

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

void dev_ceiling_option(struct buf *rules)
{
	struct error err;
	struct rule rule;

	if (rules_add(rules, optarg, &err) < 0)
		usage_error("--allow \"%s\": %s", optarg, err.text);
	if (rule_parse(optarg, &rule, &err) < 0 || !is_loopback(&rule))
		return;
	rule.kind = RULE_RANGE;
	ip_parse(HOST_ADDRESS, &rule.range);
	usage_error("--allow \"%s\": to a dev node's sandboxes this machine is " HOST_ADDRESS
		    "; write --allow %s, and connect to that address",
		    optarg, text_quoted(rule_text(&rule).text).text);
}

/* As a YAML member on one line. */
static int put_allow(struct buf *out, struct span rules)
{
	int r = buf_put(out, "allow: ['", strlen("allow: ['"));

	for (size_t i = 0; r == 0 && i + 1 < rules.len; i++) {
		const char *text = (const char *)rules.data + i;
		struct span piece = !*text	  ? span_text("', '") :
				    *text == '\'' ? span_text("''") :
						    span_of(text, 1);

		r = buf_put(out, piece.data, piece.len);
	}
	return r ?: buf_put(out, "']", sizeof("']"));
}

/* Whether it has no mistakes, and those rules as its ceiling. */
static bool allows_just(struct span config, struct span rules)
{
	struct node_config parsed;
	struct error ignored;

	return node_config_parse(config, &parsed, &ignored) == 0 &&
	       span_equal(rule_list_span(&parsed.egress.allow), rules);
}

int dev_ceiling_add(struct buf *config, struct span rules, struct error *err)
{
	cleanup_buf struct buf member = CONFIG_TEXT_INIT, made = CONFIG_TEXT_INIT;

	if (put_allow(&member, rules) < 0)
		return fail(err, -ENOMEM, "out of memory");

	int r = config_text_add(buf_span(config), "egress", (const char *)member.data, &made, err);

	if (r == -EEXIST)
		return fail(err, r, "%s; add the rules there, or remove it to use --allow",
			    err->text);
	if (r < 0 || !allows_just(buf_span(&made), rules))
		return fail(
			err, -EINVAL,
			"its layout or size leaves no place for --allow; write the rules in its egress.allow");
	buf_done(config);
	*config = made;
	made = CONFIG_TEXT_INIT;
	return 0;
}

bool dev_ceiling_is_open(struct span config)
{
	struct node_config parsed;
	struct error ignored;

	return node_config_parse(config, &parsed, &ignored) == 0 && parsed.egress.allow.len > 0;
}

void dev_ceiling_compare(const struct endpoint *node, const struct dev_dir *dir, struct span rules)
{
	cleanup_json json_t *answer = NULL;
	struct error err;

	if (api_get(node, "/v1/node/config", API_WAIT_MS, &answer, &err) < 0)
		say("cannot tell whether --allow is in force: %s", err.text);
	else if (allows_just(span_text(json_text(answer, "config")), rules))
		return;
	else if (strcmp(json_text(answer, "source"), config_source_name(SOURCE_APPLIED)) == 0)
		say("--allow is not in force: the node keeps what `kiln config apply` gave it, with another egress.allow; change it the same way");
	else
		say("--allow is not in force: it was started with another egress.allow; to change that, run `kiln dev down%s` first",
		    dir->option);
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
