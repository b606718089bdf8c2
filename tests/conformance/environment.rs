//! The environment variables. They are read once, so each setting gets a process of its own.

use std::{env, ffi::OsStr, process::Command};

use batchgemm::{Backend, Error, Isa, Options, Product, Route, Tensor, TensorRef};

use crate::harness::{Call, Case, DENSE, Expected, F32, ISAS, VENDORS, check_calls, entries_for};

const BACKEND: &str = "BATCHGEMM_BACKEND";
const ISA: &str = "BATCHGEMM_ISA";
const THREADS: &str = "BATCHGEMM_NUM_THREADS";
/// Tells a child which of its test's settings it has.
const CHILD: &str = "CONFORMANCE_CHILD";

/// This program, under the emulator that Cargo was told to run it with, if any.
pub fn this_program() -> Command {
    let prefix = format!("CARGO_TARGET_{}_", env::consts::ARCH.to_uppercase());
    let runner = env::vars_os().find_map(|(name, value)| {
        let name = name.into_string().ok()?;
        (name.starts_with(&prefix) && name.ends_with("_RUNNER"))
            .then(|| value.into_string().ok())?
    });
    let (runner, program) = (runner.unwrap_or_default(), env::current_exe().unwrap());
    let mut words = runner.split_whitespace().map(OsStr::new).chain([program.as_os_str()]);
    let mut command = Command::new(words.next().unwrap());
    command.args(words);
    command
}

/// Runs the test called `test` again for each setting, in a child that calls `body` with it.
fn in_children(test: &str, settings: &[(&str, &str)], body: impl Fn(&str, &str)) {
    if let Ok(index) = env::var(CHILD) {
        let (name, value) = settings[index.parse::<usize>().unwrap()];
        return body(name, value);
    }
    for (index, (name, value)) in settings.iter().enumerate() {
        let mut child = this_program();
        child.args(["--exact", &format!("environment::{test}")]).env(CHILD, index.to_string());
        child.env_remove(BACKEND).env_remove(ISA).env_remove(THREADS).env(name, value);
        let output = child.output().unwrap();
        let [stdout, stderr] =
            [&output.stdout, &output.stderr].map(|text| String::from_utf8_lossy(text));
        assert!(
            output.status.success() && stdout.contains(" 1 passed"),
            "{name}={value:?}\n{stdout}{stderr}"
        );
    }
}

fn route(options: Options) -> Result<Route, Error> {
    let a = TensorRef::new(&[1.0_f32; 16], &[4, 4])?;
    Product::new(a, a).options(options).route(&Tensor::zeros(&[4, 4])?.view_mut())
}

/// A case, and a call without options through each entry point that can state it.
fn plain_calls() -> (Case, Vec<Call>) {
    let case = Case::shaped([&[5, 7], &[7, 9], &[5, 9]], DENSE).exact().held_as(&F32);
    let calls = entries_for(&case).into_iter().map(|entry| Call { entry, options: Options::new() });
    (case.clone(), calls.collect())
}

/// Safe entry points refuse with `message` in theirs, and write nothing. The raw entry point
/// computes.
fn only_the_raw_entry_point_works(message: &str) {
    let (case, calls) = plain_calls();
    let expected = Expected::of(&case, &F32);
    (F32.run)(&case, &calls, &mut |call, outcome, actual| {
        if call.entry.is_raw() {
            assert_eq!(expected.fault(actual), None, "{call:?}");
        } else {
            let error = outcome.unwrap_err().to_string();
            assert!(error.contains(message), "{call:?}: {error}");
            assert!(actual.iter().all(|value| value.is_nan()), "{call:?} wrote");
        }
    });
}

#[test]
fn a_bad_value_is_refused_by_name() {
    let foreign = if Isa::Neon.is_available() { "avx2" } else { "neon" };
    let settings = [
        (THREADS, "many"),
        (THREADS, "-1"),
        (THREADS, "2.5"),
        (THREADS, "99999999999999999999999"),
        (BACKEND, "cuda"),
        (ISA, "sse9"),
        (ISA, foreign),
        ("BATCHGEMM_JIT", "off"),
    ];
    in_children("a_bad_value_is_refused_by_name", &settings, |name, value| {
        only_the_raw_entry_point_works(&format!("{name} is {value:?}, but must be "));
    });
}

#[test]
fn a_good_or_blank_value_is_accepted() {
    let settings = [(THREADS, "0"), (THREADS, " 3 "), (THREADS, ""), (BACKEND, "Auto"), (ISA, "")];
    in_children("a_good_or_blank_value_is_accepted", &settings, |_, _| {
        let (case, calls) = plain_calls();
        check_calls(&case, &[&F32], &calls);
        let best = ISAS.into_iter().find(|isa| isa.is_available());
        assert_eq!(route(Options::new().backend(Backend::Native)).unwrap().isa(), best);
    });
}

#[test]
fn the_instruction_set_is_a_default_that_options_override() {
    let available: Vec<Isa> = ISAS.into_iter().filter(|isa| isa.is_available()).collect();
    let names: Vec<String> = available.iter().map(Isa::to_string).collect();
    let settings: Vec<_> = names.iter().map(|name| (ISA, name.as_str())).collect();
    in_children("the_instruction_set_is_a_default_that_options_override", &settings, |_, value| {
        let native = Options::new().backend(Backend::Native);
        assert_eq!(route(native).unwrap().isa().unwrap().to_string(), value);
        assert_eq!(route(native.isa(available[0])).unwrap().isa(), Some(available[0]));
    });
}

#[test]
fn the_backend_is_a_default_that_options_override() {
    let settings = [(BACKEND, "native"), (BACKEND, "mkl"), (BACKEND, "openblas")];
    in_children("the_backend_is_a_default_that_options_override", &settings, |_, value| {
        let named = VENDORS.into_iter().find(|vendor| vendor.to_string() == value);
        let backend = named.unwrap_or(Backend::Native);
        if backend.is_available() {
            assert_eq!(route(Options::new()).unwrap().backend(), backend);
        } else {
            only_the_raw_entry_point_works(&format!("backend {value} is not available"));
        }
        let native = route(Options::new().backend(Backend::Native));
        assert_eq!(native.unwrap().backend(), Backend::Native);
    });
}

/// Rayon's global pool can be built only while nothing has used it, which shows whether it was.
#[cfg(feature = "rayon")]
#[test]
fn the_pool_starts_only_for_much_work_and_more_than_one_thread() {
    let settings = [(THREADS, "1"), (THREADS, "2"), (THREADS, "0")];
    let test = "the_pool_starts_only_for_much_work_and_more_than_one_thread";
    in_children(test, &settings, |_, threads| {
        let len = if threads == "0" { 8 } else { 256 };
        let ones = vec![1.0_f32; len * len];
        let view = TensorRef::new(&ones, &[len, len]).unwrap();
        let result = Product::new(view, view).backend(Backend::Native).eval().unwrap();
        assert!(result.into_vec() == vec![len as f32; len * len]);
        let started = rayon::ThreadPoolBuilder::new().build_global().is_err();
        assert_eq!(started, threads == "2");
    });
}

/// No thread can have a stack of this size, so the global pool cannot start.
#[test]
#[cfg(all(target_os = "linux", target_pointer_width = "64"))]
fn products_run_where_no_thread_can_start() {
    let settings = [("RUST_MIN_STACK", "1000000000000000")];
    in_children("products_run_where_no_thread_can_start", &settings, |_, _| {
        assert!(std::thread::Builder::new().spawn(|| ()).is_err());
        let ones = vec![1.0_f32; 200 * 200];
        let a = TensorRef::new(&ones, &[200, 200]).unwrap();
        let product = Product::new(a, a).backend(Backend::Native).eval().unwrap();
        assert_eq!(product.into_vec(), vec![200.0; 200 * 200]);
    });
}
