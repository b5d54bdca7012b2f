#include "cli/common/executable.h"

#include "policy/base/number.h"
#include "shim/os/kernel.h"

#include <byteswap.h>
#include <elf.h>
#include <endian.h>
#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#define NATIVE_ORDER (BYTE_ORDER == LITTLE_ENDIAN ? ELFDATA2LSB : ELFDATA2MSB)
#define GO_BUILD_INFO "\xff Go buildinf:"

enum {
    HEAD_SIZE = 256, /* as much as the kernel reads of a #! line */
    GO_SEARCH_SIZE = 256 << 10
};

union head {
    char bytes[HEAD_SIZE + 1];
    Elf32_Ehdr narrow;
    Elf64_Ehdr wide;
};

static bool read_segment(int fd, const union head *head, unsigned index, Elf64_Phdr *segment)
{
    if (head->bytes[EI_CLASS] == ELFCLASS64)
        return index < head->wide.e_phnum &&
               pread(fd, segment, sizeof *segment,
                     (off_t)(head->wide.e_phoff + index * sizeof *segment)) == sizeof *segment;
    Elf32_Phdr narrow;
    if (index >= head->narrow.e_phnum ||
        pread(fd, &narrow, sizeof narrow, (off_t)(head->narrow.e_phoff + index * sizeof narrow)) !=
            sizeof narrow)
        return false;
    *segment = (Elf64_Phdr){.p_type = narrow.p_type,
                            .p_flags = narrow.p_flags,
                            .p_offset = narrow.p_offset,
                            .p_filesz = narrow.p_filesz};
    return true;
}

static size_t read_start_of(int fd, const Elf64_Phdr *segment, char *buffer, size_t size)
{
    size = segment->p_filesz < size ? segment->p_filesz : size;
    return (size_t)larger(pread(fd, buffer, size, (off_t)segment->p_offset), 0);
}

/* Go leaves a build ID among the notes unless told not to, and build information in its data. */
static bool has_mark_of_go(int fd, const Elf64_Phdr *segment)
{
    static const char go_note[] = {'G', 'o', '\0', '\0'};
    static char start[GO_SEARCH_SIZE];
    bool is_note = segment->p_type == PT_NOTE;
    if (!is_note && !(segment->p_type == PT_LOAD && segment->p_flags & PF_W))
        return false;
    size_t length = read_start_of(fd, segment, start, sizeof start);
    return is_note ? memmem(start, length, go_note, sizeof go_note)
                   : memmem(start, length, GO_BUILD_INFO, strlen(GO_BUILD_INFO));
}

/* The names of the libraries that a program needs lie in its first segment. */
static bool names_asan(int fd, const Elf64_Phdr *segment)
{
    static const char *const names[] = {"libasan.so", "libclang_rt.asan"};
    struct stat status;
    if (segment->p_type != PT_LOAD || segment->p_offset != 0 || fstat(fd, &status) != 0)
        return false;
    size_t size = (size_t)smaller((int64_t)(segment->p_filesz & INT64_MAX), status.st_size);
    void *start = mmap(NULL, size, PROT_READ, MAP_PRIVATE, fd, 0);
    if (start == MAP_FAILED)
        return false;
    bool is_named = false;
    for (size_t i = 0; i < sizeof names / sizeof names[0]; i++)
        is_named |= memmem(start, size, names[i], strlen(names[i])) != NULL;
    munmap(start, size);
    return is_named;
}

static void read_elf(int fd, const union head *head, struct executable *executable)
{
    bool is_native_order = head->bytes[EI_DATA] == NATIVE_ORDER;
    executable->format = EXECUTABLE_ELF;
    executable->bits = head->bytes[EI_CLASS] == ELFCLASS64 ? 64 : 32;
    executable->machine = is_native_order ? head->wide.e_machine : bswap_16(head->wide.e_machine);
    Elf64_Phdr segment;
    for (unsigned i = 0; is_native_order && read_segment(fd, head, i, &segment); i++) {
        if (segment.p_type == PT_INTERP)
            read_start_of(fd, &segment, executable->interpreter, PATH_MAX - 1);
        executable->has_shared_asan |= executable->interpreter[0] && names_asan(fd, &segment);
        executable->is_go |= has_mark_of_go(fd, &segment);
    }
}

bool executable_read(const char *path, struct executable *executable)
{
    union head head = {{0}};
    *executable = (struct executable){.format = EXECUTABLE_OTHER};
    int fd = kernel_open(path, O_RDONLY, 0);
    if (fd < 0)
        return false;
    ssize_t length = read(fd, head.bytes, HEAD_SIZE);
    if (length >= (ssize_t)sizeof head.narrow && memcmp(head.bytes, ELFMAG, SELFMAG) == 0)
        read_elf(fd, &head, executable);
    else if (strncmp(head.bytes, "#!", 2) == 0) {
        executable->format = EXECUTABLE_SCRIPT;
        memcpy(executable->interpreter, head.bytes + 2, strcspn(head.bytes + 2, "\n"));
    }
    close(fd);
    return true;
}

const char *executable_machine_name(const struct executable *executable)
{
    switch (executable->machine) {
    case EM_386:
        return "32-bit x86";
    case EM_X86_64:
        return executable->bits == 64 ? "x86-64" : "x32";
    case EM_ARM:
        return "32-bit ARM";
    case EM_AARCH64:
        return "aarch64";
    default:
        return "another kind of machine";
    }
}
