/* A large product in the constructor of a library ends, though dlopen holds the loader's lock and a
 * new thread needs it. With -DPLUGIN this is that library, and without it the program that loads it. */
#include <dlfcn.h>
#include <unistd.h>

#include "batchgemm_cblas.h"
#include "check.h"

#ifdef PLUGIN
enum { N = 300 };
static float ones[N * N], c[N * N];

__attribute__((constructor)) void multiply(void) {
    for (int i = 0; i < N * N; i++) ones[i] = 1, c[i] = 0;
    cblas_sgemm(CblasRowMajor, CblasNoTrans, CblasNoTrans, N, N, N, 1, ones, N, ones, N, 0, c, N);
    for (int i = 0; i < N * N; i++) CHECK(c[i] == N);
}
#else
enum { PATIENCE_SECONDS = 60 };

int main(int count, char **arguments) {
    alarm(PATIENCE_SECONDS);
    CHECK(count == 2);
    void *plugin = dlopen(arguments[1], RTLD_NOW);
    CHECK(plugin != NULL);
    void (*multiply)(void) = dlsym(plugin, "multiply");
    CHECK(multiply != NULL);
    multiply();
    return 0;
}
#endif
