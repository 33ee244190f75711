//! The lock file, which records what each source offered when the operator last looked.

use serde::{Deserialize, Serialize};
use serde_json::Value;
use sluicegate::egress::text::decode;
use sluicegate::{Error, Explain, Result};
use sluicegate_rules::{Definitions, visible};
use std::collections::{BTreeMap, BTreeSet};
use std::io::{ErrorKind, Write};
use std::path::{Path, PathBuf};

const VERSION: u64 = 1;
/// A new source with more tools than this is read more easily in the file than in a terminal.
const MAX_NEW_TOOLS_SHOWN: usize = 50;

/// What the sources of one settings file are pinned to.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Lock {
    version: u64,
    sources: BTreeMap<String, Definitions>,
}

impl Default for Lock {
    fn default() -> Self {
        Self { version: VERSION, sources: BTreeMap::new() }
    }
}

impl Lock {
    /// Where the lock of a settings file is: beside it, with `.lock` after its name.
    pub fn path_for(settings: &Path) -> PathBuf {
        settings.with_added_extension("lock")
    }

    /// The file's bytes, or `None` if there is no such file.
    pub(crate) fn read_bytes(path: &Path) -> Result<Option<Vec<u8>>> {
        match std::fs::read(path) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
            bytes => bytes.map(Some).explain(format!("cannot read {}", path.display())),
        }
    }

    pub(crate) fn parse(bytes: &[u8]) -> Result<Self> {
        let invalid = "it is not a lock file; restore it, or remove it and pin again";
        let json: Value = serde_json::from_str(&decode(bytes, None).text).explain(invalid)?;
        match json["version"].as_u64() {
            Some(VERSION) | None => Self::deserialize(json).explain(invalid),
            Some(other) => Err(Error::new(format!(
                "it has format version {other}, and this release reads version {VERSION}"
            ))),
        }
    }

    /// Replaces the file in one step, since a running gateway may be reading it.
    ///
    /// # Errors
    ///
    /// If its folder cannot be written.
    pub fn write(&self, path: &Path) -> Result {
        // A reviewer must see every character that a model would.
        let text = format!("{}\n", visible(&serde_json::to_string_pretty(self)?));
        let write = || {
            let folder = path.parent().unwrap_or(Path::new("."));
            let mut file =
                tempfile::Builder::new().make_in(folder, |it| std::fs::File::create_new(it))?;
            file.write_all(text.as_bytes())?;
            file.as_file().sync_all()?;
            Ok::<_, std::io::Error>(file.persist(path)?)
        };
        write().map(drop).explain(format!("cannot write {}", path.display()))
    }

    pub(crate) fn offer_of(&self, source: &str) -> Option<&Definitions> {
        self.sources.get(source)
    }

    pub(crate) fn insert(&mut self, source: &str, offer: Definitions) {
        self.sources.insert(source.to_owned(), offer);
    }

    /// Lines that show a person what `new` adds, changes and removes.
    pub fn differences(&self, new: &Self) -> Vec<String> {
        let (none, mut lines) = (Definitions::default(), Vec::new());
        for source in BTreeSet::from_iter(self.sources.keys().chain(new.sources.keys())) {
            let [old, new] = [self, new].map(|lock| lock.offer_of(source).unwrap_or(&none));
            if *old == none && new.tools.len() > MAX_NEW_TOOLS_SHOWN {
                let count = new.tools.len();
                lines.push(format!(
                    "{source}: all {count} tools are new; read them in the lock file"
                ));
                continue;
            }
            let [before, after] = [old, new].map(|it| it.instructions.clone().map(Value::from));
            compare(
                &format!("{source}: instructions"),
                before.as_ref(),
                after.as_ref(),
                &mut lines,
            );
            for (noun, old, new) in [
                ("tool", &old.tools, &new.tools),
                ("prompt", &old.prompts, &new.prompts),
                ("definition", &old.definitions, &new.definitions),
            ] {
                for name in BTreeSet::from_iter(old.keys().chain(new.keys())) {
                    let subject = format!("{source}: {noun} {}", name.escape_debug());
                    compare(&subject, old.get(name), new.get(name), &mut lines);
                }
            }
        }
        lines.iter().map(|line| visible(line).into_owned()).collect()
    }
}

fn compare(subject: &str, old: Option<&Value>, new: Option<&Value>, lines: &mut Vec<String>) {
    match (old, new) {
        _ if old == new => {}
        (_, None) => lines.push(format!("{subject} is gone")),
        (None, Some(new)) => {
            lines.push(format!("{subject} is new"));
            lines.push(format!("  + {new}"));
        }
        (Some(_), Some(_)) => {
            lines.push(format!("{subject} has changed"));
            compare_members("", old, new, lines);
        }
    }
}

fn compare_members(path: &str, old: Option<&Value>, new: Option<&Value>, lines: &mut Vec<String>) {
    if let (Some(Value::Object(old)), Some(Value::Object(new))) = (old, new) {
        for name in BTreeSet::from_iter(old.keys().chain(new.keys())) {
            let path = format!("{path}.{}", name.escape_debug());
            compare_members(&path, old.get(name), new.get(name), lines);
        }
    } else if old != new {
        let label = path.strip_prefix('.').map(|path| format!("{path}: ")).unwrap_or_default();
        for (sign, value) in [('-', old), ('+', new)] {
            if let Some(value) = value {
                lines.push(format!("  {sign} {label}{value}"));
            }
        }
    }
}
