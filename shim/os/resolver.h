/* What the host's resolver is told to do. */
#pragma once

#include "policy/base/search_list.h"

/* From resolv.conf, LOCALDOMAIN and RES_OPTIONS, as at the first call. Needs no lock. */
const struct search_list *resolver_search_list(void);
