// Preloaded into Wine, which would otherwise put the heap into the first megabytes, where ordinary
// numbers look like pointers and hide lost blocks. Windows puts it far above 4 GiB.
#include <sys/mman.h>

__attribute__((constructor)) static void take_the_low_addresses(void) {
    int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_FIXED_NOREPLACE;
    mmap((void *)0x110000, 0x68000000 - 0x110000, PROT_NONE, flags, -1, 0);
}
