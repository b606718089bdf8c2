/* CBLAS's gemm and MKL's batch and low-precision calls, on batchgemm. Link with -lbatchgemm_cblas.
 *
 * Every product is C = alpha * op(A) op(B) + beta * C, where op(A) is m by k and op(B) is k by n.
 * A complex number is a pair of float (c) or of double (z), the real part first.
 *
 * - With beta zero, C is not read. With alpha or k zero, A and B are not read and may be null.
 * - A leading dimension is at least the length of a stored row or column, even if that is zero.
 * - No C may overlap another C, or any A or B, of the same call.
 * - A bad argument goes to the program's cblas_xerbla, or else to standard error, and the call
 *   returns without having written anything. The handler must have Netlib's signature,
 *       void cblas_xerbla(int position, const char *routine, const char *format, ...);
 *   MKL's own takes the routine first; it is recognised, and not called.
 * - Without memory for their copies of A and B, the routines still compute, but slowly.
 * - Any number of threads may call at once. BATCHGEMM_NUM_THREADS caps the threads of each call.
 *
 * A program that also uses mkl.h, or the cblas.h of Netlib, OpenBLAS or BLIS, includes that first.
 * Its integers must have 32 bits.
 *
 * The library also has Fortran's sgemm_, dgemm_, cgemm_ and zgemm_. They are not declared here:
 * programs and other headers declare them in ways that contradict each other.
 */
#ifndef BATCHGEMM_CBLAS_H
#define BATCHGEMM_CBLAS_H

#if defined(__MKL_CBLAS_H__) && defined(MKL_ILP64)
#error "batchgemm_cblas takes 32-bit integers, and MKL_ILP64 declares its routines with 64-bit ones"
#endif

/* MKL's header declares all of it. */
#ifndef __MKL_CBLAS_H__

#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#ifndef CBLAS_H
typedef enum CBLAS_LAYOUT { CblasRowMajor = 101, CblasColMajor = 102 } CBLAS_LAYOUT;
/* Its older name. */
#define CBLAS_ORDER CBLAS_LAYOUT
typedef enum CBLAS_TRANSPOSE {
    CblasNoTrans = 111,
    CblasTrans = 112,
    CblasConjTrans = 113,
    CblasConjNoTrans = 114
} CBLAS_TRANSPOSE;

/* One product. */
void cblas_sgemm(CBLAS_LAYOUT layout, CBLAS_TRANSPOSE transa, CBLAS_TRANSPOSE transb, int m, int n,
    int k, float alpha, const float *a, int lda, const float *b, int ldb, float beta, float *c,
    int ldc);
void cblas_dgemm(CBLAS_LAYOUT layout, CBLAS_TRANSPOSE transa, CBLAS_TRANSPOSE transb, int m, int n,
    int k, double alpha, const double *a, int lda, const double *b, int ldb, double beta, double *c,
    int ldc);
void cblas_cgemm(CBLAS_LAYOUT layout, CBLAS_TRANSPOSE transa, CBLAS_TRANSPOSE transb, int m, int n,
    int k, const void *alpha, const void *a, int lda, const void *b, int ldb, const void *beta,
    void *c, int ldc);
void cblas_zgemm(CBLAS_LAYOUT layout, CBLAS_TRANSPOSE transa, CBLAS_TRANSPOSE transb, int m, int n,
    int k, const void *alpha, const void *a, int lda, const void *b, int ldb, const void *beta,
    void *c, int ldc);
#endif

#if defined(CBLAS_H) && defined(BLIS_CONFIG_H)
/* BLIS's cblas.h has no typedefs, and declares the grouped calls itself, with fewer const. */
typedef enum CBLAS_ORDER CBLAS_LAYOUT;
typedef enum CBLAS_TRANSPOSE CBLAS_TRANSPOSE;
#else

/* Groups of products, in no particular order. The arrays a, b and c have an entry for each product,
 * group after group. Every other array has an entry for each group.
 *
 * These pointers may be null, and no others:
 * - every array, if group_count is zero;
 * - the arrays a, b and c, if every group has zero for its size, m or n;
 * - a group's entries in a, b and c, if its m or n is zero;
 * - a group's entries in a and b (but not the arrays), if its alpha or k is zero. */
void cblas_sgemm_batch(CBLAS_LAYOUT layout, const CBLAS_TRANSPOSE *transa,
    const CBLAS_TRANSPOSE *transb, const int *m, const int *n, const int *k, const float *alpha,
    const float **a, const int *lda, const float **b, const int *ldb, const float *beta, float **c,
    const int *ldc, int group_count, const int *group_size);
void cblas_dgemm_batch(CBLAS_LAYOUT layout, const CBLAS_TRANSPOSE *transa,
    const CBLAS_TRANSPOSE *transb, const int *m, const int *n, const int *k, const double *alpha,
    const double **a, const int *lda, const double **b, const int *ldb, const double *beta,
    double **c, const int *ldc, int group_count, const int *group_size);
void cblas_cgemm_batch(CBLAS_LAYOUT layout, const CBLAS_TRANSPOSE *transa,
    const CBLAS_TRANSPOSE *transb, const int *m, const int *n, const int *k, const void *alpha,
    const void **a, const int *lda, const void **b, const int *ldb, const void *beta, void **c,
    const int *ldc, int group_count, const int *group_size);
void cblas_zgemm_batch(CBLAS_LAYOUT layout, const CBLAS_TRANSPOSE *transa,
    const CBLAS_TRANSPOSE *transb, const int *m, const int *n, const int *k, const void *alpha,
    const void **a, const int *lda, const void **b, const int *ldb, const void *beta, void **c,
    const int *ldc, int group_count, const int *group_size);
#endif

/* batch_size products; the i-th has its matrices at a + i * stridea, and so on. A stride may be
 * negative, and zero shares A or B. The outputs either follow each other, or lie side by side
 * within ldc. */
void cblas_sgemm_batch_strided(CBLAS_LAYOUT layout, CBLAS_TRANSPOSE transa, CBLAS_TRANSPOSE transb,
    int m, int n, int k, float alpha, const float *a, int lda, int stridea, const float *b, int ldb,
    int strideb, float beta, float *c, int ldc, int stridec, int batch_size);
void cblas_dgemm_batch_strided(CBLAS_LAYOUT layout, CBLAS_TRANSPOSE transa, CBLAS_TRANSPOSE transb,
    int m, int n, int k, double alpha, const double *a, int lda, int stridea, const double *b,
    int ldb, int strideb, double beta, double *c, int ldc, int stridec, int batch_size);
void cblas_cgemm_batch_strided(CBLAS_LAYOUT layout, CBLAS_TRANSPOSE transa, CBLAS_TRANSPOSE transb,
    int m, int n, int k, const void *alpha, const void *a, int lda, int stridea, const void *b,
    int ldb, int strideb, const void *beta, void *c, int ldc, int stridec, int batch_size);
void cblas_zgemm_batch_strided(CBLAS_LAYOUT layout, CBLAS_TRANSPOSE transa, CBLAS_TRANSPOSE transb,
    int m, int n, int k, const void *alpha, const void *a, int lda, int stridea, const void *b,
    int ldb, int strideb, const void *beta, void *c, int ldc, int stridec, int batch_size);

/* Unlike the others, the two routines below refuse a call if a BATCHGEMM_ variable of the
 * environment has a bad value, or their scratch memory cannot be had. They report that with
 * position zero, and have written nothing. */

/* One product of bfloat16 factors, each element given as its bits. The sums are in float, and
 * nothing is rounded to fewer bits. */
void cblas_gemm_bf16bf16f32(CBLAS_LAYOUT layout, CBLAS_TRANSPOSE transa, CBLAS_TRANSPOSE transb,
    int m, int n, int k, float alpha, const uint16_t *a, int lda, const uint16_t *b, int ldb,
    float beta, float *c, int ldc);

/* What is added to C[i][j], in either layout. */
typedef enum CBLAS_OFFSET {
    CblasRowOffset = 171, /* co[j], of n entries */
    CblasColOffset = 172, /* co[i], of m entries */
    CblasFixOffset = 173  /* co[0] */
} CBLAS_OFFSET;

/* C = alpha * (op(A) + ao) (op(B) + bo) + beta * C + co, for factors of 8 bits.
 *
 * - With CblasColMajor A is int8_t and B is uint8_t. With CblasRowMajor it is the other way round.
 * - The sums of products are exact, for any values and any k. The rest is computed in double and
 *   rounded once to the nearest integer, halves away from zero. Results beyond int32_t saturate.
 * - With alpha or k zero, C = beta * C + co. Only if m or n is zero may co be null. It may not
 *   overlap C.
 * - With alpha one and beta zero the product goes straight to C, unless k and the offsets are
 *   large enough for a result to saturate. Other calls go through at most 3 MiB. */
void cblas_gemm_s8u8s32(CBLAS_LAYOUT layout, CBLAS_TRANSPOSE transa, CBLAS_TRANSPOSE transb,
    CBLAS_OFFSET offsetc, int m, int n, int k, float alpha, const void *a, int lda, int8_t ao,
    const void *b, int ldb, int8_t bo, float beta, int32_t *c, int ldc, const int32_t *co);

#ifdef __cplusplus
}
#endif

#endif
#endif
