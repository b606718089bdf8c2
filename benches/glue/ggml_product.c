/* A graph of one ggml_mul_mat, or of a layer of experts, on the caller's buffers. It is in C because ggml's interface is the
 * fields of its structures, which move from version to version. */

#include <stdio.h>
#include <stdlib.h>

#include "ggml-backend.h"
#include "ggml-cpu.h"
#include "ggml.h"

struct product {
    struct ggml_context *context;
    struct ggml_tensor *a, *b, *c;
    /* Holds B, unless each call brings it. */
    ggml_backend_buffer_t weights;
    struct ggml_cgraph *graph;
    struct ggml_cplan plan;
};

void product_destroy(struct product *product) {
    ggml_threadpool_free(product->plan.threadpool);
    free(product->plan.work_data);
    ggml_backend_buffer_free(product->weights);
    ggml_free(product->context);
    free(product);
}

static struct product *describe(int m, int n, int k, int items, int b_items, enum ggml_type type) {
    struct product *product = calloc(1, sizeof *product);
    if (!product) return NULL;
    size_t bytes = 3 * ggml_tensor_overhead() + ggml_graph_overhead();
    struct ggml_context *context =
        ggml_init((struct ggml_init_params){.mem_size = bytes, .no_alloc = true});
    product->context = context;
    product->a = ggml_new_tensor_3d(context, GGML_TYPE_F32, k, m, items);
    product->b = ggml_new_tensor_3d(context, type, k, n, b_items);
    product->c = ggml_mul_mat(context, product->b, product->a);
    product->graph = ggml_new_graph(context);
    ggml_build_forward_expand(product->graph, product->c);
    return product;
}

/* Returns the product, or destroys it and returns NULL. */
static struct product *plan(struct product *product, int threads) {
    /* Without a pool of its own, each call would make one. */
    struct ggml_threadpool_params pool = ggml_threadpool_params_default(threads);
    product->plan = ggml_graph_plan(product->graph, threads, ggml_threadpool_new(&pool));
    product->plan.work_data = malloc(product->plan.work_size);
    if (product->plan.work_size && !product->plan.work_data) {
        product_destroy(product);
        return NULL;
    }
    return product;
}

/* Dense f32 items: A is m x k, and B, of which there are `items` or one, is n x k. */
struct product *product_create(int m, int n, int k, int items, int b_items, int threads) {
    struct product *product = describe(m, n, k, items, b_items, GGML_TYPE_F32);
    return product ? plan(product, threads) : NULL;
}

/* Plain memory at 0, then the buffer types that rearrange weights, then NULL. */
static ggml_backend_buffer_type_t buffer_type(int index) {
    if (index == 0) return ggml_backend_cpu_buffer_type();
    ggml_backend_reg_t cpu = ggml_backend_cpu_reg();
    ggml_backend_dev_get_extra_bufts_t extra_types = (ggml_backend_dev_get_extra_bufts_t)
        ggml_backend_reg_get_proc_address(cpu, "ggml_backend_dev_get_extra_bufts");
    return extra_types(ggml_backend_reg_dev_get(cpu, 0))[index - 1];
}

/* To be counted up from 0 until it returns NULL. */
const char *buffer_type_name(int index) {
    ggml_backend_buffer_type_t type = buffer_type(index);
    return type ? ggml_backend_buft_name(type) : NULL;
}

/* ggml reports every tensor that it repacks. */
static void log_problems(enum ggml_log_level level, const char *text, void *unused) {
    (void)unused;
    if (level == GGML_LOG_LEVEL_WARN || level == GGML_LOG_LEVEL_ERROR) fputs(text, stderr);
}

/* One f32 A times n rows of k weights of `type`, which are copied into a buffer of the type that
 * `buffer_index` names. NULL if that type does not take them. */
struct product *product_create_with_weights(int m, int n, int k, enum ggml_type type,
                                            const void *weights, int buffer_index, int threads) {
    ggml_log_set(log_problems, NULL);
    struct product *product = describe(m, n, k, 1, 1, type);
    if (!product) return NULL;
    ggml_backend_buffer_type_t place = buffer_type(buffer_index);
    ggml_backend_buffer_t buffer = product->weights =
        ggml_backend_buft_alloc_buffer(place, ggml_backend_buft_get_alloc_size(place, product->b));
    if (!buffer ||
        ggml_backend_tensor_alloc(buffer, product->b, ggml_backend_buffer_get_base(buffer)) ||
        !ggml_backend_dev_supports_op(ggml_backend_reg_dev_get(ggml_backend_cpu_reg(), 0),
                                      product->c)) {
        product_destroy(product);
        return NULL;
    }
    ggml_backend_tensor_set(product->b, weights, 0, ggml_nbytes(product->b));
    return plan(product, threads);
}

/* A SwiGLU layer as llama.cpp builds it, from A to C, each `tokens` by `width`. `sizes` are the
 * experts, the top, the tokens, the width and the hidden width, and `matrices` the gate, up and down
 * projections. NULL if the buffer type does not take them. */
struct product *experts_create(const int sizes[5], enum ggml_type type, const void *const matrices[3],
                               const int32_t *choices, const float *weights, int buffer_index,
                               int threads) {
    ggml_log_set(log_problems, NULL);
    const int experts = sizes[0], top = sizes[1], tokens = sizes[2], width = sizes[3], hidden = sizes[4];
    struct product *product = calloc(1, sizeof *product);
    if (!product) return NULL;
    size_t bytes = (size_t)tokens * top * (4 * hidden + 4 * width) * sizeof(float) + (1 << 20);
    struct ggml_context *context = product->context =
        ggml_init((struct ggml_init_params){.mem_size = bytes, .no_alloc = true});
    struct ggml_tensor *gate = ggml_new_tensor_3d(context, type, width, hidden, experts);
    struct ggml_tensor *up = ggml_new_tensor_3d(context, type, width, hidden, experts);
    struct ggml_tensor *down = ggml_new_tensor_3d(context, type, hidden, width, experts);
    struct ggml_tensor *ids = ggml_new_tensor_2d(context, GGML_TYPE_I32, top, tokens);
    struct ggml_tensor *shares = ggml_new_tensor_3d(context, GGML_TYPE_F32, 1, top, tokens);
    product->a = ggml_new_tensor_3d(context, GGML_TYPE_F32, width, 1, tokens);
    ids->data = (void *)choices;
    shares->data = (void *)weights;

    ggml_set_no_alloc(context, false);
    struct ggml_tensor *gated = ggml_mul_mat_id(context, gate, product->a, ids);
    struct ggml_tensor *active =
        ggml_swiglu_split(context, gated, ggml_mul_mat_id(context, up, product->a, ids));
    struct ggml_tensor *rows = ggml_mul(context, ggml_mul_mat_id(context, down, active, ids), shares);
    for (int slot = 0; slot < top; slot++) {
        struct ggml_tensor *term =
            ggml_view_2d(context, rows, width, tokens, rows->nb[2], slot * rows->nb[1]);
        product->c = slot ? ggml_add(context, product->c, term) : term;
    }
    product->graph = ggml_new_graph(context);
    ggml_build_forward_expand(product->graph, product->c);

    ggml_backend_buffer_type_t place = buffer_type(buffer_index);
    size_t each = GGML_PAD(ggml_backend_buft_get_alloc_size(place, gate), 256);
    ggml_backend_buffer_t buffer = product->weights = ggml_backend_buft_alloc_buffer(place, 3 * each);
    struct ggml_tensor *all[3] = {gate, up, down};
    bool fits = buffer != NULL;
    for (int index = 0; index < 3 && fits; index++) {
        char *address = (char *)ggml_backend_buffer_get_base(buffer) + index * each;
        fits = !ggml_backend_tensor_alloc(buffer, all[index], address);
    }
    if (!fits || !ggml_backend_dev_supports_op(ggml_backend_reg_dev_get(ggml_backend_cpu_reg(), 0), gated)) {
        product_destroy(product);
        return NULL;
    }
    for (int index = 0; index < 3; index++) {
        ggml_backend_tensor_set(all[index], matrices[index], 0, ggml_nbytes(all[index]));
    }
    return plan(product, threads);
}

/* Returns 0 on success. A product that holds its weights ignores `b`. */
int product_run(struct product *product, float *a, float *b, float *c) {
    product->a->data = a;
    if (!product->weights) product->b->data = b;
    product->c->data = c;
    return ggml_graph_compute(product->graph, &product->plan);
}
