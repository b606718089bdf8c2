/* A large product in the constructor of a library ends, though dlopen holds the loader's lock and a
 * new thread needs it. With -DPLUGIN this is that library, and without it the program that loads it. */
#include <dlfcn.h>
#include <pthread.h>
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

static int unloads;

static void *use_plugin(void *path) {
    void *plugin = dlopen(path, RTLD_NOW);
    CHECK(plugin != NULL);
    void (*multiply)(void) = dlsym(plugin, "multiply");
    CHECK(multiply != NULL);
    multiply();
    /* The thread then ends with scratch memory, and the code that would free it is gone. */
    if (unloads) CHECK(dlclose(plugin) == 0 && dlopen(path, RTLD_NOW | RTLD_NOLOAD) == NULL);
    return NULL;
}

/* Takes the library's path, and any second argument to unload it again. */
int main(int count, char **arguments) {
    alarm(PATIENCE_SECONDS);
    unloads = count > 2;
    pthread_t user;
    CHECK(pthread_create(&user, NULL, use_plugin, arguments[1]) == 0);
    return pthread_join(user, NULL);
}
#endif
