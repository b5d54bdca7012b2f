#include "shim/core/known_names.h"

#include "shim/core/process.h"

_Thread_local uint64_t known_names_hint;
static struct names names;

void known_names_remember(const char *name, const struct answer *answer)
{
    known_names_hint = names_remember(&names, name, answer);
    knowledge_version++;
}

void known_names_recall(struct destination *destination, uint64_t hint)
{
    if (destination->has_address)
        names_recall(&names, hint, destination);
}

void known_names_other_addresses(const struct destination *destination,
                                 struct other_addresses *others)
{
    names_recall_others(&names, destination, others);
}
