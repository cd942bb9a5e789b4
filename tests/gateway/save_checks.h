/* What must hold for any request about a save, for the property test and the fuzzer. */
#pragma once

#include "supervisor/gateway/sandbox/save_request.h"

/* Returns how many of the forms took it. */
int check_save_request(struct span text);
