#include "shim/fd/transfer.h"

#include "shim/os/signals.h"

#include <limits.h>
#include <sys/uio.h>

enum {
    PAGE_BITS = 12,
    REMEMBERED_PAGES = 64
};

/* Asking is a system call, and programs keep their headers in the same few places. */
static bool is_readable(const void *start, size_t size)
{
    static _Atomic uintptr_t good_pages[REMEMBERED_PAGES];
    uintptr_t first = (uintptr_t)start >> PAGE_BITS;
    uintptr_t last = ((uintptr_t)start + size - 1) >> PAGE_BITS;
    if (first != 0 && last - first <= 1 && good_pages[first % REMEMBERED_PAGES] == first &&
        good_pages[last % REMEMBERED_PAGES] == last)
        return true;
    if (size == 0 || !memory_is_readable(start, size))
        return false;
    good_pages[first % REMEMBERED_PAGES] = first;
    good_pages[last % REMEMBERED_PAGES] = last;
    return true;
}

const struct msghdr *transfer_header(const struct transfer *transfer)
{
    bool has_one =
        transfer->form == FORM_MESSAGE || (transfer->form == FORM_MESSAGES && transfer->count > 0);
    return has_one && is_readable(transfer->data, sizeof(struct msghdr)) ? transfer->data : NULL;
}

bool transfer_read_peer(const struct transfer *transfer, struct destination *peer)
{
    const struct msghdr *header = transfer_header(transfer);
    const struct sockaddr *address = header ? header->msg_name : transfer->address;
    socklen_t length = header ? header->msg_namelen : transfer->address_length;
    destination_init(peer, CALL_SEND);
    return address && length <= sizeof(struct sockaddr_storage) && is_readable(address, length) &&
           destination_set_sockaddr(peer, address, length);
}

/* Returns how many there are. Where glibc's counts are wide, musl's have padding. */
static size_t find_pieces(const struct transfer *transfer, const struct iovec **pieces)
{
    const struct msghdr *header = transfer->form == FORM_MESSAGE ? transfer_header(transfer) : NULL;
    size_t count = header                          ? (unsigned)header->msg_iovlen
                   : transfer->form == FORM_VECTOR ? transfer->count
                                                   : 0;
    *pieces = header ? header->msg_iov : transfer->data;
    return count <= IOV_MAX && is_readable(*pieces, count * sizeof **pieces) ? count : 0;
}

size_t transfer_size(const struct transfer *transfer)
{
    if (transfer->form == FORM_BYTES || transfer->form == FORM_FILE)
        return transfer->count <= SSIZE_MAX ? transfer->count : SSIZE_MAX;
    const struct iovec *pieces;
    size_t size = 0;
    for (size_t i = find_pieces(transfer, &pieces); i-- > 0; size += pieces[i].iov_len)
        if (pieces[i].iov_len > SSIZE_MAX - size)
            return 0;
    return size;
}

/* A part ends with its piece at the latest, which saves copying the list. */
ssize_t transfer_move_part(const struct transfer *transfer, size_t skipped, size_t limit)
{
    struct transfer part = *transfer;
    if (part.form == FORM_BYTES || part.form == FORM_FILE) {
        part.data = part.form == FORM_BYTES ? (const char *)part.data + skipped : part.data;
        part.count = limit;
        return part.move(&part);
    }
    const struct iovec *pieces;
    struct iovec piece = {0};
    size_t offset = skipped;
    for (size_t count = find_pieces(transfer, &pieces); count > 0 && !piece.iov_len; count--) {
        if (offset < pieces->iov_len)
            piece = (struct iovec){(char *)pieces->iov_base + offset, pieces->iov_len - offset};
        offset -= pieces++->iov_len;
    }
    piece.iov_len = piece.iov_len < limit ? piece.iov_len : limit;
    part.count = 1;
    part.data = &piece;
    if (part.form == FORM_VECTOR)
        return part.move(&part);

    /* Ancillary data goes with the first part. A send's header may be read-only. */
    struct msghdr *programs = (struct msghdr *)transfer->data;
    struct msghdr header = skipped == 0 ? *programs : (struct msghdr){0};
    header.msg_iov = &piece;
    header.msg_iovlen = 1;
    part.data = &header;
    ssize_t result = part.move(&part);
    if (skipped == 0 && (header.msg_namelen != programs->msg_namelen ||
                         (unsigned)header.msg_controllen != (unsigned)programs->msg_controllen ||
                         header.msg_flags != programs->msg_flags)) {
        programs->msg_namelen = header.msg_namelen;
        programs->msg_controllen = header.msg_controllen;
        programs->msg_flags = header.msg_flags;
    }
    return result;
}

size_t transfer_bytes_moved(const struct transfer *transfer, ssize_t result)
{
    if (transfer->form != FORM_MESSAGES)
        return result > 0 ? (size_t)result : 0;
    size_t bytes = 0;
    for (ssize_t i = 0; i < result; i++)
        bytes += ((const struct mmsghdr *)transfer->data)[i].msg_len;
    return bytes;
}
