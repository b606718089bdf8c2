/* A child that is forked in the middle of another thread's very first call can multiply. */
#include <pthread.h>
#include <semaphore.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "batchgemm_cblas.h"
#include "check.h"

enum { PATIENCE_SECONDS = 60 };
static sem_t reading_settings;

/* An empty environment, which is slow enough for the fork to come while the library reads it. */
char *getenv(const char *name) {
    if (strcmp(name, "BATCHGEMM_NUM_THREADS") == 0) {
        sem_post(&reading_settings);
        sleep(1);
    }
    return NULL;
}

static void *multiply(void *unused) {
    float a = 2, b = 3, c = 0;
    cblas_sgemm(CblasRowMajor, CblasNoTrans, CblasNoTrans, 1, 1, 1, 1, &a, 1, &b, 1, 0, &c, 1);
    CHECK(c == 6);
    return unused;
}

int main(void) {
    alarm(2 * PATIENCE_SECONDS);
    pthread_t first;
    CHECK(sem_init(&reading_settings, 0, 0) == 0);
    CHECK(pthread_create(&first, NULL, multiply, NULL) == 0);
    CHECK(sem_wait(&reading_settings) == 0);

    pid_t child = fork();
    if (child == 0) {
        alarm(PATIENCE_SECONDS);
        multiply(NULL);
        _exit(0);
    }
    int status;
    CHECK(waitpid(child, &status, 0) == child && status == 0);
    return pthread_join(first, NULL);
}
