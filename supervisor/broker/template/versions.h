/* Telling clients of templates: users' versions, and the configuration's. */
#pragma once

#include "supervisor/broker/template/library.h"

/* For TEMPLATE_LIST and TEMPLATE_SHOW. */
void versions_list(struct broker *b, const struct broker_msg *m);
void versions_show(struct broker *b, const struct broker_msg *m);

/* A BROKER_TEMPLATES that holds this one, or none for NULL. */
void versions_tell(struct broker *b, uint64_t id, const struct stock *s);
