/* The depot's service: its jail, and its link to the broker. It lasts as long as that link. */
#pragma once

void depot_init(void);
/* For the broker's CORE_SERVING. */
void depot_link(void);
