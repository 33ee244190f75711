//! Our client in the official suite.

use crate::support::*;

/// Extensions that the suite does not score, and that the client does not have.
const UNSUPPORTED: [&str; 3] = ["dpop-", "enterprise-managed-authorization-", "wif-jwt-bearer-"];

#[tokio::test]
async fn the_client_passes_every_scored_scenario_and_three_more() {
    for (revision, scored) in [("2026-07-28", 32), ("2025-11-25", 18)] {
        let results = tempfile::tempdir().unwrap();
        let mut suite = script(
            "node",
            &["node_modules/.bin/conformance", "client", "--requirements", revision],
        );
        suite
            .arg("--command")
            .arg(built("sluicegate-conformance-client"))
            .arg("-o")
            .arg(results.path());
        output(suite).await;

        let folders = [results.path().to_owned(), results.path().join("auth")];
        let mut passed = 0;
        for entry in folders.iter().flat_map(|folder| folder.read_dir().unwrap()).flatten() {
            let name = entry.file_name().into_string().unwrap();
            if name == "auth" || UNSUPPORTED.iter().any(|start| name.starts_with(start)) {
                continue;
            }
            let checks: Vec<Value> =
                serde_json::from_slice(&std::fs::read(entry.path().join("checks.json")).unwrap())
                    .unwrap();
            let with =
                |status| Vec::from_iter(checks.iter().filter(|check| check["status"] == status));
            assert_eq!([with("FAILURE"), with("WARNING")].concat(), [] as [&Value; 0], "{name}");
            // The suite shows a tick for a scenario in which nothing was checked.
            assert!(!with("SUCCESS").is_empty(), "{name} checked nothing");
            passed += 1;
        }
        assert_eq!(passed, scored + 3, "{revision}");
    }
}
