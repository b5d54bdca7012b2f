#pragma once

/* State files store these numbers. */
enum call_kind {
    CALL_CONNECT,
    CALL_GETADDRINFO,
    CALL_SEND,
    CALL_KIND_COUNT
};

static inline const char *call_kind_name(enum call_kind kind)
{
    return kind == CALL_CONNECT ? "connect" : kind == CALL_GETADDRINFO ? "getaddrinfo" : "send";
}

static inline unsigned call_kind_bit(enum call_kind kind)
{
    return 1U << kind;
}
