// Rust's std takes random bytes from this library, which Wine 8 lacks.
#include <windows.h>

BOOLEAN WINAPI SystemFunction036(void *buffer, ULONG bytes);

__declspec(dllexport) BOOL WINAPI ProcessPrng(BYTE *buffer, SIZE_T bytes) {
    return bytes <= MAXDWORD && SystemFunction036(buffer, (ULONG)bytes);
}
