//! Link options of the shared library.

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    if std::env::var("CARGO_CFG_TARGET_OS").is_ok_and(|os| os == "linux") {
        println!("cargo::rustc-link-arg-cdylib=-Wl,-soname,libbatchgemm_cblas.so");
        // The pool's threads outlive every call, so `dlclose` must not unmap their code.
        println!("cargo::rustc-link-arg-cdylib=-Wl,-z,nodelete");
    }
}
