/* A library with MKL's two handlers. They take other arguments than Netlib's, so a call is fatal. */
#include <stdlib.h>

void cblas_xerbla(void) { abort(); }
void cblas_xerbla_malloc_error(void) { abort(); }
