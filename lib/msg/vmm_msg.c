#include "lib/msg/vmm_msg.h"

void vmm_msg_fields(struct wire *w, void *message)
{
	struct vmm_msg *m = message;

	wire_count(w, &m->type, VMM_MSG_TYPES - 1);
	switch (m->type) {
	case VMM_START:
		wire_count(w, &m->start.mode, VMM_MODES - 1);
		wire_bool(w, &m->start.rehearse);
		wire_bool(w, &m->start.renamed);
		wire_bool(w, &m->start.tell_seeded);
		WIRE_TEXT(w, m->start.sandbox);
		sandbox_spec_fields(w, &m->start.spec);
		break;
	case VMM_FAILED:
		WIRE_TEXT(w, m->problem);
		break;
	case VMM_ATTACH:
		wire_count(w, &m->attach.bay, BAYS - 1);
		wire_bool(w, &m->attach.writable);
		break;
	case VMM_SAVE:
		wire_bool(w, &m->with_memory);
		break;
	case VMM_FILE:
	case VMM_BYTES:
		wire_count(w, &m->file.which, SAVE_FILES - 1);
		wire_u64(w, &m->file.bytes);
		break;
	default:
		break;
	}
}
