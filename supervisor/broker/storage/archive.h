/* Exports and imports. The archive goes between the gateway and the depot; its record is ours. */
#pragma once

#include "supervisor/broker/broker.h"

/* Each holds one of the depot's threads for as long as its client takes. */
#define ARCHIVES_MAX 32
#define TENANT_ARCHIVES_MAX 8

/* For STORAGE_EXPORT and STORAGE_COPY_OUT. */
void archive_export(struct broker *b, const struct broker_msg *m);
void archive_copy_out(struct broker *b, const struct broker_msg *m);
/* For STORAGE_IMPORT and STORAGE_COPY_IN. */
void archive_import(struct broker *b, const struct broker_msg *m);
