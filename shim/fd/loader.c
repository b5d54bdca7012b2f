#include "shim/fd/loader.h"

#include <link.h>
#include <stdbool.h>
#include <stdint.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/mman.h>

/* NOLINTBEGIN(performance-no-int-to-ptr): ELF gives addresses as numbers. */

/* What each loader keeps for debuggers: glibc's, and musl's. */
#pragma weak _r_debug
extern struct r_debug _r_debug; /* NOLINT(readability-redundant-declaration): not in musl */
extern struct r_debug *_dl_debug_addr __attribute__((weak));
extern ElfW(Dyn) _DYNAMIC[]; /* NOLINT(readability-redundant-declaration): not in musl */

enum {
    OLD_VERSION = 0x8000
};

struct tables {
    ElfW(Sym) * symbols;
    const char *names;
    const ElfW(Half) * versions;
    const uint32_t *gnu_hash;
    const uint32_t *old_hash;
};

static struct tables tables_of(const struct link_map *library)
{
    struct tables tables = {0};
    /* musl lists the vDSO last and nameless, and its addresses can be anything. */
    for (const ElfW(Dyn) *entry = library->l_ld; *library->l_name && entry->d_tag; entry++) {
        /* glibc has relocated these on most machines, and musl has not. */
        uintptr_t at = entry->d_un.d_ptr;
        void *table = (void *)(at < library->l_addr ? at + library->l_addr : at);
        if (entry->d_tag == DT_SYMTAB)
            tables.symbols = table;
        else if (entry->d_tag == DT_STRTAB)
            tables.names = table;
        else if (entry->d_tag == DT_VERSYM)
            tables.versions = table;
        else if (entry->d_tag == DT_GNU_HASH)
            tables.gnu_hash = table;
        else if (entry->d_tag == DT_HASH)
            tables.old_hash = table;
    }
    return tables;
}

static bool defines(const struct tables *tables, uint32_t index, const char *name)
{
    const ElfW(Sym) *symbol = &tables->symbols[index];
    return symbol->st_shndx != SHN_UNDEF && strcmp(tables->names + symbol->st_name, name) == 0 &&
           !(tables->versions && (tables->versions[index] & OLD_VERSION));
}

static ElfW(Sym) * find_by_gnu_hash(const struct tables *tables, const char *name)
{
    uint32_t hash = 5381;
    for (const char *at = name; *at; at++)
        hash = hash * 33 + (unsigned char)*at;
    const uint32_t *header = tables->gnu_hash;
    uint32_t bucket_count = header[0];
    uint32_t first_hashed = header[1];
    const uint32_t *buckets = (const uint32_t *)((const uintptr_t *)&header[4] + header[2]);
    for (uint32_t index = bucket_count ? buckets[hash % bucket_count] : 0; index; index++) {
        uint32_t link = buckets[bucket_count + index - first_hashed]; /* odd at a chain's end */
        if ((link | 1) == (hash | 1) && defines(tables, index, name))
            return &tables->symbols[index];
        if (link & 1)
            break;
    }
    return NULL;
}

static ElfW(Sym) * find_by_old_hash(const struct tables *tables, const char *name)
{
    uint32_t hash = 0;
    for (const char *at = name; *at; at++) {
        hash = (hash << 4) + (unsigned char)*at;
        hash = (hash ^ ((hash >> 24) & 0xf0)) & 0x0fffffff;
    }
    uint32_t bucket_count = tables->old_hash[0];
    const uint32_t *buckets = &tables->old_hash[2];
    uint32_t index = bucket_count ? buckets[hash % bucket_count] : 0;
    while (index && !defines(tables, index, name))
        index = buckets[bucket_count + index];
    return index ? &tables->symbols[index] : NULL;
}

static ElfW(Sym) * find_in(const struct link_map *library, const char *name)
{
    struct tables tables = tables_of(library);
    if (!tables.symbols || !tables.names)
        return NULL;
    if (tables.gnu_hash)
        return find_by_gnu_hash(&tables, name);
    return tables.old_hash ? find_by_old_hash(&tables, name) : NULL;
}

/* The list needs no lock as far as libc, since what was loaded at start is never unloaded. */
static const struct link_map *our_library(void)
{
    const struct link_map *library = (&_dl_debug_addr ? _dl_debug_addr : &_r_debug)->r_map;
    while (library && library->l_ld != _DYNAMIC)
        library = library->l_next;
    return library;
}

static const struct link_map *next_with(const char *name)
{
    const struct link_map *library = our_library();
    while (library && (library = library->l_next) && !find_in(library, name))
        continue;
    return library;
}

void *loader_find_next(const char *name)
{
    const struct link_map *library = next_with(name);
    const ElfW(Sym) *symbol = library ? find_in(library, name) : NULL;
    if (!symbol)
        return NULL;
    uintptr_t address = library->l_addr + symbol->st_value;
    if (ELF32_ST_TYPE(symbol->st_info) == STT_GNU_IFUNC)
        return ((void *(*)(unsigned long))address)(getauxval(AT_HWCAP));
    return (void *)address;
}

/* glibc before 2.34 comes in two parts. */
static bool is_libc(const char *path)
{
    return strstr(path, "/libc.so.") || strstr(path, "/libpthread.so.");
}

static void redirect(const struct link_map *libc, const char *names, int protection)
{
    uintptr_t start = (uintptr_t)tables_of(libc).symbols & -getauxval(AT_PAGESZ);
    uintptr_t end = start;
    for (const char *name = names; *name; name += strlen(name) + 1) {
        const ElfW(Sym) *theirs = find_in(libc, name);
        if (theirs && (uintptr_t)(theirs + 1) > end)
            end = (uintptr_t)(theirs + 1);
    }
    /* Other threads go on reading these pages, and on some machines running them. */
    if (mprotect((void *)start, end - start, protection | PROT_WRITE) != 0)
        return;
    const struct link_map *us = our_library();
    for (const char *name = names; *name; name += strlen(name) + 1) {
        ElfW(Sym) *theirs = find_in(libc, name);
        const ElfW(Sym) *ours = find_in(us, name);
        if (theirs && ours && ELF32_ST_TYPE(theirs->st_info) == STT_FUNC)
            theirs->st_value = us->l_addr + ours->st_value - libc->l_addr;
    }
    mprotect((void *)start, end - start, protection);
}

/* dl_iterate_phdr calls this under the loader's lock, so for one thread at a time. */
static int redirect_if_libc(struct dl_phdr_info *info, size_t size, void *names)
{
    (void)size;
    if (!is_libc(info->dlpi_name))
        return 0;
    struct link_map libc = {.l_addr = info->dlpi_addr, .l_name = (char *)info->dlpi_name};
    const ElfW(Phdr) *end = info->dlpi_phdr + info->dlpi_phnum;
    for (const ElfW(Phdr) *segment = info->dlpi_phdr; segment < end; segment++)
        if (segment->p_type == PT_DYNAMIC)
            libc.l_ld = (ElfW(Dyn) *)(libc.l_addr + segment->p_vaddr);
    uintptr_t symbols = libc.l_ld ? (uintptr_t)tables_of(&libc).symbols - libc.l_addr : UINTPTR_MAX;
    for (const ElfW(Phdr) *segment = info->dlpi_phdr; segment < end; segment++)
        if (segment->p_type == PT_LOAD && symbols - segment->p_vaddr < segment->p_memsz &&
            !(segment->p_flags & PF_W))
            redirect(&libc, names, segment->p_flags & PF_X ? PROT_READ | PROT_EXEC : PROT_READ);
    return 0;
}

void loader_redirect_libc(const char *names)
{
    /* A library between us and libc might yet ask for its next function, and get ours. */
    for (const char *name = names; *name; name += strlen(name) + 1) {
        const struct link_map *next = next_with(name);
        if (next && !is_libc(next->l_name) && find_in(our_library(), name))
            return;
    }
    dl_iterate_phdr(redirect_if_libc, (void *)names);
}

/* NOLINTEND(performance-no-int-to-ptr) */
