//! Checks a configuration without serving it. It prints no credential, and sends none but the client
//! secret, to its issuer.

use crate::error::{Error, Result};
use crate::server::Server;
use crate::store::Table;
use crate::upstream::Upstreams;
use std::io::Write;

pub(super) async fn examine(mut server: Server, address: Option<&str>) -> Result {
    let mut failures = 0;
    let mut report = |subject: &str, outcome: Result<String>| {
        failures += usize::from(outcome.is_err());
        let line = outcome.map_or_else(
            |error| format!("FAIL {subject}: {error:?}"),
            |found| format!("ok   {subject}: {found}"),
        );
        _ = writeln!(std::io::stdout(), "{}", line.replace(char::is_control, " "));
    };
    let listening =
        address.map(|address| server.listen(address).map(|_| format!("can listen on {address}")));
    let can_listen = matches!(listening, Some(Ok(_)));
    report("address", listening.unwrap_or(Ok("stdio".into())));

    let (server, settings) = server.build()?;
    let snapshot = server.handle.snapshot().clone();
    report("server", Ok(format!("the definitions of {} are valid", server.name())));
    if let Some(verifier) = settings.verifier.clone() {
        report("authentication", verifier.check().await);
    }
    if can_listen {
        report(
            "http",
            crate::transport::http::HttpService::new(server.clone(), settings)
                .map(|_| "the settings agree".into()),
        );
    }
    for (name, outcome) in Upstreams::of(&snapshot.shared).probe().await {
        report(&format!("upstream {name}"), outcome);
    }
    report(
        "store",
        server
            .storage
            .store()
            .get(Table::SESSIONS, "doctor", None)
            .await
            .map(|_| if server.storage.is_shared() { "it answers" } else { "in memory" }.into()),
    );
    server.finish().await;
    if failures == 0 { Ok(()) } else { Err(Error::new("a check failed")) }
}
