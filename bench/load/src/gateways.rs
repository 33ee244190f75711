//! The settings of the gateways under test, and the servers behind them.

use crate::Result;
use crate::ports::{await_listener, free_port};
use std::fmt::Write;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use tokio::process::{Child, Command};

pub(crate) const PEER: &str = "mcp-proxy";
/// The programs that stand behind a gateway.
pub(crate) const SOURCES: [&str; 2] = ["sluicegate-bench-server", "sluicegate-bench-many"];
pub(crate) const TOOLS_EACH: usize = 100;

/// What a gateway's sources are. Each runs on the load's core.
pub(crate) struct Sources {
    plain_program: PathBuf,
    plain_url: String,
    many_tools_url: String,
    _servers: [Child; 2],
}

impl Sources {
    pub(crate) fn start(binaries: &Path) -> Result<Self> {
        let start = |program: &str, more: &[&str]| -> Result<_> {
            let port = free_port()?;
            let mut command = Command::new(binaries.join(program));
            command.arg("http").arg(port.to_string()).args(more);
            let mut child = command.stderr(Stdio::null()).kill_on_drop(true).spawn()?;
            await_listener(&mut child, port)?;
            Ok((child, format!("http://127.0.0.1:{port}/mcp")))
        };
        let (plain, plain_url) = start(SOURCES[0], &[])?;
        let (many_tools, many_tools_url) = start(SOURCES[1], &[&TOOLS_EACH.to_string()])?;
        let plain_program = binaries.join(SOURCES[0]).canonicalize()?;
        Ok(Self { plain_program, plain_url, many_tools_url, _servers: [plain, many_tools] })
    }

    /// Writes a gateway's file. `sources` is a kind and a number, as in `stdio:10`; the first is named `b`.
    pub(crate) fn settings(&self, program: &str, sources: &str, port: u16) -> Result<PathBuf> {
        let (kind, count) = sources.split_once(':').ok_or("no number of sources")?;
        let url = if kind == "many" { &self.many_tools_url } else { &self.plain_url };
        let arguments = format!(r#""-c", "1", {:?}, "stdio""#, self.plain_program);
        let mut text = String::new();
        if program == PEER {
            writeln!(
                text,
                "proxy = {{ name = 'p', separator = '_', listen = {{ host = '127.0.0.1', port = {port} }} }}"
            )?;
            writeln!(text, "observability.log_level = 'error'")?;
        } else {
            writeln!(text, "http = '{port}'\nwritable = true\ntools = 'each'")?;
        }
        for number in 0..count.parse()? {
            let name = if number == 0 { "b".into() } else { format!("s{number}") };
            match (program, kind) {
                (PEER, "stdio") => writeln!(
                    text,
                    "[[backends]]\nname = '{name}'\ntransport = 'stdio'\ncommand = 'taskset'\nargs = [{arguments}]"
                ),
                (PEER, _) => writeln!(
                    text,
                    "[[backends]]\nname = '{name}'\ntransport = 'http'\nurl = '{url}'"
                ),
                (_, "stdio") => {
                    writeln!(text, "[sources.{name}]\ncommand = ['taskset', {arguments}]")
                }
                _ => writeln!(text, "[sources.{name}]\nurl = '{url}'"),
            }?;
        }
        let path = settings_file(program)?;
        std::fs::write(&path, text)?;
        Ok(path)
    }
}

fn settings_file(program: &str) -> Result<PathBuf> {
    Ok(std::env::current_exe()?.with_file_name(format!("bench-{program}.toml")))
}

/// Gives the first source of our gateway another name, and has the gateway read its file again.
pub(crate) async fn rename_source(name: &str, gateway: u32) -> Result {
    let path = settings_file("sluicegate")?;
    let text = std::fs::read_to_string(&path)?;
    let (before, rest) = text.split_once("[sources.").ok_or("no source")?;
    let (_, after) = rest.split_once(']').ok_or("no source")?;
    std::fs::write(path, format!("{before}[sources.{name}]{after}"))?;
    Command::new("kill").args(["-HUP", &gateway.to_string()]).status().await?;
    Ok(())
}
