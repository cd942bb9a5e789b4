/* For this folder alone: the settings of TLS_WEB_CLIENT and TLS_WEB_SERVER. */
#pragma once

#include "lib/tls/tls_config.h"

/* Returns 0 or a code of mbedtls. */
int tls_web_configure(struct tls_config *config);

/* Whether these bytes start with a ClientHello whose first record offers TLS 1.3's ChaCha20. */
bool tls_web_offers_chacha(struct span hello);
/* For a server that prefers it. It holds for all of its sessions, until the next call. */
void tls_web_insist_on_chacha(struct tls_config *config, bool insist);
