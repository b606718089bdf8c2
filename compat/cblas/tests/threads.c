/* Prints how many threads the process has after a large product, and checks that products work in
 * children that are forked while another thread keeps the pool busy. */
#include <dirent.h>
#include <pthread.h>
#include <stdatomic.h>
#include <sys/wait.h>
#include <unistd.h>

#include "batchgemm_cblas.h"
#include "check.h"

enum { N = 192, CHILDREN = 8, PATIENCE_SECONDS = 120 };
static float ones[N * N];
static atomic_bool finished;

static void multiply(void) {
    float *c = calloc(N * N, sizeof *c);
    cblas_sgemm(CblasRowMajor, CblasNoTrans, CblasNoTrans, N, N, N, 1, ones, N, ones, N, 0, c, N);
    for (int i = 0; i < N * N; i++) CHECK(c[i] == N);
    free(c);
}

static void *keep_multiplying(void *unused) {
    while (!finished) multiply();
    return unused;
}

static int count_threads(void) {
    DIR *tasks = opendir("/proc/self/task");
    int count = 0;
    for (struct dirent *task; (task = readdir(tasks));) count += task->d_name[0] != '.';
    closedir(tasks);
    return count;
}

int main(void) {
    for (int i = 0; i < N * N; i++) ones[i] = 1;
    multiply();
    printf("%d\n", count_threads());
    fflush(stdout);

    pthread_t other;
    CHECK(pthread_create(&other, NULL, keep_multiplying, NULL) == 0);
    for (int i = 0; i < CHILDREN; i++) {
        pid_t child = fork();
        if (child == 0) {
            alarm(PATIENCE_SECONDS);
            multiply();
            CHECK(count_threads() == 1);
            _exit(0);
        }
        int status;
        CHECK(waitpid(child, &status, 0) == child && status == 0);
    }
    finished = 1;
    return pthread_join(other, NULL);
}
