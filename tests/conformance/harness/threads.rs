//! Runs on several threads, however many the processor has.

use batchgemm::Options;
use rayon::{ThreadPool, ThreadPoolBuilder};

use super::{Call, Case, Entry, Expected, Kind, native_engines, with_helpers};

pub fn pool(threads: usize) -> ThreadPool {
    ThreadPoolBuilder::new().num_threads(threads).build().unwrap()
}

/// Runs `test` in a pool of `threads`, or on WebAssembly, which has none, as it is.
pub fn on_threads(threads: usize, test: impl FnOnce() + Send) {
    if cfg!(target_family = "wasm") { test() } else { pool(threads).install(test) }
}

/// [`compare_threads`], for a case that several threads must take part in.
pub fn same_bits(case: &Case, kind: &Kind, entry: Entry) {
    let compare = || compare_threads(case, kind, entry);
    // Integers leave no sign of who computed them.
    if kind.is_integer() { compare() } else { with_helpers(compare) }
}

/// Runs `case` on 1, 2, 3 and 8 threads: the first result must be right, and the others the same.
pub fn compare_threads(case: &Case, kind: &Kind, entry: Entry) {
    let case = case.held_as(kind);
    let expected = Expected::of(&case, kind);
    let counts = [1, 2, 3, 8];
    let with_each_count =
        |options: Options| counts.map(|count| Call { entry, options: options.threads(count) });
    let calls: Vec<Call> = native_engines().into_iter().flat_map(with_each_count).collect();
    let (mut serial, mut made) = (Vec::new(), 0);
    (kind.run)(&case, &calls, &mut |call, outcome, actual| {
        outcome.unwrap();
        let bits: Vec<_> =
            actual.iter().map(|value| [value.re.to_bits(), value.im.to_bits()]).collect();
        if made % counts.len() == 0 {
            assert_eq!(expected.fault(actual), None, "{}, {call:?}\n{case:#?}", kind.name);
            serial = bits;
        } else {
            assert!(bits == serial, "{}, {call:?} differs from one thread\n{case:#?}", kind.name);
        }
        made += 1;
    });
}
