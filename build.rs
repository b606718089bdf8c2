//! Settles which kernels are compiled and which vendor library is called, and stops with advice
//! where none would be found.
//!
//! `intel-mkl-src` and `openblas-src` do the linking, but when they find nothing they say nothing,
//! and the build ends much later in undefined symbols.

use std::env;

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    println!(r#"cargo::rustc-check-cfg=cfg(vendor, values(none(), "mkl", "openblas"))"#);
    name_instruction_sets();

    // Both libraries define `cblas_sgemm`, so only one can be called.
    #[cfg(feature = "mkl-custom")]
    link("mkl", mkl::find);
    #[cfg(all(feature = "openblas", not(feature = "mkl-custom")))]
    link("openblas", openblas::find);
}

/// Sets `x86_simd` and `neon_simd` where the target may run those kernels.
fn name_instruction_sets() {
    println!("cargo::rustc-check-cfg=cfg(x86_simd, neon_simd)");
    let features = env::var("CARGO_CFG_TARGET_FEATURE").unwrap_or_default();
    let has = |wanted| features.split(',').any(|feature| feature == wanted);
    match env::var("CARGO_CFG_TARGET_ARCH").as_deref() {
        // Only `std` can ask the processor at run time.
        Ok("x86_64") if cfg!(feature = "std") || has("avx2") => {
            println!("cargo::rustc-cfg=x86_simd")
        }
        Ok("aarch64") if has("neon") => println!("cargo::rustc-cfg=neon_simd"),
        _ => {}
    }
}

#[cfg_attr(not(any(feature = "mkl-custom", feature = "openblas")), expect(dead_code))]
fn link(library: &str, find: fn() -> Result<(), &'static str>) {
    println!("cargo::rustc-cfg=vendor");
    println!(r#"cargo::rustc-cfg=vendor="{library}""#);

    const SKIP: &str = "BATCHGEMM_SKIP_LIBRARY_CHECK";
    if watched("DOCS_RS").is_none()
        && watched(SKIP).is_none()
        && let Err(advice) = find()
    {
        for line in advice.lines() {
            println!("cargo::error={line}");
        }
        println!("cargo::error=If you link the library in some other way, set {SKIP}=1.");
    }
}

/// A variable of the environment, on whose change this script runs again.
fn watched(name: &str) -> Option<std::ffi::OsString> {
    println!("cargo::rerun-if-env-changed={name}");
    env::var_os(name).filter(|value| !value.is_empty())
}

#[cfg(feature = "mkl-custom")]
mod mkl {
    use std::{
        env, fs,
        path::{Path, PathBuf},
    };

    use intel_mkl_tool::{Config, Library};

    use super::watched;

    const WRONG_TARGET: &str = "\
MKL exists only for x86-64 Linux, Windows and macOS.
For this target, turn off batchgemm's features `mkl` and `mkl-custom`: it needs no library.";

    const MISSING: &str = "\
MKL was not found through pkg-config, under MKLROOT or in /opt/intel, and was not downloaded.
Install it, and make intel-mkl-src forget its failed search:
    python3 -m pip install --no-deps --prefix \"$HOME/mkl\" mkl-static mkl-include
    export MKLROOT=\"$HOME/mkl\"
    cargo clean -p intel-mkl-src    # with --release, if that is what you build";

    pub fn find() -> Result<(), &'static str> {
        let target = |key| env::var(format!("CARGO_CFG_TARGET_{key}")).unwrap_or_default();
        if target("ARCH") != "x86_64" || !matches!(&*target("OS"), "linux" | "windows" | "macos") {
            return Err(WRONG_TARGET);
        }
        watched("MKLROOT");
        // The application's choice of configuration is not visible from here.
        let wanted =
            |config: &Config| !cfg!(feature = "mkl") || config.to_string() == "mkl-static-lp64-seq";
        let mut configs = Config::possibles().into_iter().filter(wanted);
        let installed = configs.any(|config| Library::new(config).is_ok());
        if installed || may_be_downloaded() { Ok(()) } else { Err(MISSING) }
    }

    /// `intel-mkl-src` falls back on a download into `ocipkg`'s store, and has run by now.
    fn may_be_downloaded() -> bool {
        let data = watched("XDG_DATA_HOME")
            .map(PathBuf::from)
            .or_else(|| Some(env::home_dir()?.join(".local/share")));
        cfg!(windows) || data.is_some_and(|data| holds_mkl(&data.join("ocipkg")))
    }

    fn holds_mkl(folder: &Path) -> bool {
        let mut entries = fs::read_dir(folder).into_iter().flatten().flatten();
        entries.any(|entry| entry.file_name() == "libmkl_core.a" || holds_mkl(&entry.path()))
    }
}

#[cfg(all(feature = "openblas", not(feature = "mkl-custom")))]
mod openblas {
    use std::{env, path::Path, process::Command};

    use super::watched;

    const WRONG_TARGET: &str = "\
There is no system OpenBLAS for this target.
Turn off batchgemm's feature `openblas`: it needs no library.";

    const MISSING: &str = "\
OpenBLAS was found neither by pkg-config nor by the linker. Install it:
    apt install libopenblas-dev     # Debian, Ubuntu
    dnf install openblas-devel      # Fedora
or set PKG_CONFIG_PATH to the folder that holds its openblas.pc.";

    pub fn find() -> Result<(), &'static str> {
        let variable = |name| env::var(name).unwrap_or_default();
        if variable("CARGO_CFG_TARGET_FAMILY") == "wasm" {
            return Err(WRONG_TARGET);
        }
        // Elsewhere `openblas-src` asks Homebrew or vcpkg, and the linker may be any.
        let can_tell = cfg!(target_os = "linux")
            && variable("HOST") == variable("TARGET")
            && !variable("CARGO_ENCODED_RUSTFLAGS").contains("-L");
        let listed = || pkg_config::Config::new().cargo_metadata(false).probe("openblas").is_ok();
        if can_tell && !listed() && linker_misses_it() { Err(MISSING) } else { Ok(()) }
    }

    fn linker_misses_it() -> bool {
        watched("LIBRARY_PATH");
        let probe = Path::new(&env::var_os("OUT_DIR").unwrap_or_default()).join("probe.so");
        Command::new(env::var_os("RUSTC_LINKER").unwrap_or_else(|| "cc".into()))
            .args(["-shared", "-lopenblas", "-o"])
            .arg(probe)
            .output()
            .is_ok_and(|output| String::from_utf8_lossy(&output.stderr).contains("-lopenblas"))
    }
}
