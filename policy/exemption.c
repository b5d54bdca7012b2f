#include "policy/exemption.h"

#include <errno.h>

bool is_never_retried(enum call_kind kind, const struct circumstances *circumstances, int error)
{
    static const int not_failures[] = {EINTR, EINPROGRESS, EALREADY, EISCONN, 0};
    /* The server accepted, and may have acted on, a connection that ends with one of these. */
    static const int after_accept[] = {ECONNRESET, EPIPE, 0};
    /* A stream reports its death once; the next send would raise SIGPIPE instead. */
    static const int dead_stream[] = {ETIMEDOUT,
                                      ENOTCONN,
                                      ECONNREFUSED,
                                      ECONNABORTED,
                                      EHOSTUNREACH,
                                      ENETUNREACH,
                                      EHOSTDOWN,
                                      ENETDOWN,
                                      ENETRESET,
                                      ENONET,
                                      0};
    if (error_is_among(error, not_failures) || error_is_among(error, after_accept))
        return true;
    return kind == CALL_SEND && (error == EAGAIN || circumstances->is_unrepeatable ||
                                 (circumstances->is_stream && error_is_among(error, dead_stream)));
}

enum reason destination_exemption(const struct destination *destination,
                                  const struct circumstances *circumstances,
                                  const struct policy *policy, enum match match)
{
    if (destination->is_unix && destination->kind == CALL_CONNECT && match < MATCH_NAMED)
        return REASON_UNNAMED_PATH;
    /* telnet, OpenLDAP and Erlang look it up as they start, and carry on without an answer. */
    if (circumstances->is_own_name && match < MATCH_NAMED)
        return REASON_OWN_NAME;
    if (!destination->has_address || match == MATCH_ADDRESS)
        return REASON_NONE;
    if (match < MATCH_NAMED && address_is_link_local(&destination->address))
        return REASON_LINK_LOCAL;
    if (policy->addresses == ADDRESSES_EACH)
        return REASON_NONE;
    if (match < MATCH_NAMED && circumstances->lookups_unseen &&
        IN6_IS_ADDR_LOOPBACK(&destination->address.in6))
        return REASON_LOOPBACK_IPV6;
    /* A rule for the name does not lift this: `to=db deadline=2m` must not stall a failover. */
    return circumstances->has_next_address ? REASON_NEXT_ADDRESS : REASON_NONE;
}

bool means_no_ipv6(const struct destination *destination, enum match match, int error)
{
    return match < MATCH_NAMED && destination->has_address &&
           !address_is_ipv4(&destination->address) &&
           (error == ENETUNREACH || error == EADDRNOTAVAIL);
}
