//! `cargo xtask ci | replicas | soak | bench | load | link-order | install`: the jobs that need outside programs.

use std::error::Error;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode};
use std::{env, fs};

type Result<T = ()> = std::result::Result<T, Box<dyn Error>>;

const PACKAGES: &str =
    "nodejs>=22 python=3.12 gitea=1.25 valkey-server nginx cargo-deny cargo-machete actionlint";

struct Tree {
    root: PathBuf,
    /// Under the build directory, so that `cargo clean` removes everything.
    programs: PathBuf,
}

fn main() -> ExitCode {
    let Err(error) = run() else { return ExitCode::SUCCESS };
    eprintln!("error: {error}");
    ExitCode::FAILURE
}

fn run() -> Result {
    let tree = Tree {
        root: Path::new(env!("CARGO_MANIFEST_DIR")).join(".."),
        programs: env::current_exe()?
            .ancestors()
            .nth(2)
            .ok_or("no build directory")?
            .join("programs"),
    };
    match env::args().nth(1).as_deref() {
        Some("install") => tree.install(),
        Some("ci") => tree.install().and_then(|()| tree.lint()).and_then(|()| tree.test("", 5)),
        Some("replicas") => tree.install().and_then(|()| tree.test("replicas::", 5)),
        Some("soak") => tree.install().and_then(|()| tree.test("replicas::", 600)),
        Some("bench") => tree.bench(&Vec::from_iter(env::args().skip(2)).join(" ")),
        Some("load") => {
            tree.install().and_then(|()| tree.load(&Vec::from_iter(env::args().skip(2)).join(" ")))
        }
        Some("link-order") => tree.install().and_then(|()| tree.link_order()),
        _ => {
            Err("usage: cargo xtask ci | replicas | soak | bench [WORDS] | load [WORDS] | link-order | install"
                .into())
        }
    }
}

impl Tree {
    fn install(&self) -> Result {
        let (scripts, stamp) =
            (self.programs.join("scripts"), self.programs.join("conda/installed"));
        fs::create_dir_all(&scripts)?;
        if !fs::read_to_string(&stamp).is_ok_and(|installed| installed == PACKAGES) {
            let create = format!(
                "micromamba create -y -q -p ./conda --override-channels -c conda-forge {PACKAGES}"
            );
            self.run(&self.programs, &create)?;
            fs::write(stamp, PACKAGES)?;
        }
        // conda-forge has no Chromium, so it is the one program that comes from the system.
        if Command::new("chromium").arg("--version").output().is_err() {
            self.run(&self.root, "apt-get update -qq")
                .and_then(|()| {
                    self.run(&self.root, "apt-get install -y -qq --no-install-recommends chromium")
                })
                .map_err(|error| format!("{error}. Put Chromium on PATH, as `chromium`"))?;
        }
        for entry in fs::read_dir(self.root.join("interop"))? {
            let entry = entry?;
            if entry.file_type()?.is_file() {
                fs::copy(entry.path(), scripts.join(entry.file_name()))?;
            }
        }
        fs::copy(self.root.join("packaging/npm/sluicegate.mjs"), scripts.join("sluicegate.mjs"))?;
        self.run(&scripts, "npm ci --no-audit --no-fund")?;
        self.run(&scripts, "python -m pip install --quiet -r requirements.txt")
    }

    fn lint(&self) -> Result {
        self.run(&self.root, "cargo deny check licenses sources")?;
        self.run(&self.root, "cargo machete")?;
        self.run(&self.programs.join("scripts"), "npm run lint")?;
        self.run(&self.root, "actionlint .github/workflows/release.yml")?;
        self.run(&self.root, "ruff check --no-cache bench interop packaging")?;
        self.run(&self.root, "ruff format --check --no-cache bench interop packaging")?;
        self.run(&self.root, "mypy --strict --cache-dir /dev/null bench interop packaging")
    }

    /// Both commands cover the workspace, so that they reuse what `cargo test --workspace` built.
    fn test(&self, filter: &str, soak_seconds: u32) -> Result {
        let scope = "--workspace --features sluicegate-interop/programs";
        self.run(&self.root, &format!("cargo build {scope} --bins --test outside"))?;
        let test = format!("cargo test {scope} --test outside -- --nocapture {filter}");
        self.run(&self.root, &format!("env SOAK_SECONDS={soak_seconds} {test}"))
    }

    /// The load builds the servers that the words need.
    fn bench(&self, words: &str) -> Result {
        let build = "cargo build --release --target-dir target --package sluicegate-bench";
        if words == "client" {
            let program = "target/release/sluicegate-bench";
            self.run(&self.root, &format!("{build}-client --package sluicegate-bench-server"))?;
            return self.run(&self.root, &format!("{program}-client {program}-server"));
        }
        self.run(&self.root, build)?;
        let load = format!("prlimit --nofile=20000 target/release/sluicegate-bench {words}");
        self.run(&self.root, &load)
    }

    /// Built beside the binary, so that the two share their dependencies' builds.
    fn load(&self, words: &str) -> Result {
        let (build, server) =
            ("cargo build --release --target-dir target", "sluicegate-bench-overload");
        self.run(&self.root, &format!("{build} -p sluicegate-cli -p {server} --bin {server}"))?;
        self.run(
            &self.root,
            &format!("python -B bench/overload.py target/release/{server} {words}"),
        )
    }

    /// The row of the gateway's memory builds the binary, its sources and its peer.
    fn link_order(&self) -> Result {
        self.bench("with 10 sources + forwarded, 1 connection")?;
        self.run(&self.root, "python -B bench/link_order.py target/release")
    }

    fn run(&self, folder: &Path, line: &str) -> Result {
        eprintln!("$ {line}");
        let inherited = env::var_os("PATH").unwrap_or_default();
        let own = ["conda/bin", "conda/sbin"].map(|folder| self.programs.join(folder));
        let path = env::join_paths(own.into_iter().chain(env::split_paths(&inherited)))?;
        let mut words = line.split_whitespace();
        let program = words.next().ok_or("an empty command")?;
        let mut command = Command::new(program);
        // What cargo tells this program about its package would make build scripts run again.
        let is_own = |name: &str| {
            ["CARGO_PKG_", "CARGO_MANIFEST_"].iter().any(|start| name.starts_with(start))
        };
        for (name, _) in env::vars_os().filter(|(name, _)| is_own(&name.to_string_lossy())) {
            command.env_remove(name);
        }
        let status = command.args(words).current_dir(folder).env("PATH", path).status();
        let status =
            status.map_err(|error| format!("cannot run {program}; is it installed? {error}"))?;
        if status.success() { Ok(()) } else { Err(format!("`{line}` failed: {status}").into()) }
    }
}
