//! What the native backend asks of the allocator.

// Without `std` there is no thread-local scratch to keep between calls.
#![cfg(feature = "std")]

use std::{
    alloc::{GlobalAlloc, Layout, System},
    cell::Cell,
    thread,
};

use batchgemm::{
    Backend, BatchRule, Element, Group, Isa, Layout::RowMajor, Options, Packed, Plan, PlanInputs,
    Product, RightOperand, TensorMut, TensorRef, Transpose, gemm_batch_with,
};

#[derive(Clone, Copy, Debug, Default, PartialEq)]
struct Tally {
    calls: usize,
    bytes: usize,
}

thread_local! {
    /// By thread, so that tests can run side by side.
    static TALLY: Cell<Tally> = const { Cell::new(Tally { calls: 0, bytes: 0 }) };
}

struct Counting;

// SAFETY: the system's allocator does all the work, and counting allocates nothing.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        let Tally { calls, bytes } = TALLY.get();
        TALLY.set(Tally { calls: calls + 1, bytes: bytes + layout.size() });
        // SAFETY: the caller's promise.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        // SAFETY: the caller's promise.
        unsafe { System.dealloc(pointer, layout) }
    }
}

#[global_allocator]
static ALLOCATOR: Counting = Counting;

/// What this thread allocates during `work`.
fn tally(work: &mut dyn FnMut()) -> Tally {
    TALLY.take();
    work();
    TALLY.take()
}

/// What `work` allocates on a thread that has no scratch yet.
fn cold_tally(work: &mut (dyn FnMut() + Send)) -> Tally {
    thread::scope(|scope| scope.spawn(|| tally(work)).join().unwrap())
}

/// One thread on each instruction set, with the environment already read.
fn engines() -> Vec<Options> {
    let one = TensorRef::new(&[1], &[1]).unwrap();
    batchgemm::dot(one, one).unwrap();
    let isas = [Isa::Portable, Isa::Avx2, Isa::Avx512, Isa::Neon].into_iter();
    let serial = Options::new().backend(Backend::Native).threads(1);
    isas.filter(|isa| isa.is_available()).map(|isa| serial.isa(isa)).collect()
}

/// Items, m, n and k: from tiny to blocked, each with enough items to fill any block of them.
const SIZES: [[usize; 4]; 6] = [
    [700, 2, 2, 2],
    [300, 4, 4, 4],
    [20, 17, 13, 9],
    [3, 1, 300, 70],
    [3, 210, 1, 70],
    [2, 110, 90, 101],
];

#[derive(Clone, Copy, Debug, PartialEq)]
enum Variant {
    Plain,
    TransposedA,
    TransposedB,
    SharedB,
    PackedB,
    /// With bias and input.
    Addends,
    GapsInOutput,
    Cyclic,
    Summed,
}

const VARIANTS: [Variant; 9] = {
    use Variant::*;
    [Plain, TransposedA, TransposedB, SharedB, PackedB, Addends, GapsInOutput, Cyclic, Summed]
};

/// Hears a product, its output's buffer and view, and the inputs for a plan of it.
type Probe<'p, T> = dyn FnMut(Product<'_, T>, &mut [T], &OutputView<T>, PlanInputs<'_, T>) + 'p;
type OutputView<T> = dyn Fn(&mut [T]) -> TensorMut<'_, T> + Sync;

fn with_product<T: Element>(size: [usize; 4], variant: Variant, probe: &mut Probe<'_, T>) {
    let [items, m, n, k] = size;
    let zeros = vec![T::default(); items * (m * k).max(k * n).max(m * n)];
    let view = |shape: &[usize]| TensorRef::new(&zeros, shape).unwrap();
    let a = match variant {
        Variant::TransposedA => view(&[items, k, m]).transposed(),
        _ => view(&[items, m, k]),
    };
    let packed = Packed::new(view(&[k, n])).unwrap();
    let b: RightOperand<T> = match variant {
        Variant::TransposedB => view(&[items, n, k]).transposed().into(),
        Variant::SharedB => view(&[k, n]).into(),
        Variant::PackedB => (&packed).into(),
        Variant::Cyclic => view(&[2, k, n]).into(),
        _ => view(&[items, k, n]).into(),
    };
    let (product, inputs) = (Product::new(a, b), PlanInputs::new(&zeros).b(&zeros));
    let (product, inputs) = match variant {
        Variant::PackedB => (product, PlanInputs::new(&zeros)),
        Variant::Addends => {
            (product.bias(view(&[n])).input(view(&[m, n])), inputs.bias(&zeros).input(&zeros))
        }
        Variant::Cyclic => (product.batch_rule(BatchRule::Cyclic), inputs),
        Variant::Summed => (product.batch_rule(BatchRule::Summed), inputs),
        _ => (product, inputs),
    };
    let output: &OutputView<T> = &move |buffer| match variant {
        Variant::Summed => TensorMut::new(buffer, &[m, n]).unwrap(),
        Variant::GapsInOutput => {
            TensorMut::new(buffer, &[items, m, 2 * n]).unwrap().stepped(2, 2).unwrap()
        }
        _ => TensorMut::new(buffer, &[items, m, n]).unwrap(),
    };
    probe(product, &mut vec![T::default(); 2 * items * m * n], output, inputs);
}

fn each_case(mut body: impl FnMut(Options, [usize; 4], Variant)) {
    for options in engines() {
        for size in SIZES {
            VARIANTS.into_iter().for_each(|variant| body(options, size, variant));
        }
    }
}

#[test]
fn the_allocator_counts() {
    let counted = cold_tally(&mut || drop(std::hint::black_box(vec![1_u8; 100])));
    assert_eq!(counted, Tally { calls: 1, bytes: 100 });
}

fn warm_plans<T: Element>() {
    each_case(|options, size, variant| {
        with_product::<T>(size, variant, &mut |product, out, view, inputs| {
            let plan = Plan::new(product.options(options), &view(out)).unwrap();
            plan.run_with(inputs, out).unwrap();
            let counted = tally(&mut || plan.run_with(inputs, out).unwrap());
            assert_eq!(counted, Tally::default(), "{size:?}, {variant:?}, {}", plan.route());
        });
    });
}

/// `i16` stands for the types that are widened before they are multiplied.
#[test]
fn a_warm_plan_on_one_thread_allocates_nothing() {
    warm_plans::<f32>();
    warm_plans::<i16>();
}

fn growing_batches<T: Element>() {
    each_case(|options, [items, m, n, k], variant| {
        // A batch that shares B may become more rows, which fill their block only from some size.
        let folds = matches!(variant, Variant::SharedB | Variant::PackedB);
        let items = if folds { items.max(400 / m) } else { items.max(3) };
        let [few, many] = [items, 10 * items].map(|items| {
            let mut counted = Tally::default();
            with_product::<T>([items, m, n, k], variant, &mut |product, out, view, _| {
                counted = cold_tally(&mut || product.options(options).write_to(view(out)).unwrap());
            });
            counted
        });
        assert!(
            many.calls <= few.calls && many.bytes <= few.bytes,
            "{items} of {m}x{n}x{k}, {variant:?}, {options:?}: {few:?}, then {many:?}"
        );
    });
}

#[test]
fn ten_times_the_batch_needs_no_more_allocations_and_no_more_scratch() {
    growing_batches::<f32>();
    growing_batches::<i16>();
}

#[test]
fn a_warm_grouped_call_allocates_nothing_for_its_items_or_groups() {
    let (ones, mut outputs) = ([1.0_f32; 400], vec![0.0; 1000 * 400]);
    let mut outputs: Vec<&mut [f32]> = outputs.chunks_mut(400).collect();
    let inputs = [&ones[..]; 50];
    let group = |(index, c)| {
        let (len, transb) = (index + 1, [Transpose::No, Transpose::Yes][index % 2]);
        #[rustfmt::skip]
        let group = Group {
            layout: RowMajor, transa: Transpose::No, transb, m: len, n: len, k: len, alpha: 1.0,
            a: &inputs, lda: len, b: &inputs, ldb: len, beta: 0.0, c, ldc: len,
        };
        group
    };
    let mut groups: Vec<_> = outputs.chunks_mut(50).enumerate().map(group).collect();
    for options in engines() {
        gemm_batch_with(options, &mut groups).unwrap();
        let counted = tally(&mut || gemm_batch_with(options, &mut groups).unwrap());
        assert_eq!(counted, Tally::default(), "{options:?}");
    }
    assert_eq!(outputs[999], [20.0; 400]);
}

/// The calling thread takes its share of the items, so an allocation for each would show here.
#[cfg(feature = "rayon")]
#[test]
fn a_threaded_call_allocates_for_its_threads_and_not_for_its_items() {
    let pool = rayon::ThreadPoolBuilder::new().num_threads(4).build().unwrap();
    pool.install(|| {
        with_product::<f32>(
            [50_000, 6, 6, 6],
            Variant::TransposedB,
            &mut |product, out, view, _| {
                let product = product.backend(Backend::Native).threads(4);
                let counted = tally(&mut || product.write_to(view(out)).unwrap());
                assert!(counted.calls < 50, "{counted:?}");
            },
        );
    });
}
