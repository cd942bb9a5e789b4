/* What the calls that ask the broker about templates, builds and uploads share. */
#pragma once

#include "supervisor/gateway/call/call.h"
#include "supervisor/gateway/template/template_request.h"

#define TEMPLATE_BODY_MAX (16 * KIB)

struct template_call {
	struct call call;
	struct template_form form;
};

/* Asks for the form's request, with the visit's caller, as call_ask() does. */
static inline void template_ask(struct template_call *t)
{
	t->form.request.caller = t->call.visit.pass.caller;
	t->call.ask.type = BROKER_ASK_TEMPLATE;
	t->call.ask.library = &t->form.request;
	call_ask(&t->call);
}

static inline void template_refuse_unknown(struct template_call *t)
{
	call_refuse(&t->call, PROBLEM_TEMPLATE_NOT_FOUND, "there is no template \"%s\"",
		    t->form.request.name);
}
