//! `sluicegate api`.

use crate::serving::Serving;
use crate::terminal::{self, Progress};
use sluicegate::{Error, Result, Server};
use sluicegate_openapi::{Finding, Host, Settings};
use std::fmt::Display;

#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  sluicegate api https://git.example.com/swagger.v1.json --forward-header authorization --http
  sluicegate api stripe.yaml --base-url https://api.stripe.com --credential-env STRIPE_KEY

A PLACE is a security scheme's name, or bearer, basic, header:NAME, query:NAME or cookie:NAME.
In a pattern, * stands for anything.")]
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
        let progress = Progress::start("Loading the description");
        let api = settings.load(&host).await?;
        drop(progress);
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
