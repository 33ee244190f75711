//! `sluicegate users`.

use crate::serving::Serving;
use crate::terminal;
use sluicegate::Result;
use sluicegate_oauth::UserSummary;
use std::path::PathBuf;

/// The flags of a server that say where its users are.
const STORAGE_FLAGS: [&str; 5] = ["file", "store", "state_dir", "sealing_keys_file", "ca_file"];

#[derive(clap::Args)]
#[command(
    mut_args = |flag: clap::Arg| {
        let is_shown = STORAGE_FLAGS.contains(&flag.get_id().as_str());
        flag.hide(!is_shown).global(is_shown)
    },
    after_help = "\
Examples:
  sluicegate users list
  sluicegate users cut-off ada@example.com
  sluicegate users re-encrypt --file sluicegate.toml

Give it the server's file, or the same store and keys. Servers may go on running."
)]
pub(crate) struct Options {
    #[command(subcommand)]
    action: Action,
    /// The server's .toml file
    #[arg(long, value_name = "FILE")]
    file: Option<PathBuf>,
    #[command(flatten)]
    serving: Serving,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Show everyone who has signed in, with their clients and linked accounts
    List {
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
    /// End a user's sign-ins and links, and keep them out
    CutOff {
        /// Their subject or name, as list shows it
        user: String,
    },
    /// Let a user who was cut off sign in again
    Restore {
        /// Their subject or name, as list shows it
        user: String,
    },
    /// Encrypt everything under the first sealing key, so that the others can be dropped
    ReEncrypt,
}

impl Options {
    pub(crate) async fn run(mut self) -> Result {
        if let Some(file) = &self.file {
            self.serving = crate::serve::serving_in(&std::path::absolute(file)?)?;
        }
        let users = self.serving.users().await?;
        match self.action {
            Action::List { json: true } => {
                terminal::print_json(&serde_json::json!(users.list().await?))
            }
            Action::List { json: false } => print(&users.list().await?),
            Action::CutOff { user } => print(&users.cut_off(&user).await?),
            Action::Restore { user } => print(&users.restore(&user).await?),
            Action::ReEncrypt => {
                let done = users.reencrypt().await?;
                terminal::print(&format!(
                    "re-encrypted: {}; opened by no key, and left: {}",
                    done.records, done.unreadable
                ));
            }
        }
        Ok(())
    }
}

/// Users and clients choose their own names, so each is quoted.
fn print(users: &[UserSummary]) {
    if users.is_empty() {
        terminal::note("nobody has signed in, or these keys open nobody's record");
    }
    for user in users {
        let UserSummary { name, subject, server, clients, links, .. } = user;
        let state = match user.is_cut_off {
            true => "cut off".to_owned(),
            false => format!("clients {clients:?}, links {links:?}"),
        };
        terminal::print(&format!("{name:?} (subject {subject:?}) at {server}: {state}"));
    }
}
