//! When kernels are generated, and the memory that they take.

use std::{fs, sync::Barrier, thread};

use batchgemm::{
    Backend, Isa, Layout, Options, Plan, Product, Route, Tensor, Transpose::No, gemm_with,
};

use crate::child::{in_child, in_new_process};

const NATIVE: Options = Options::new().backend(Backend::Native).threads(1);

/// Runs `body` where no kernel exists yet, if the processor can have any.
fn from_scratch(test: &str, body: impl FnOnce()) {
    if Isa::Avx2.is_available() {
        in_new_process(&format!("generated::{test}"), &[("BATCHGEMM_JIT", "1")], body);
    }
}

fn operands([m, n, k]: [usize; 3]) -> [Tensor<f64>; 3] {
    [[m, k], [k, n], [m, n]]
        .map(|shape| Tensor::from_vec(vec![1.0; shape[0] * shape[1]], &shape).unwrap())
}

fn route(sizes: [usize; 3]) -> Route {
    let [a, b, mut c] = operands(sizes);
    Product::new(&a, &b).options(NATIVE).route(&c.view_mut()).unwrap()
}

/// Plans a product, and checks it. Returns whether it was generated.
fn run_planned(sizes: [usize; 3]) -> bool {
    let [a, b, mut c] = operands(sizes);
    let plan = Plan::new(Product::new(&a, &b).options(NATIVE), &c.view_mut()).unwrap();
    plan.run(a.as_slice(), b.as_slice(), c.as_mut_slice()).unwrap();
    assert!(c.as_slice().iter().all(|&sum| sum == sizes[2] as f64));
    plan.route().is_generated()
}

fn run_once(sizes @ [m, n, k]: [usize; 3]) {
    let [a, b, mut c] = operands(sizes);
    let (a, b, c) = (a.as_slice(), b.as_slice(), c.as_mut_slice());
    gemm_with(NATIVE, Layout::RowMajor, No, No, m, n, k, 1.0, a, k, b, n, 0.0, c, n).unwrap();
    assert!(c.iter().all(|&sum| sum == k as f64));
}

/// The bytes of executable memory that no file backs. None of it may be writable or shared.
fn executable_bytes() -> usize {
    let maps = fs::read_to_string("/proc/self/maps").unwrap();
    let size = |line: &str| match line.split_whitespace().collect::<Vec<_>>()[..] {
        [range, access, _, _, _] if access.contains('x') => {
            assert_eq!(access, "r-xp");
            let ends = range.split('-').map(|end| usize::from_str_radix(end, 16).unwrap());
            ends.reduce(|start, end| end - start)
        }
        _ => None,
    };
    maps.lines().filter_map(size).sum()
}

/// 1,500 shapes, no two alike.
fn shapes() -> impl Iterator<Item = [usize; 3]> {
    (0..1500).map(|index| [1 + index % 10, 5 + index / 10 % 15, 1 + index / 150])
}

#[test]
fn a_shape_earns_its_kernel_by_recurring() {
    from_scratch("a_shape_earns_its_kernel_by_recurring", || {
        shapes().for_each(run_once);
        assert_eq!(executable_bytes(), 0);
        let sizes = [20, 24, 22];
        assert!(!route(sizes).is_generated());
        (0..20_000).for_each(|_| run_once(sizes));
        assert!(executable_bytes() > 0);
        assert!(route(sizes).to_string().ends_with(", generated"));
    });
}

#[test]
fn memory_is_capped_however_many_shapes_come() {
    from_scratch("memory_is_capped_however_many_shapes_come", || {
        let generated = shapes().filter(|&sizes| run_planned(sizes)).count();
        assert!((900..=1024).contains(&generated), "{generated}");
        assert!(executable_bytes() <= 4 << 20);
        // Those that exist are still found.
        assert!(shapes().take(100).all(run_planned));
    });
}

#[test]
fn threads_and_children_share_kernels_that_are_being_made() {
    from_scratch("threads_and_children_share_kernels_that_are_being_made", || {
        let barrier = Barrier::new(5);
        thread::scope(|scope| {
            for _ in 0..4 {
                scope.spawn(|| {
                    barrier.wait();
                    assert!(shapes().take(300).all(run_planned));
                });
            }
            barrier.wait();
            (0..20)
                .for_each(|_| in_child(|| assert!(shapes().take(300).step_by(7).all(run_planned))));
        });
        assert_eq!(executable_bytes(), 300 << 12, "each has one page, once");
    });
}

/// As systemd's `MemoryDenyWriteExecute` does.
#[test]
fn static_kernels_run_where_the_system_refuses_executable_memory() {
    from_scratch("static_kernels_run_where_the_system_refuses_executable_memory", || {
        use libc::{BPF_ABS, BPF_JEQ, BPF_JMP, BPF_JSET, BPF_LD, BPF_RET, BPF_W};
        let rule = |code: u32, k: u32, jf| libc::sock_filter { code: code as u16, jt: 0, jf, k };
        let mut rules = [
            // The number of the call, and its third argument.
            rule(BPF_LD | BPF_W | BPF_ABS, 0, 0),
            rule(BPF_JMP | BPF_JEQ, libc::SYS_mprotect as u32, 3),
            rule(BPF_LD | BPF_W | BPF_ABS, 32, 0),
            rule(BPF_JMP | BPF_JSET, libc::PROT_EXEC as u32, 1),
            rule(BPF_RET, libc::SECCOMP_RET_ERRNO | libc::EPERM as u32, 0),
            rule(BPF_RET, libc::SECCOMP_RET_ALLOW, 0),
        ];
        let filter = libc::sock_fprog { len: rules.len() as u16, filter: rules.as_mut_ptr() };
        // SAFETY: these only narrow what this thread may do, and the filter is copied.
        unsafe {
            assert_eq!(libc::prctl(libc::PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0), 0);
            assert_eq!(libc::prctl(libc::PR_SET_SECCOMP, libc::SECCOMP_MODE_FILTER, &filter), 0);
        }
        assert!(!shapes().take(20).any(run_planned));
        assert_eq!(executable_bytes(), 0);
    });
}
