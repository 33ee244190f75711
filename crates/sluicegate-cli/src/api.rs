//! `sluicegate api`.

use crate::serving::Serving;
use crate::terminal;
use sluicegate::{Error, Result, Server};
use sluicegate_openapi::{Finding, Host, Settings};
use std::fmt::Display;

#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  Each caller brings their own token:
    sluicegate api gitea.json --base-url https://git.example.com/api/v1 --forward-header authorization --http
  One key for everyone, over stdio, and only some operations:
    sluicegate api stripe.yaml --base-url https://api.stripe.com --credential-env STRIPE_KEY --path /v1/customers
  Callers sign in, and their tokens are exchanged:
    sluicegate api api.json --base-url https://api.example.com --http --issuer https://id.example.com \\
      --client-id mcp --exchange-audience https://api.example.com

In a pattern, * stands for anything. A credential's PLACE is the name of a security scheme, or bearer,
basic, header:NAME, query:NAME or cookie:NAME.")]
pub(crate) struct Options {
    #[command(flatten)]
    settings: Settings,
    #[command(flatten)]
    serving: Serving,
}

impl Options {
    pub(crate) async fn run(self) -> Result {
        let Self { settings, serving } = self;
        let mut host = host(&serving).await?;
        host.rules = serving.rules.clone().build_if_any()?;
        let api = settings.load(&host).await?;
        for note in &api.notes {
            terminal::note(note);
        }

        let name = settings.server_name.as_deref().unwrap_or("sluicegate-api");
        let mut server = Server::new(name).title(api.origin.name());
        if let Some(instructions) = &settings.instructions {
            server = server.instructions(instructions);
        }
        let server = server.merge(api.tools.group.source(api.origin.name())).upstream(api.origin);
        let examined =
            if serving.flags.doctor { report(api.doctor.examine().await?) } else { Ok(()) };
        serving.run(server).await.and(examined)
    }
}

/// What every API takes from the server's own flags.
pub(crate) async fn host(serving: &Serving) -> Result<Host> {
    let mut host = Host::default();
    host.egress = serving.flags.egress().settings()?;
    host.issuer = serving.flags.issuer()?;
    if let Some(sign_in) = serving.sign_in().await? {
        host.linker = Some(std::sync::Arc::new(sign_in.clone()));
    }
    host.writable = serving.flags.writable;
    host.budget = serving.budget;
    #[cfg(feature = "docs")]
    {
        host.documents = Some(crate::docs::for_api_replies()?);
    }
    Ok(host)
}

/// Prints findings in the form of the server's own checks, which follow.
pub(crate) fn report(findings: Vec<(impl Display, Finding)>) -> Result {
    let mut outcome = Ok(());
    for (subject, finding) in findings {
        let line = match finding {
            Finding::Passed(why) => format!("ok   {subject}: {why}"),
            Finding::Untested(why) => format!("skip {subject}: not tested: {why}"),
            Finding::Failed(why) => {
                outcome = Err(Error::new(format!("the check of the {subject} failed")));
                format!("FAIL {subject}: {why}")
            }
        };
        terminal::print(&line.replace(char::is_control, " "));
    }
    outcome
}
