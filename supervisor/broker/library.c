#include "supervisor/broker/library.h"

bool library_resolve(struct broker *b, const char *tenant, const char *reference,
		     struct recruit *out, struct refusal *obstacle)
{
	(void)tenant;
	(void)out;
	return catalog_is_ready(b, obstacle) &&
	       refuse(obstacle, REFUSED_NO_TEMPLATE, "there is no template %s", reference);
}
