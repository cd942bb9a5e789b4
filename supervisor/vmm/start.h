/* From core's descriptors and its first message to a confined vmm whose guest has not yet run. */
#pragma once

#include "supervisor/vmm/vmm.h"

/* v is zeroed, and the process has opened nothing. */
int vmm_start(struct vmm *v, struct error *err);
