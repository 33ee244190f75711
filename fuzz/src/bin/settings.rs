//! A gateway's file, or a client's. What `init` makes of it must be TOML. Nothing is started.
#![no_main]

use sluicegate_gateway::{Config, import};
use std::sync::LazyLock;
use tempfile::TempDir;

static FOLDER: LazyLock<TempDir> = LazyLock::new(|| TempDir::new().expect("a folder is made"));

libfuzzer_sys::fuzz_target!(|text: &str| {
    // A secret's path could name a device or a pipe.
    if text.to_lowercase().contains("file") {
        return;
    }
    let name = if text.starts_with('{') { ".gemini/settings.json" } else { "config.toml" };
    let path = FOLDER.path().join(name);
    std::fs::create_dir_all(FOLDER.path().join(".gemini")).expect("the folder is writable");
    std::fs::write(&path, text).expect("the folder is writable");
    _ = Config::read(&path);
    let Ok(imported) = import(&path) else { return };
    let mut file: toml::Table = imported.tables.parse().expect("it is TOML");
    let sources = file.remove("sources");
    assert_eq!(
        sources.as_ref().and_then(|it| it.as_table()).map_or(0, |it| it.len()),
        imported.count
    );
    assert!(file.is_empty(), "some text became a setting");
});
