//! Link options of the shared library.

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    if std::env::var("CARGO_CFG_TARGET_OS").is_ok_and(|os| os == "linux") {
        // Programs link and run straight from cargo's directory, which has no file of a versioned
        // name. The copy that `install` makes has the versioned soname.
        println!("cargo::rustc-link-arg-cdylib=-Wl,-soname,libbatchgemm_cblas.so");
        // The pool's threads outlive every call, so `dlclose` must not unmap their code.
        println!("cargo::rustc-link-arg-cdylib=-Wl,-z,nodelete");
    }
}
