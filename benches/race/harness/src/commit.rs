//! Building another commit of batchgemm as a shared library, for `--against`.

use std::env::consts::{DLL_PREFIX, DLL_SUFFIX};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::{env, fs};

use anyhow::{Context, Result, ensure};

const SHIM: &str = include_str!("../../shim/src/lib.rs");
/// It sets no profile, as the benchmark's own manifest sets none.
const MANIFEST: &str = r#"
[package]
name = "shim"
edition = "2024"

[workspace]

[lib]
path = "lib.rs"
crate-type = ["cdylib"]

[dependencies]
batchgemm = { path = "../source" }
rayon = "1.10"
"#;

/// The short hash of `revision` and its library, which is built once and kept in `benches/commits`.
pub fn build(revision: &str) -> Result<(String, PathBuf)> {
    let repository = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../..").canonicalize()?;
    let git =
        |arguments: &[&str]| run(Command::new("git").current_dir(&repository).args(arguments));
    let commit = format!("{revision}^{{commit}}");
    let hash =
        git(&["rev-parse", "--quiet", "--verify", "--short=12", "--end-of-options", &commit])
            .with_context(|| format!("'{revision}' is not a commit of this repository"))?;

    // A library from another compiler or other flags would not be a fair rival.
    let mut recipe = DefaultHasher::new();
    let compiler = run(Command::new("rustc").arg("--version"))?;
    (SHIM, MANIFEST, compiler, env::var_os("RUSTFLAGS")).hash(&mut recipe);
    let cache = repository.join("benches/commits");
    let library = cache.join(format!("{hash}-{:016x}{DLL_SUFFIX}", recipe.finish()));
    if !library.exists() {
        eprintln!("Building batchgemm at {hash}.");
        let scratch = cache.join(format!("building-{}", std::process::id()));
        let [source, shim] = ["source", "shim"].map(|folder| scratch.join(folder));
        [&source, &shim].into_iter().try_for_each(fs::create_dir_all)?;
        let built = unpack(&repository, &hash, &source)
            .and_then(|()| compile(&repository, &shim))
            .and_then(|file| Ok(fs::rename(file, &library)?));
        fs::remove_dir_all(&scratch)?;
        built.with_context(|| format!("cannot build {hash}"))?;
    }
    Ok((hash[..7].to_owned(), library))
}

fn unpack(repository: &Path, hash: &str, folder: &Path) -> Result<()> {
    let archive = folder.with_extension("tar");
    run(Command::new("git").current_dir(repository).args(["archive", hash, "-o"]).arg(&archive))?;
    run(Command::new("tar").current_dir(folder).arg("-xf").arg(&archive))?;
    Ok(())
}

fn compile(repository: &Path, shim: &Path) -> Result<PathBuf> {
    fs::write(shim.join("Cargo.toml"), MANIFEST)?;
    fs::write(shim.join("lib.rs"), SHIM)?;
    // So that both sides have the same versions of their dependencies.
    fs::copy(repository.join("benches/race/Cargo.lock"), shim.join("Cargo.lock"))?;
    let arguments = ["build", "--quiet", "--release", "--target-dir", "target"];
    run(Command::new(env!("CARGO")).current_dir(shim).args(arguments))?;
    Ok(shim.join(format!("target/release/{DLL_PREFIX}shim{DLL_SUFFIX}")))
}

/// What `command` prints.
fn run(command: &mut Command) -> Result<String> {
    let program = command.get_program().display().to_string();
    let output = command.stderr(Stdio::inherit()).output();
    let output = output.with_context(|| format!("cannot start {program}"))?;
    ensure!(output.status.success(), "{program} failed");
    Ok(String::from_utf8(output.stdout)?.trim().to_owned())
}
