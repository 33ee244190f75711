//! `sluicegate pin`.

use crate::offline::Offline;
use crate::terminal;
use sluicegate::Result;
use sluicegate_gateway::{Gateway, Lock};
use std::path::PathBuf;
use std::process::ExitCode;

#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  sluicegate pin sluicegate.toml           show what has changed, and write sluicegate.toml.lock
  sluicegate pin mcp.json --check          only show it, and exit with 1 if anything has

While the lock file is there, a tool, prompt or instruction that differs from it is withheld.")]
pub(crate) struct Options {
    /// The file that `sluicegate serve` is given
    #[arg(default_value = crate::SETTINGS_FILE)]
    file: PathBuf,
    /// Only show the difference
    #[arg(long)]
    check: bool,
}

impl Options {
    pub(crate) async fn run(self) -> Result<ExitCode> {
        let file = std::path::absolute(&self.file)?;
        let Offline { config, mut host, .. } = Offline::open(&file).await?;
        host.records_offers = true;
        let old = config.lock().cloned().unwrap_or_default();
        let (gateway, _) = Gateway::start(config, host).await?;
        let (new, errors) = gateway.pin(&old).await;
        gateway.run(async { Ok(()) }).await?;

        let (differences, path) = (old.differences(&new), Lock::path_for(&file));
        for line in &differences {
            terminal::print(line);
        }
        for error in &errors {
            terminal::note(&format!("error: {error}; its pins stay as they were"));
        }
        if !self.check {
            new.write(&path)?;
        }
        match (differences.is_empty(), self.check) {
            (true, _) => terminal::note(&format!("nothing differs from {}", path.display())),
            (false, false) => terminal::note(&format!("wrote {}", path.display())),
            (false, true) => return Ok(ExitCode::FAILURE),
        }
        Ok(if errors.is_empty() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
    }
}
