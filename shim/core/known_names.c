#include "shim/core/known_names.h"

#include "shim/core/stand_ins.h"

_Thread_local uint64_t known_names_hint;
static struct names names;

void known_names_remember(const char *name, const struct answer *answer)
{
    known_names_hint = names_remember(&names, name, answer);
}

void known_names_recall(struct destination *destination, uint64_t hint)
{
    if (destination->has_address)
        names_recall(&names, hint, destination, NULL);
}

bool known_names_recall_with_next(struct destination *destination, uint64_t hint)
{
    struct later_addresses later = {0};
    names_recall(&names, hint, destination, &later);
    return failover_has_route(&later) || failover_twin_listens(destination);
}
