#include "tests/lib/messages.h"

#include <assert.h>

#include "lib/audit/msg.h"
#include "lib/aws/role_msg.h"
#include "lib/egress/link_msg.h"
#include "lib/egress/relay_msg.h"
#include "lib/msg/admin.h"
#include "lib/msg/agent_files_msg.h"
#include "lib/msg/agent_msg.h"
#include "lib/msg/agent_port_msg.h"
#include "lib/msg/agent_process_msg.h"
#include "lib/msg/agent_report_msg.h"
#include "lib/msg/agent_volume_msg.h"
#include "lib/msg/approval_msg.h"
#include "lib/msg/broker_msg.h"
#include "lib/msg/build_msg.h"
#include "lib/msg/core_msg.h"
#include "lib/msg/depot_msg.h"
#include "lib/msg/disks_msg.h"
#include "lib/msg/figures_msg.h"
#include "lib/msg/herald_msg.h"
#include "lib/msg/holding_msg.h"
#include "lib/msg/key_msg.h"
#include "lib/msg/lease_msg.h"
#include "lib/msg/outcome_msg.h"
#include "lib/msg/output_msg.h"
#include "lib/msg/plan_msg.h"
#include "lib/msg/policy_msg.h"
#include "lib/msg/review_msg.h"
#include "lib/msg/secret_msg.h"
#include "lib/msg/slots_msg.h"
#include "lib/msg/storage_msg.h"
#include "lib/msg/store.h"
#include "lib/msg/vmm_msg.h"
#include "lib/policy/deed.h"
#include "lib/policy/step.h"
#include "lib/policy/terms.h"
#include "lib/storage/disk_key.h"
#include "lib/tls/trust.h"

const struct message_family message_families[FAMILIES] = {
	[FAMILY_AGENT] = { agent_msg_fields, sizeof(struct agent_msg) },
	[FAMILY_BROKER] = { broker_msg_fields, sizeof(struct broker_msg) },
	[FAMILY_CORE] = { core_msg_fields, sizeof(struct core_msg) },
	[FAMILY_VMM] = { vmm_msg_fields, sizeof(struct vmm_msg) },
	[FAMILY_PLAN] = { plan_fields, sizeof(struct plan) },
	[FAMILY_STORE] = { store_answer_fields, sizeof(struct store_answer) },
	[FAMILY_ADMIN] = { admin_reply_fields, sizeof(struct admin_reply) },
	[FAMILY_TRUST] = { trust_fields, sizeof(struct trust) },
	[FAMILY_CREDENTIALS] = { credentials_fields, sizeof(struct credentials) },
	[FAMILY_PORT] = { port_msg_fields, sizeof(struct port_msg) },
	[FAMILY_SURVEY] = { survey_fields, sizeof(struct survey) },
	[FAMILY_FILES] = { files_msg_fields, sizeof(struct files_msg) },
	[FAMILY_VOLUME] = { volume_msg_fields, sizeof(struct volume_msg) },
	[FAMILY_REPORT] = { report_msg_fields, sizeof(struct report_msg) },
	[FAMILY_PROCESS] = { process_msg_fields, sizeof(struct process_msg) },
	[FAMILY_STATE] = { state_answer_fields, sizeof(struct state_answer) },
	[FAMILY_DISK_KEY] = { disk_key_request_fields, sizeof(struct disk_key_request) },
	[FAMILY_RELAY] = { relay_msg_fields, sizeof(struct relay_msg) },
	[FAMILY_LINK] = { link_msg_fields, sizeof(struct link_msg) },
	[FAMILY_CEILING] = { egress_ceiling_fields, sizeof(struct egress_ceiling) },
	[FAMILY_WISH] = { egress_wish_fields, sizeof(struct egress_wish) },
	[FAMILY_VIEW] = { egress_view_fields, sizeof(struct egress_view) },
	[FAMILY_ORDER] = { egress_order_fields, sizeof(struct egress_order) },
	[FAMILY_ROLE_REQUEST] = { role_request_fields, sizeof(struct role_request) },
	[FAMILY_ROLE_ANSWER] = { role_answer_fields, sizeof(struct role_answer) },
	[FAMILY_BUILD] = { build_msg_fields, sizeof(struct build_msg) },
	[FAMILY_VERSION] = { template_version_fields, sizeof(struct template_version) },
	[FAMILY_APPROVAL] = { approval_fields, sizeof(struct approval) },
	[FAMILY_APPROVAL_REQUEST] = { approval_request_fields, sizeof(struct approval_request) },
	[FAMILY_APPROVAL_PAGE] = { approval_page_fields, sizeof(struct approval_page) },
	[FAMILY_ENLISTMENT] = { enlistment_fields, sizeof(struct enlistment) },
	[FAMILY_DEPOT] = { depot_msg_fields, sizeof(struct depot_msg) },
	[FAMILY_FIGURES_QUESTION] = { figures_question_fields, sizeof(struct figures_question) },
	[FAMILY_FIGURES_ANSWER] = { figures_answer_fields, sizeof(struct figures_answer) },
	[FAMILY_FIGURES] = { figures_fields, sizeof(struct figures) },
	[FAMILY_TENANT_FIGURES] = { tenant_figures_fields, sizeof(struct tenant_figures) },
	[FAMILY_TALLY] = { tally_fields, sizeof(struct tally) },
	[FAMILY_HERALD_ORDER] = { herald_order_fields, sizeof(struct herald_order) },
	[FAMILY_HOLDING] = { holding_fields, sizeof(struct holding) },
	[FAMILY_KEY_REQUEST] = { key_request_fields, sizeof(struct key_request) },
	[FAMILY_KEY_FACTS] = { key_facts_fields, sizeof(struct key_facts) },
	[FAMILY_KEY_PAGE] = { key_page_fields, sizeof(struct key_page) },
	[FAMILY_LEASE] = { lease_msg_fields, sizeof(struct lease_msg) },
	[FAMILY_OUTCOME] = { outcome_fields, sizeof(struct outcome) },
	[FAMILY_OUTPUT_QUESTION] = { output_question_fields, sizeof(struct output_question) },
	[FAMILY_PLAN_REQUEST] = { plan_request_fields, sizeof(struct plan_request) },
	[FAMILY_PLAN_REPLY] = { plan_reply_fields, sizeof(struct plan_reply) },
	[FAMILY_POLICY_SOURCE] = { policy_source_fields, sizeof(struct policy_source) },
	[FAMILY_POLICY_REQUEST] = { policy_request_fields, sizeof(struct policy_request) },
	[FAMILY_EXPLANATION] = { explanation_fields, sizeof(struct explanation) },
	[FAMILY_SECRET] = { secret_fields, sizeof(struct secret) },
	[FAMILY_SLOTS_ORDER] = { slots_order_fields, sizeof(struct slots_order) },
	[FAMILY_STORED] = { stored_fields, sizeof(struct stored) },
	[FAMILY_STORAGE_USAGE] = { storage_usage_fields, sizeof(struct storage_usage) },
	[FAMILY_AUDIT_QUESTION] = { audit_question_fields, sizeof(struct audit_question) },
	[FAMILY_AUDIT_ANSWER] = { audit_answer_fields, sizeof(struct audit_answer) },
	[FAMILY_LINK_QUESTION] = { link_question_fields, sizeof(struct link_question) },
	[FAMILY_DEED] = { deed_fields, sizeof(struct deed) },
	[FAMILY_STEP] = { step_fields, sizeof(struct step) },
	[FAMILY_TERMS] = { terms_fields, sizeof(struct terms) },
	[FAMILY_REVIEW_REQUEST] = { review_request_fields, sizeof(struct review_request) },
};

int check_message(enum family family, struct span bytes)
{
	const struct message_family *f = &message_families[family];
	cleanup_buf struct buf again = BUF_INIT(PLAN_MAX);
	/* Both of their exact sizes, so that ASan sees any step outside. */
	cleanup_free uint8_t *input = malloc(bytes.len);
	cleanup_free void *message = malloc(f->size);

	memcpy(input, bytes.data, bytes.len);
	memset(message, 0xa5, f->size);

	int r = wire_decode(f->fields, message, span_of(input, bytes.len));

	if (r != 0) {
		assert(r == -EBADMSG || r == -EMSGSIZE);
		return r;
	}
	r = wire_encode(f->fields, message, &again);
	assert(r == 0 && again.len == bytes.len && memcmp(again.data, input, bytes.len) == 0);
	return 0;
}

int check_agent_frame(struct span bytes)
{
	cleanup_buf struct buf again = BUF_INIT(AGENT_FRAME_MAX);
	struct agent_msg m;
	int len = agent_take(bytes, &m);

	if (len <= 0) {
		assert(len == 0 || len == -EBADMSG || len == -EMSGSIZE);
		return len;
	}

	int r = agent_put(&again, &m), shorter = agent_take(span_of(bytes.data, len - 1), &m);

	assert(r == 0 && shorter == 0 && (size_t)len <= bytes.len);
	assert(again.len == (size_t)len && memcmp(again.data, bytes.data, len) == 0);
	return len;
}
