/* Joins the host to a server in the guest (lib/msg/agent_port_msg.h). */
#pragma once

#include "guest/agent/errand.h"

errand_fn port_serve;
