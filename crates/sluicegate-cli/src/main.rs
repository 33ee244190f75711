//! The `sluicegate` command.

mod api;
mod call;
mod check;
mod connect;
#[cfg(feature = "docs")]
mod docs;
mod explain;
mod help;
mod init;
mod list;
mod login;
mod offline;
mod outcome;
mod pin;
mod reference;
mod serve;
mod serving;
mod status;
mod target;
mod terminal;
mod users;

use clap::{CommandFactory, FromArgMatches, Parser};
use sluicegate::Result;
use std::process::ExitCode;

/// Parsing a PDF spends a quarter of its time in the system allocator.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// The file that `init` writes, and that `serve` and `connect` read unless told otherwise.
const SETTINGS_FILE: &str = "sluicegate.toml";

const EXAMPLES: &str = "\
To begin:
  sluicegate init mcp.json     write sluicegate.toml, from a client's file, an API's URL or a folder
  sluicegate serve --doctor    try each source in it
  sluicegate connect cursor    print the settings for a client

Exit codes: 0 success; 1 an error, a tool error or a fault found; 2 wrong usage;
3 the server could not be reached; 4 the server refused the credential.";

/// One MCP address for your MCP servers, REST APIs and documents, and a client to try any server with.
#[derive(Parser)]
#[command(name = "sluicegate", version, after_help = EXAMPLES)]
enum Command {
    /// Write a settings file, from a client's settings or an API's URL
    Init(init::Options),
    /// Serve MCP servers, REST APIs and documents behind one address
    Serve(Box<serve::Options>),
    /// Print the settings that connect Claude, VS Code, Cursor, Codex or Gemini
    Connect(connect::Options),
    /// Show how a gateway's sources stand
    Status(status::Options),
    /// Say why a caller may or may not make a call through a gateway
    Explain(explain::Options),
    /// Record what a gateway's sources offer, so that changes are withheld
    Pin(pin::Options),
    /// Serve any REST API as MCP tools, from its OpenAPI or Swagger description
    Api(Box<api::Options>),
    /// Serve tools that read PDFs, web pages, Office files and text
    #[cfg(feature = "docs")]
    Docs(Box<docs::Options>),
    /// Print the text of a document or web page
    #[cfg(feature = "docs")]
    Extract(docs::ExtractOptions),
    /// Show what an MCP server offers
    List(list::Options),
    /// Call a tool on an MCP server
    Call(call::Options),
    /// Report what would break an MCP server in real use
    Check(check::Options),
    /// Sign in to an MCP server, for list, call and check
    Login(login::Login),
    /// Forget and revoke the tokens for an MCP server
    Logout(login::Logout),
    /// List the users who have signed in to a server, or cut one off
    Users(Box<users::Options>),
    /// Print every key of a settings file, with its flag and meaning
    Settings,
    /// Print a shell's completion script
    Completions { shell: clap_complete::Shell },
}

fn main() -> ExitCode {
    sluicegate_gateway::become_launcher_if_asked();
    #[cfg(feature = "docs")]
    sluicegate_docs::become_worker_if_asked();
    let flags = help::shorten(Command::command()).get_matches();
    let command = Command::from_arg_matches(&flags).unwrap_or_else(|error| error.exit());
    run(command).unwrap_or_else(|error| {
        terminal::note(&format!("error: {error:?}"));
        ExitCode::FAILURE
    })
}

#[tokio::main]
async fn run(command: Command) -> Result<ExitCode> {
    match command {
        Command::Init(options) => options.run().await?,
        Command::Connect(options) => options.run()?,
        Command::Settings => _ = terminal::print(&reference::markdown(&Command::command())),
        Command::Serve(options) => options.run().await?,
        Command::Status(options) => return outcome::conclude(options.run()).await,
        Command::Explain(options) => return outcome::conclude(options.run()).await,
        Command::Pin(options) => return options.run().await,
        Command::Api(options) => options.run().await?,
        #[cfg(feature = "docs")]
        Command::Docs(options) => options.run().await?,
        #[cfg(feature = "docs")]
        Command::Extract(options) => options.run().await?,
        Command::List(options) => return outcome::conclude(options.run()).await,
        Command::Call(options) => return outcome::conclude(options.run()).await,
        Command::Check(options) => return outcome::conclude(options.run()).await,
        Command::Login(options) => return outcome::conclude(options.run()).await,
        Command::Logout(options) => return outcome::conclude(options.run()).await,
        Command::Users(options) => options.run().await?,
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Command::command(), "sluicegate", &mut script);
            terminal::print(&String::from_utf8_lossy(&script));
        }
    }
    Ok(ExitCode::SUCCESS)
}

/// Whether a word on the command line is meant as a URL, rather than as a file or an argument.
fn is_web_url(word: &str) -> bool {
    word.split_once("://")
        .is_some_and(|(scheme, _)| matches!(&*scheme.to_ascii_lowercase(), "http" | "https"))
}
