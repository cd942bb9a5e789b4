/* Finding users' templates in the catalog, by the references of lib/template_msg.h. */
#pragma once

#include "supervisor/broker/broker.h"
#include "supervisor/broker/enlist.h"

/*
 * The version that the reference means to the tenant, at its present size. The scripts in *out last
 * until the catalog next changes. REFUSED_NO_TEMPLATE if there is none; REFUSED_NOT_READY until the
 * catalog is listed, so call catalog_defers() first. It knows nothing of the configuration's templates.
 */
bool library_resolve(struct broker *b, const char *tenant, const char *reference,
		     struct recruit *out, struct refusal *obstacle);
