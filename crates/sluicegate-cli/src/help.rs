//! Keeps `--help` short for the commands that have many flags.

use clap::{Arg, ArgAction, Command};

/// The flags that most people need, in the order in which they are shown.
const COMMON_FLAGS: [(&str, &[&str]); 3] = [
    ("serve", &["http", "writable", "doctor", "header", "public_url", "sign_in", "log"]),
    (
        "api",
        &[
            "base_url",
            "credential_env",
            "forward_header",
            "http",
            "writable",
            "tag",
            "path",
            "doctor",
        ],
    ),
    ("docs", &["root", "fetch", "allow_origin", "http", "budget"]),
];

pub(crate) fn shorten(command: Command) -> Command {
    command.mut_subcommands(|subcommand| {
        match COMMON_FLAGS.iter().find(|(name, _)| *name == subcommand.get_name()) {
            Some((_, common)) => lead_with(common, subcommand),
            None => subcommand,
        }
    })
}

fn lead_with(common: &[&str], command: Command) -> Command {
    let place = |flag: Arg| match common.iter().position(|id| flag.get_id() == id) {
        Some(order) => flag.help_heading(None).display_order(order).hide_env(true),
        None if flag.is_positional() => flag,
        None => {
            let order = common.len() + flag.get_display_order();
            flag.hide_short_help(true).display_order(order)
        }
    };
    let help = |name: &'static str| Arg::new(name).long(name).help_heading(None).display_order(999);
    command
        .mut_args(place)
        .disable_help_flag(true)
        .arg(help("help").short('h').action(ArgAction::HelpShort).help("Print the common flags"))
        .arg(help("help-all").action(ArgAction::HelpLong).help("Print every flag"))
}
