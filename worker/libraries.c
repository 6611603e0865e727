#include "libraries.h"

#include <curl/curl.h>
#include <malloc.h>
#include <openssl/crypto.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#define TLS_RECORD_BYTES 16384
#define TLS_RECORD_OVERHEAD_BYTES 1024

/*
 * While a call waits over TLS, each library holds a buffer of a whole record, and uses little or none of it.
 * Handing its pages back leaves only those resident that are then written to.
 */
static void *allocate_sparingly(size_t size)
{
    if (size < TLS_RECORD_BYTES || size > TLS_RECORD_BYTES + TLS_RECORD_OVERHEAD_BYTES)
        return malloc(size);

    size_t page = (size_t)getpagesize();
    void *buffer;

    if (posix_memalign(&buffer, page, size) != 0)
        return NULL;
    madvise(buffer, size - size % page, MADV_DONTNEED);
    return buffer;
}

static void *openssl_allocate(size_t size, const char *file, int line)
{
    (void)file, (void)line;
    return allocate_sparingly(size);
}

void libraries_start(void)
{
    /* libcurl's buffers would have malloc merge its fast bins for every request. */
    mallopt(M_MXFAST, 0);
    CRYPTO_set_mem_functions(openssl_allocate, NULL, NULL);

    /* A thread may still be connecting when the process exits. */
    OPENSSL_init_crypto(OPENSSL_INIT_NO_ATEXIT, NULL);
    curl_global_init_mem(CURL_GLOBAL_DEFAULT, allocate_sparingly, free, realloc, strdup, calloc);
}
