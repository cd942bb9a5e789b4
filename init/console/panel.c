#include "init/console/panel.h"

#include <assert.h>
#include <stdarg.h>
#include <stdio.h>
#include <time.h>

#include "lib/text/plain_text.h"
#include "lib/version.h"

#define EXPIRY_WARNING_S (30 * 86400)

struct words {
	char text[80];
};

static struct panel_item *add(struct panel *panel, const char *label, enum tone tone)
{
	assert(panel->count < PANEL_ITEMS_MAX);

	struct panel_item *item = &panel->items[panel->count++];

	*item = (struct panel_item){ .label = label, .tone = tone };
	return item;
}

__attribute__((format(printf, 2, 3))) static void say(struct panel_item *item, const char *format,
						      ...)
{
	char raw[2 * PANEL_TEXT_SIZE];
	size_t len = stpcpy(raw, item->text) - raw;
	va_list args;

	va_start(args, format);
	vsnprintf(raw + len, sizeof(raw) - len, format, args);
	va_end(args);
	plain_text(item->text, sizeof(item->text), span_text(raw));
}

static struct panel_item *warning(struct panel *panel)
{
	return add(panel, "Warning", TONE_WARNING);
}

static struct words size_words(uint64_t bytes)
{
	struct words out;

	if (bytes < GIB)
		snprintf(out.text, sizeof(out.text), "%llu MiB", bytes / MIB);
	else
		snprintf(out.text, sizeof(out.text), "%.1f GiB", (double)bytes / GIB);
	return out;
}

static struct words time_words(uint64_t time_s)
{
	time_t seconds = (time_t)MIN(time_s, UINT32_MAX);
	struct words out;
	struct tm t = {};

	gmtime_r(&seconds, &t);
	strftime(out.text, sizeof(out.text), "%Y-%m-%d %H:%M UTC", &t);
	return out;
}

/* As a URL has it: no prefix length, and brackets around IPv6. */
static struct words endpoint_words(const char *address)
{
	struct words out;

	snprintf(out.text, sizeof(out.text), strchr(address, ':') ? "[%.*s]:%d" : "%.*s:%d",
		 (int)strcspn(address, "/"), address, NODE_PORT);
	return out;
}

static uint32_t templates_in(const struct node_status *node, enum template_state state)
{
	uint32_t count = 0;

	for (uint32_t i = 0; i < node->template_count; i++)
		count += node->templates[i].state == state;
	return count;
}

static void say_templates(struct panel_item *item, const char *before,
			  const struct node_status *node, enum template_state state)
{
	for (uint32_t i = 0; i < node->template_count; i++) {
		if (node->templates[i].state == state) {
			say(item, "%s%s", before, node->templates[i].name);
			before = ", ";
		}
	}
}

/* Until the keeper has spoken, what the node lacks may only be late. */
static bool identity_known(const struct node_status *node)
{
	return node->identity.fingerprint[0];
}

static void add_health(struct panel *panel, const struct panel_view *view)
{
	const struct node_status *node = view->node;
	bool reachable = network_first_address(&node->network) && node->identity.trusts_ca;

	if (view->stopping)
		say(add(panel, "Health", TONE_WARNING), "shutting down");
	else if (node->problem[0])
		say(add(panel, "Health", TONE_BAD), "not ready: %s", node->problem);
	else if (node->state.locked)
		say(add(panel, "Health", TONE_WARNING),
		    node->state.unlocking ? "unlocking" : "locked");
	else if (node->ready && reachable)
		say(add(panel, "Health", TONE_GOOD), "ready");
	else if (node->ready)
		say(add(panel, "Health", TONE_WARNING), "ready, but nobody can reach it yet");
	else if (templates_in(node, TEMPLATE_BAKING) > 0)
		say_templates(add(panel, "Health", TONE_WARNING), "baking ", node, TEMPLATE_BAKING);
	else
		say(add(panel, "Health", TONE_WARNING), "starting");
}

static void add_addresses(struct panel *panel, const struct network_status *network)
{
	bool online = network_first_address(network);
	struct panel_item *item = add(panel, "Address", online ? TONE_STRONG : TONE_WARNING);
	const char *before = online ? "" : "; link-local: ";

	if (!online)
		say(item, "no network%s%s", network->problem[0] ? ": " : " yet", network->problem);
	for (uint32_t i = 0; i < network->address_count; i++) {
		const char *address = network->addresses[i].address;

		if (online && address_is_link_local(address))
			continue;
		say(item, "%s%s (%s)", before, endpoint_words(address).text,
		    network->addresses[i].interface);
		before = ", ";
	}
}

static void add_pool(struct panel *panel, const struct panel_view *view)
{
	const struct node_status *node = view->node;
	struct panel_item *item = add(panel, "Pool", TONE_PLAIN);
	uint32_t warm = node->enlisted[SLOT_WARM];
	uint32_t busy = node->revived[SLOT_BUSY] + node->enlisted[SLOT_BUSY];

	if (node->pool_bytes == 0) {
		say(item, "none yet");
		return;
	}
	for (uint32_t i = 0; i < node->template_count; i++) {
		warm += node->templates[i].slots[SLOT_WARM];
		busy += node->templates[i].slots[SLOT_BUSY];
	}
	say(item, "%s", size_words(node->pool_bytes).text);
	if (!view->steady)
		say(item, ", %s in use: %u warm, %u busy, %u queued",
		    size_words(node->reserved_bytes).text, warm, busy, node->queued);
	if (templates_in(node, TEMPLATE_READY) > 0)
		say_templates(add(panel, "", TONE_PLAIN), "templates: ", node, TEMPLATE_READY);
}

static void add_disk(struct panel *panel, const struct panel_view *view)
{
	const struct state_status *state = &view->node->state;
	struct panel_item *item = add(panel, "State", TONE_PLAIN);

	if (state->locked)
		say(item, state->needs_first_key ? "to be encrypted; it has no key yet" :
						   "encrypted, and locked");
	else if (state->disks == 0)
		say(item, "no disk is mounted");
	else
		say(item, "%u %sdisk%s", state->disks, state->encrypted ? "encrypted " : "",
		    state->disks > 1 ? "s" : "");
	if (state->disks > 0 && !view->steady)
		say(item, ", %s free of %s", size_words(state->free_bytes).text,
		    size_words(state->bytes).text);
}

static void add_config(struct panel *panel, const struct identity_status *identity)
{
	static const char *const sources[CONFIG_SOURCES] = {
		[SOURCE_NONE] = "none was found",
		[SOURCE_FW_CFG] = "from QEMU's fw_cfg",
		[SOURCE_CIDATA] = "from the cidata drive",
		[SOURCE_BOOT_PARTITION] = "from the boot partition",
		[SOURCE_INITRAMFS] = "from the initramfs",
		[SOURCE_USER_DATA] = "from the provider's user-data",
		[SOURCE_APPLIED] = "from `kiln config apply`",
	};

	say(add(panel, "Config", TONE_PLAIN), "%s%s%s", sources[identity->config_source],
	    identity->config_on_trial ? "; on trial" : "",
	    identity->reboot_needed ? "; a change of disks waits for a reboot" : "");
}

static void add_expiry(struct panel *panel, const char *whose, uint64_t end_s, uint64_t now_s)
{
	if (end_s > 0 && end_s <= now_s + EXPIRY_WARNING_S)
		say(warning(panel), "%s certificate %s %s", whose,
		    end_s < now_s ? "expired on" : "expires on", time_words(end_s).text);
}

static void add_warnings(struct panel *panel, const struct panel_view *view)
{
	const struct node_status *node = view->node;
	const struct identity_status *identity = &node->identity;
	const char *const texts[] = { network_first_address(&node->network) ?
					      node->network.problem :
					      "",
				      identity->warning, node->state.warning };

	if (identity_known(node) && !identity->trusts_ca)
		say(warning(panel), "no CA is trusted, so nobody is let in");
	else if (identity_known(node) && !identity->enrolled)
		say(warning(panel), "not enrolled: clients cannot check that this is your node");
	for (size_t i = 0; i < ARRAY_LEN(texts); i++)
		if (texts[i][0])
			say(warning(panel), "%s", texts[i]);
	add_expiry(panel, "the node's", identity->cert_not_after_s, view->now_s);
	add_expiry(panel, "a CA's", identity->ca_not_after_s, view->now_s);
	if (templates_in(node, TEMPLATE_FAILED) > 0)
		say_templates(warning(panel), "failed templates: ", node, TEMPLATE_FAILED);
}

static void add_next_step(struct panel *panel, const struct node_status *node)
{
	struct panel_item *item = add(panel, "Next", TONE_STRONG);
	const char *address = network_first_address(&node->network);
	bool online = address;

	if (node->problem[0] && !(online && node->identity.trusts_ca))
		say(item, "Mend what Health names, and restart the machine.");
	else if (!identity_known(node))
		say(item, "Wait: the node is looking for its disks and its configuration.");
	else if (!node->identity.trusts_ca)
		say(item,
		    "Run `kiln pki init` on your own machine. Put its ca.pem under `ca:` in kiln.yaml "
		    "(on KILN-BOOT, a cidata drive or in user-data), and restart this one.%s",
		    online ? "" : " It also needs a network: DHCP, or `network:` in that file.");
	else if (!online && !node->network.problem[0])
		say(item, "Wait: the network is coming up.");
	else if (!online)
		say(item, "Connect a network that has DHCP, or give an address under `network:` in "
			  "kiln.yaml and restart the machine.");
	else if (!node->identity.enrolled)
		say(item, "kiln enroll %s --dir DIR --fingerprint <the key above>",
		    endpoint_words(address).text);
	else if (node->problem[0])
		say(item, "Mend what Health names. `kiln node logs`, `kiln config apply` and "
			  "`kiln node reboot` work meanwhile.");
	else if (node->state.needs_first_key)
		say(item, "kiln node make-key FILE; kiln node unlock --first --key-file FILE");
	else if (node->state.locked)
		say(item, "kiln node unlock --key-file FILE");
	else
		say(item, "There is no login here. Use `kiln status` on your own machine.");
}

void panel_describe(struct panel *panel, const struct panel_view *view)
{
	const struct node_status *node = view->node;
	char title[sizeof(panel->title)];

	snprintf(title, sizeof(title), "kiln %s%s%s", KILN_VERSION, node->name[0] ? ", node " : "",
		 node->name);
	plain_text(panel->title, sizeof(panel->title), span_text(title));
	plain_text(panel->clock, sizeof(panel->clock),
		   span_text(view->steady ? "" : time_words(view->now_s).text));
	panel->count = 0;
	add_health(panel, view);
	add_addresses(panel, &node->network);
	if (identity_known(node))
		say(add(panel, "Key", TONE_STRONG), "%s", node->identity.fingerprint);
	else
		say(add(panel, "Key", TONE_PLAIN), "none yet");
	add_pool(panel, view);
	add_disk(panel, view);
	if (identity_known(node))
		add_config(panel, &node->identity);
	add_warnings(panel, view);
	if (!view->stopping)
		add_next_step(panel, node);
}
