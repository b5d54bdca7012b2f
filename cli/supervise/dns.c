#include "cli/supervise/dns.h"

#include <netdb.h>
#include <resolv.h>
#include <string.h>

static bool read_question(const unsigned char *bytes, size_t size, ns_msg *message,
                          struct dns_question *question)
{
    ns_rr record;
    if (ns_initparse(bytes, (int)size, message) != 0 || ns_msg_count(*message, ns_s_qd) != 1 ||
        ns_msg_getflag(*message, ns_f_opcode) != ns_o_query ||
        ns_parserr(message, ns_s_qd, 0, &record) != 0 ||
        !span_copy(span_of(record.name), question->name, sizeof question->name))
        return false;
    for (char *letter = question->name; *letter; letter++)
        *letter = ascii_lower(*letter);
    question->type = record.rr_class != ns_c_in ? DNS_OTHER
                     : record.type == ns_t_a    ? DNS_A
                     : record.type == ns_t_aaaa ? DNS_AAAA
                                                : DNS_OTHER;
    return true;
}

bool dns_read_query(const struct dns_message *query, struct dns_question *question)
{
    ns_msg message;
    return read_question(query->bytes, query->size, &message, question) &&
           !ns_msg_getflag(message, ns_f_qr);
}

bool dns_read_reply(const unsigned char *bytes, size_t size, struct dns_reply *reply)
{
    ns_msg message;
    if (!read_question(bytes, size, &message, &reply->question) ||
        !ns_msg_getflag(message, ns_f_qr))
        return false;
    reply->answer.port = 0;
    reply->answer.count = 0;
    ns_rr record;
    for (int i = 0; ns_parserr(&message, ns_s_an, i, &record) == 0; i++) {
        bool is_ipv4 = record.type == ns_t_a && record.rdlength == NS_INADDRSZ;
        if (is_ipv4 || (record.type == ns_t_aaaa && record.rdlength == NS_IN6ADDRSZ)) {
            struct address address = address_from_bytes(is_ipv4 ? AF_INET : AF_INET6, record.rdata);
            answer_add(&reply->answer, &address);
        }
    }
    switch (ns_msg_getflag(message, ns_f_rcode)) {
    case ns_r_noerror:
        reply->error = reply->answer.count > 0 || ns_msg_getflag(message, ns_f_tc) ? 0 : EAI_NODATA;
        break;
    case ns_r_nxdomain:
        reply->error = EAI_NONAME;
        break;
    case ns_r_formerr:
        reply->error = EAI_FAIL;
        break;
    default:
        reply->error = EAI_AGAIN;
    }
    return true;
}

bool dns_make_query(const struct dns_question *question, uint16_t id, struct dns_message *query)
{
    int size = res_mkquery(ns_o_query, question->name, ns_c_in,
                           question->type == DNS_A ? ns_t_a : ns_t_aaaa, NULL, 0, NULL,
                           query->bytes, sizeof query->bytes);
    ns_put16(id, query->bytes);
    query->size = size > 0 ? (size_t)size : 0;
    return size > 0;
}

struct dns_message dns_make_reply(const struct dns_message *query, int error)
{
    struct dns_message reply = *query;
    HEADER header;
    memcpy(&header, reply.bytes, sizeof header);
    header.qr = header.ra = 1;
    header.tc = error == 0;
    header.rcode = error == 0 || error == EAI_NODATA ? ns_r_noerror
                   : error == EAI_NONAME             ? ns_r_nxdomain
                   : error == EAI_FAIL               ? ns_r_formerr
                                                     : ns_r_servfail;
    memcpy(reply.bytes, &header, sizeof header);
    return reply;
}

bool dns_is_definite(int error)
{
    return error == 0 || error == EAI_NONAME || error == EAI_NODATA;
}
