/* Turns the two sealed files of CORE_TRUST into what TLS needs. */
#pragma once

#include "lib/tls/tls.h"

/* The revocations also replace those that earlier configs heed. No copy of the key is left. */
int identity_load(int trust_fd, int credentials_fd, struct tls_config **config, struct error *err);
