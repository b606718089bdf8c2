//! Runs a test's body in another process.

use std::{env, panic, process::Command};

/// A child that hangs is ended after this long.
const PATIENCE_SECONDS: u32 = 120;

/// Runs the test called `test` again with these `variables`, where the crate has never been called
/// and no other test has threads. Only there does it call `body`.
#[track_caller]
pub fn in_new_process(test: &str, variables: &[(&str, &str)], body: impl FnOnce()) {
    const IS_NEW: &str = "TEST_IS_ALONE";
    if env::var_os(IS_NEW).is_some() {
        return body();
    }
    let mut command = Command::new(env::current_exe().unwrap());
    command.envs(variables.iter().copied());
    let output = command.args(["--exact", "--nocapture", test]).env(IS_NEW, "1").output().unwrap();
    let [stdout, stderr] =
        [output.stdout, output.stderr].map(String::from_utf8).map(Result::unwrap);
    assert!(output.status.success() && stdout.contains(" 1 passed"), "{stdout}{stderr}");
}

/// Forks, and requires that `body` returns in the child, with no thread panicking meanwhile.
#[track_caller]
pub fn in_child(body: impl FnOnce()) {
    // SAFETY: the child leaves through `_exit`, and takes no lock that another thread may hold,
    // unless the crate does.
    let status = unsafe {
        let child = libc::fork();
        if child == 0 {
            libc::alarm(PATIENCE_SECONDS);
            let report = panic::take_hook();
            panic::set_hook(Box::new(move |panic| {
                report(panic);
                libc::_exit(1)
            }));
            body();
            libc::_exit(0);
        }
        let mut status = 0;
        assert_eq!(libc::waitpid(child, &mut status, 0), child);
        status
    };
    assert_eq!(status, 0, "the child panicked (256), hung ({}) or crashed", libc::SIGALRM);
}
