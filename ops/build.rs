//! Builds the web console, the extension's shim and the helper program, which `src/assets.rs` includes.

use std::fmt::Write;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, io};

use anyhow::{Context, Result, bail, ensure};
use walkdir::WalkDir;

fn main() {
    if let Err(error) = embed_console().and_then(|()| embed_shim()).and_then(|()| embed_helper()) {
        format!("{error:#}").lines().for_each(|line| println!("cargo::error={line}"));
    }
}

/// Builds the helper with a cargo of its own, since one package cannot yet depend on another's binary.
fn embed_helper() -> Result<()> {
    let (out, target) = (PathBuf::from(env::var("OUT_DIR")?), env::var("TARGET")?);
    // A lint links nothing, and so works for a target whose linker this machine lacks.
    if env::var_os("CLIPPY_ARGS").is_some() {
        return Ok(fs::write(out.join("helper"), "")?);
    }
    for input in
        ["../shim/src", "../protocol/journal", "../protocol/wire", "../Cargo.lock", "../Cargo.toml"]
    {
        println!("cargo::rerun-if-changed={input}");
    }
    // A debug build has crash points, and is not worth optimising at link time.
    let is_debug = env::var_os("CARGO_CFG_DEBUG_ASSERTIONS").is_some();
    let output = Command::new(env::var("CARGO")?)
        .args([
            "build",
            "--locked",
            "--package",
            "canopy-shim",
            "--profile",
            "helper",
            "--target",
            &target,
        ])
        .env("CARGO_TARGET_DIR", out.join("target"))
        .env("CARGO_BUILD_BUILD_DIR", out.join("target"))
        .env("CARGO_PROFILE_HELPER_DEBUG_ASSERTIONS", is_debug.to_string())
        .env("CARGO_PROFILE_HELPER_LTO", (!is_debug).to_string())
        .output()
        .context("cannot run cargo")?;
    ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    fs::copy(out.join("target").join(target).join("helper/canopy-helper"), out.join("helper"))?;
    Ok(())
}

fn embed_shim() -> Result<()> {
    bundle(Path::new("../shim/vscode"), &PathBuf::from(env::var("OUT_DIR")?).join("shim"))
}

fn embed_console() -> Result<()> {
    let out = PathBuf::from(env::var("OUT_DIR")?);
    let (console, bundled) = (Path::new("../dashboards/web"), out.join("console"));
    bundle(console, &bundled)?;
    let public = console.join("public");
    println!("cargo::rerun-if-changed={}", public.display());

    let quality = if env::var("PROFILE")? == "release" { 11 } else { 5 };
    let params = brotli::enc::BrotliEncoderParams { quality, ..Default::default() };
    let mut table = String::new();
    for root in [&public, &bundled] {
        for entry in WalkDir::new(root).sort_by_file_name() {
            let file = entry?.into_path();
            // Folders have none, and nor has what a file manager leaves behind.
            let Some(mime) = mime_of(&file) else { continue };
            let path = format!("/{}", file.strip_prefix(root)?.display());
            let packed = out.join(path.replace('/', "_") + ".br");
            brotli::BrotliCompress(&mut File::open(&file)?, &mut File::create(&packed)?, &params)?;
            writeln!(
                table,
                "Asset {{ path: {path:?}, mime: {mime:?}, brotli: include_bytes!({packed:?}) }},"
            )?;
        }
    }
    Ok(fs::write(out.join("assets.rs"), format!("&[\n{table}]\n"))?)
}

/// Runs the `build` script of the npm package in `source`, with its locked dependencies.
fn bundle(source: &Path, destination: &Path) -> Result<()> {
    for input in ["src", "package.json", "package-lock.json", "tsconfig.json"] {
        println!("cargo::rerun-if-changed={}", source.join(input).display());
    }
    // A check and a build may run at once.
    let manifest = File::open(source.join("package.json"))?;
    manifest.lock()?;
    let npm = |args: &[&str]| {
        let mut npm = Command::new("npm");
        let output = match npm
            .args(args)
            .env("BUNDLE_DIR", destination)
            .current_dir(source)
            .output()
        {
            Err(error) if error.kind() == io::ErrorKind::NotFound => {
                bail!(
                    "building canopy takes npm: install Node.js 20 or later from https://nodejs.org"
                )
            }
            outcome => outcome.context("cannot run npm")?,
        };
        let complaint = String::from_utf8_lossy(&output.stderr);
        ensure!(
            output.status.success(),
            "`npm {}` failed. It takes Node.js 20 or later, from https://nodejs.org, and an npm registry.\n{complaint}",
            args.join(" ")
        );
        Ok(())
    };
    let lock = fs::read(source.join("package-lock.json"))?;
    let installed = source.join("node_modules/.installed-lock.json");
    if fs::read(&installed).ok().as_ref() != Some(&lock) {
        npm(&["ci", "--include=dev", "--ignore-scripts", "--no-audit", "--no-fund"])?;
        fs::write(installed, lock)?;
    }
    if destination.exists() {
        fs::remove_dir_all(destination)?;
    }
    npm(&["run", "--silent", "build"])
}

fn mime_of(file: &Path) -> Option<&'static str> {
    Some(match file.extension()?.to_str()? {
        "html" => "text/html; charset=utf-8",
        "js" => "text/javascript; charset=utf-8",
        "css" => "text/css; charset=utf-8",
        "svg" => "image/svg+xml",
        "png" => "image/png",
        "webmanifest" => "application/manifest+json",
        _ => return None,
    })
}
