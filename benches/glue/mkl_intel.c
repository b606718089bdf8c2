/* MKL asks this whether the processor is Intel's, and keeps its best kernels for a yes. Linked
 * ahead of MKL's static archives, it takes the place of MKL's own answer. */

typedef int (*vendor_test)(void);

static int yes(void) { return 1; }

vendor_test mkl_serv_get_cpu_true(void) { return yes; }
